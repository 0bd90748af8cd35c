"""Counts a sheet's locations by domain, so that the page can add them up for any merge or cut."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..results import slots
from .layers import OWN_LABELS, Layer


class Counted(NamedTuple):
    """By domain, or by leaf of the tree: the number of locations, and that with each of the user's labels."""

    sizes: np.ndarray
    #: By the layer's id. The first column has the locations without a label.
    crossed: dict[str, np.ndarray]

    @classmethod
    def of(cls, by: Layer, layers: Mapping[str, Layer], table: Any, rows: np.ndarray) -> "Counted":
        codes = by.read(table, rows)
        rows, codes = rows[codes >= 0], codes[codes >= 0]
        crossed = {}
        for layer in layers.values():
            if layer.group == OWN_LABELS and layer.names:
                width = len(layer.names) + 1
                pairs = codes * width + layer.read(table, rows) + 1
                crossed[layer.id] = np.bincount(pairs, minlength=len(by.names) * width).reshape(-1, width)
        return cls(np.bincount(codes, minlength=len(by.names)), crossed)


def summed_probabilities(layers: Mapping[str, Layer], table: Any, rows: np.ndarray) -> np.ndarray:
    """Domains × domains: the sum over one's locations of their probability of being in the other.

    So the diagonal has the confidence, and a block that of a union. What the model does not give is NaN.
    """
    domains = layers["domains"]
    codes = domains.read(table, rows)
    rows, codes = rows[codes >= 0], codes[codes >= 0]

    def sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(codes, np.nan_to_num(values), len(domains.names))

    summed = np.full((len(domains.names),) * 2, np.nan)
    if "confidence" not in layers:
        return summed
    probability = table.obsm.get(slots.slot_name(domains.slot, "probability"))
    for code, name in enumerate(domains.names):
        if name in getattr(probability, "columns", ()):
            summed[:, code] = sums(probability[name].to_numpy()[rows])
    np.fill_diagonal(summed, sums(layers["confidence"].read(table, rows)))
    return summed

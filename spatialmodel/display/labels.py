"""Reads labels from a table together with their colours and the sections that they were fitted on."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..data.tissue import Tissue
from ..results import slots
from .colours import ZONE, as_bytes, label_colours


class Labels(NamedTuple):
    """A label for each of the table's rows: -1 if it is missing, or else a position in `names`."""

    codes: np.ndarray
    names: list[str]
    colours: list[str]


def labels_of(tissue: Tissue, column: str) -> Labels:
    """Read an `obs` column. A fit's labels keep their colours when the table is subset."""
    values = pd.Categorical(tissue.obs(column))
    if slots.owners(tissue.table).get(("obs", column)) == column:
        stored = slots.stored(tissue.table, column).estimates["value"]
        values = slots.as_categorical(stored) if "categories" in stored.attrs else values
    names = [str(name) for name in values.categories]
    return Labels(values.codes.astype(np.int32), names, label_colours(tissue.table, column, names))


def zone_labels(domains: Labels, zone: xr.DataArray) -> Labels:
    """The domains in pale colours, with every interactive zone as one more label, in black."""
    pale = [f"#{bytes(rgb).hex()}" for rgb in 127 + as_bytes(domains.colours)[:, :3] // 2]
    codes = np.where(zone.to_numpy().astype(bool), len(domains.names), domains.codes)
    return Labels(codes, [*domains.names, "zone"], [*pale, ZONE])

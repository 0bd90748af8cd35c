"""Tables for a result of a kind that the report does not know, laid out by its estimates' dimensions."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from ..results import slots
from .results import Results
from .tables import Table


@dataclass(frozen=True)
class OtherResult:
    """Its maps are the layers whose group is its key."""

    key: str
    model: str
    #: Each table by the dimensions that it runs over.
    tables: dict[str, Table]

    @classmethod
    def of(cls, results: Results, key: str, most_rows: float) -> "OtherResult":
        estimates, settings = results.stored[key]
        if "gene" in estimates.dims:
            estimates = estimates.assign_coords(gene=results.tissue.genes.to_numpy(object))
        tables = {}
        for number, (title, frame) in enumerate(_frames(estimates)):
            shown = frame if math.isinf(most_rows) else frame.head(int(most_rows))
            plain = Table.plain(f"{key}-table-{number}", shown)
            tables[title] = replace(plain, n_omitted=len(frame) - len(shown))
        return cls(key, settings["model"]["name"], tables)


def _frames(estimates: xr.Dataset) -> Iterator[tuple[str, pd.DataFrame]]:
    by_dimensions: dict[tuple[Hashable, ...], list[Hashable]] = {}
    for name, estimate in estimates.items():
        if "location" not in estimate.dims:
            by_dimensions.setdefault(estimate.dims, []).append(name)
    single = {name: _values(estimates[name])[0] for name in by_dimensions.pop((), [])} | estimates.attrs
    del single["stale"]  # Only current results are shown.
    if single:
        texts = [f"{value:.4g}" if isinstance(value, float) else str(value) for value in single.values()]
        yield "Overall", pd.DataFrame({"name": list(map(str, single)), "value": texts})
    for dimensions, names in by_dimensions.items():
        rows = pd.MultiIndex.from_product([estimates[dimension].to_numpy() for dimension in dimensions])
        values = pd.DataFrame({str(name): _values(estimates[name]) for name in names})
        frame = rows.to_frame(index=False, name=list(map(str, dimensions))).join(values)
        yield "By " + " and ".join(map(str, dimensions)), frame[values.notna().any(axis=1)]


def _values(estimate: xr.DataArray) -> np.ndarray | pd.Categorical:
    return slots.as_categorical(estimate) if "categories" in estimate.attrs else estimate.to_numpy().ravel()

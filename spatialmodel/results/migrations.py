"""Reads what earlier formats kept of a result's inputs: copies of the one column that each was about."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..data.tissue import Tissue
from . import slots
from .inputs import USED, row_hashes

#: The estimate that holds the copy, and the setting that names its column.
_COPIES = {"labels": "groupby", "within_labels": "within", "along": "along", "inside": "groupby"}
_KINDS = ("markers", "pseudobulk", "abundance", "trends", "distance")


def inputs_of(tissue: Tissue, key: str) -> slots.Inputs | None:
    """A result's inputs in any format, or None if nothing is known of them."""
    table = tissue.table
    if int(table.uns[key]["format_version"]) >= 3:
        return slots.stored_inputs(table, key)
    if slots.kind_of(table, key) not in _KINDS:
        return None
    estimates, settings = slots.stored(table, key)
    model = settings["model"]
    copies: dict[str, Any] = {}
    for name in (name for name, setting in _COPIES.items() if name in estimates and model.get(setting)):
        copy = estimates[name]
        if name == "along":
            # Locations that were left out have no copy.
            now = pd.to_numeric(table.obs.get(model["along"], copy.to_numpy()), errors="coerce")
            copies[name] = row_hashes(np.where(copy.isnull(), now, copy))
        elif name == "inside":
            sides = np.where(estimates["value"].isnull(), -1, copy.astype(int))
            copies[name] = pd.Categorical.from_codes(sides, pd.Index(["", model["to"][0]]))
        else:
            copies[name] = slots.as_categorical(copy)
    places = {name: ("obs", model[_COPIES[name]]) for name in copies}
    frame = pd.DataFrame(copies, pd.RangeIndex(table.n_obs))
    left_out = frame.select_dtypes("category").isna().any(axis=1).to_numpy()
    if "checksum" not in estimates.attrs:
        return slots.Inputs(frame, places, None, left_out)
    is_whole = np.isclose(_checksum(table, model), estimates.attrs["checksum"], rtol=1e-9)
    n_used = int(tissue.in_tissue.sum()) if is_whole else None
    return slots.Inputs(frame.assign(**{USED: True}), places, n_used, left_out)


def _checksum(table: Any, model: dict[str, Any]) -> float:
    """Format 2's tests between donors kept the number of rows, plus the sum of what they compared."""
    if model["groupby"] in table.obs:
        numbers = table.obs[model["groupby"]] if model["measure"] == "levels" else 0
    else:
        numbers = table.obsm.get(model["groupby"], 0)
        numbers = numbers.data if sp.issparse(numbers) else numbers
    return table.n_obs + float(np.nansum(np.abs(np.asarray(numbers, np.float64))))

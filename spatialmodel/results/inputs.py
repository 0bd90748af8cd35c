"""A result's inputs, kept row by row as they were read: a copy of labels, and a hash of numbers.

The copy lies in `obsm`, so it is reordered and subset with the table.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ..data.labels import text_labels
from ..data.reads import Reads
from ..data.tissue import Tissue
from . import slots

#: The column that marks the locations which the result rests on.
USED = "used"


class Relabelling(NamedTuple):
    """How a column of labels has changed since a result read it."""

    column: str
    #: Each pair of a former and a present label that some location has. A missing label is None.
    pairs: list[tuple[str | None, str | None]]
    #: Every former label, also those whose locations were dropped.
    former: list[str]

    @property
    def new_names(self) -> dict[str, str] | None:
        """The new name of each label that has one. None if the locations are divided differently."""
        if any((then is None) != (now is None) for then, now in self.pairs):
            return None
        pairs = [(str(then), str(now)) for then, now in self.pairs if then is not None]
        names = {name: name for name in self.former} | dict(pairs)
        if len(dict(pairs)) < len(pairs) or len(set(names.values())) < len(names):
            return None
        return {then: now for then, now in names.items() if then != now}


def snapshot(tissue: Tissue, reads: Reads, used: np.ndarray | None = None) -> xr.Dataset:
    """What was read, by location. `used` is given for a result that does not survive subsetting."""
    places = sorted(place for place in reads if place != ("obsm", "spatial"))
    variables = {} if used is None else {USED: xr.Variable("location", used)}
    columns = slots.column_names([USED, *(name for _, name in places)])[1:]
    for column, (slot, name) in zip(columns, places, strict=True):
        values = tissue.own_rows(getattr(tissue.table, slot)[name])
        if slot == "obs" and (reads[slot, name] or not pd.api.types.is_any_real_numeric_dtype(values)):
            labels = text_labels(values)
            variables[column] = slots.categorical("location", labels.codes, labels.categories)
        else:
            variables[column] = xr.Variable("location", row_hashes(values))
        variables[column].attrs |= {"slot": slot, "name": name}
    attrs = {} if used is None else {"n_used": int(used.sum())}
    return xr.Dataset(variables, {"location": tissue.locations.to_numpy(dtype=object)}, attrs)


def changes(tissue: Tissue, inputs: slots.Inputs) -> Iterator[tuple[str, str, Relabelling | None]]:
    """The slot and name of each input that differs now, and how if it holds labels.

    An input that was deleted or moved contradicts nothing.
    """
    on_tissue = tissue.in_tissue & ~inputs.left_out
    for column, (slot, name) in inputs.places.items():
        if name not in getattr(tissue.table, slot):
            continue
        then = inputs.frame[column]
        now = getattr(tissue.table, slot)[name]
        if isinstance(then.dtype, pd.CategoricalDtype):
            relabelling = _relabelling(name, pd.Categorical(then)[on_tissue], text_labels(now)[on_tissue])
            if any(former != present for former, present in relabelling.pairs):
                yield slot, name, relabelling
        elif (then.to_numpy() != row_hashes(now))[on_tissue].any():
            yield slot, name, None


def n_used(tissue: Tissue, inputs: slots.Inputs) -> int:
    """How many of the locations that a result rests on are there."""
    return int(np.count_nonzero(inputs.frame[USED].to_numpy(bool) & tissue.in_tissue))


def row_hashes(values: Any) -> np.ndarray:
    """A number for each row. Single precision is compared, so that a change of type changes nothing."""
    if isinstance(values, pd.Series | pd.DataFrame):
        numbers = pd.DataFrame(values).apply(pd.to_numeric, errors="coerce")
        values = numbers.to_numpy(np.float32, na_value=np.nan)
    if sp.issparse(values):
        rows = sp.csr_array(values)
        bits = sp.csr_array((_bits(rows.data), rows.indices, rows.indptr), rows.shape)
    else:
        bits = _bits(np.asarray(values).reshape(len(values), -1))
    # An odd multiplier loses no bit, and the sums wrap around.
    multipliers = pd.util.hash_array(np.arange(1, bits.shape[1] + 1)).astype(np.uint32) | 1
    return bits @ multipliers


def _bits(numbers: np.ndarray) -> np.ndarray:
    single = numbers.astype(np.float32) + np.float32(0)  # The sum turns -0 into 0.
    single[np.isnan(single)] = np.nan
    bits = single.view(np.uint32)
    return bits ^ (bits >> 16)  # Whole numbers differ in their high bits only.


def _relabelling(column: str, then: pd.Categorical, now: pd.Categorical) -> Relabelling:
    former = [None, *then.categories]
    present = [None, *now.categories]
    codes = pd.unique((then.codes.astype(np.int64) + 1) * len(present) + now.codes + 1)
    pairs = [(former[code // len(present)], present[code % len(present)]) for code in codes]
    return Relabelling(column, pairs, list(then.categories))

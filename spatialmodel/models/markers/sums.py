"""Adds up what the parts of a cohort have summed, for markers and for trends."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from ...core.errors import InputError

#: What does not add up. The first is the same in all parts.
_RULES: dict[str, np.ufunc] = dict.fromkeys(("own", "fitted", "radius"), np.maximum)
_RULES |= dict.fromkeys(("excluded", "lacks_depth", "leaf_size"), np.minimum)


def add(total: xr.Dataset, part: xr.Dataset, rules: Mapping[str, np.ufunc]) -> xr.Dataset:
    """Join each variable by its entry in `rules`, or else by addition."""
    if part.sizes != total.sizes or not part.indexes["gene"].equals(total.indexes["gene"]):
        raise InputError("Tests can be combined only from parts with the same genes and settings.")
    rules = {**_RULES, **rules}
    return total.copy(
        deep=False,
        data={name: rules.get(str(name), np.add)(total[name].data, part[name].data) for name in total},
    )

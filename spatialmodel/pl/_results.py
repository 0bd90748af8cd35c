"""Reads what a plot needs from stored results, or says what is lacking."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..core.errors import InputError, listing
from ..results.slots import stored


def estimates_with(table: Any, key: str, variable: str, advice: str = "Run sm.tl.domains.") -> xr.Dataset:
    """Read stored estimates that must include `variable`."""
    estimates = stored(table, key).estimates
    if variable not in estimates:
        raise InputError(f"The results called {key!r} have no {variable!r} to draw. {advice}")
    return estimates


def chosen_modules(available: Sequence[str], wanted: str | Sequence[str] | None) -> list[str]:
    """Check the names of the modules to draw. None stands for all."""
    if len(available) == 0:
        raise InputError("The fit found no module, so there is nothing to draw.")
    names = list(available) if wanted is None else np.atleast_1d(np.asarray(wanted, str)).tolist()
    if unknown := [name for name in names if name not in list(available)]:
        raise InputError(f"No module is called {listing(unknown)}. There are {listing(available, most=30)}.")
    return names

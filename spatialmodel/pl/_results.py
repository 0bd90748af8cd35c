"""What plots of stored results share: the mark of a stale one, and the choice of modules."""

from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ..core.errors import InputError, listing
from ..display.colours import RAISED
from ..get._results import minding_staleness

P = ParamSpec("P")
T = TypeVar("T")


def shows_if_stale(plot: Callable[P, T]) -> Callable[P, T]:
    """Have a plot say on its axes which of the results that it draws on are stale."""
    return minding_staleness(plot, stamp)


def stamp(drawn: Any, keys: list[str]) -> None:
    """Mark every panel, since the user may have given axes among those of current results."""
    if not keys:
        return
    for ax in np.ravel(drawn):
        ax.text(
            0.5,
            0.97,
            f"Out of date: {', '.join(keys)}",
            transform=ax.transAxes,
            ha="center",
            va="top",
            color=RAISED,
            weight="bold",
            bbox={"facecolor": "white", "edgecolor": RAISED, "alpha": 0.85},
            zorder=10,
            in_layout=False,
        )


def chosen_modules(available: Sequence[str], wanted: str | Sequence[str] | None) -> list[str]:
    """Check the names of the modules to draw. None stands for all."""
    if len(available) == 0:
        raise InputError("The fit found no module, so there is nothing to draw.")
    names = list(available) if wanted is None else np.atleast_1d(np.asarray(wanted, str)).tolist()
    if unknown := [name for name in names if name not in list(available)]:
        raise InputError(f"No module is called {listing(unknown)}. There are {listing(available, most=30)}.")
    return names

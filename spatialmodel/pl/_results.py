"""What all plots share: showing and saving, the mark of a stale result, and the choice of what to draw."""

import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..core.errors import InputError, listing
from ..core.staging import staged
from ..data.labels import as_list
from ..display.colours import RAISED
from ..get._results import minding_staleness
from ._axes import plain

T = TypeVar("T")

_DOTS_PER_INCH = 300
# Text stays text, which a drawing program can edit and journals ask for.
_EDITABLE_TEXT: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}


def plot(draw: Callable[..., T]) -> Callable[..., T]:
    """Make a public plot of `data`. It says on its axes which of the results that it draws on are stale."""
    return shown_and_saved(minding_staleness(draw, stamp))


def shown_and_saved(draw: Callable[..., T]) -> Callable[..., T]:
    """Give a function that returns axes the arguments `show` and `save`."""

    @wraps(draw)
    def finished(*args: Any, show: bool | None = False, save: Any = None, **kwargs: Any) -> T:
        import matplotlib.pyplot as plt

        path = _figure_path(save, draw.__name__) if save else None
        drawn: Any = draw(*args, **kwargs)
        if path is not None:
            figure = np.ravel(drawn)[0].figure.figure  # The axes may be in a subfigure.
            with staged(path) as temporary, plt.rc_context(_EDITABLE_TEXT):
                figure.savefig(temporary, format=path.suffix[1:], dpi=_DOTS_PER_INCH, bbox_inches="tight")
        if show:
            plt.show()
        return drawn

    signature = inspect.signature(draw)
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
        for name, default in {"show": False, "save": None}.items()
    ]
    parameters = sorted([*signature.parameters.values(), *added], key=lambda parameter: parameter.kind)
    finished.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return finished


def _figure_path(save: Any, name: str) -> Path:
    """As in scanpy, True or an ending alone names the file after the plot."""
    from matplotlib.backend_bases import FigureCanvasBase

    endings = [f".{ending}" for ending in FigureCanvasBase.get_supported_filetypes()]
    save = ".pdf" if save is True else save
    if isinstance(save, str | os.PathLike):
        path = Path(f"{name}{save}" if save in endings else save)
        if path.suffix.lower() in endings:
            return path
    raise InputError(f"save must be a path that ends in a format such as .pdf, .svg or .png, not {save!r}.")


def stamp(drawn: Any, keys: list[str]) -> None:
    """Mark every panel, since the user may have given axes among those of current results."""
    if not keys:
        return
    for ax in np.ravel(drawn):
        ax.text(
            0.5,
            0.97,
            plain(f"Out of date: {', '.join(keys)}"),
            transform=ax.transAxes,
            ha="center",
            va="top",
            color=RAISED,
            weight="bold",
            bbox={"facecolor": "white", "edgecolor": RAISED, "alpha": 0.85},
            zorder=10,
            in_layout=False,
        )


def name_list(names: object) -> list[str]:
    """One name or several, as text and each once."""
    return list(dict.fromkeys(map(str, as_list(names))))


def chosen(noun: str, available: Iterable[str], wanted: object) -> list[str]:
    """Check the names of the things to draw. None stands for all."""
    known = name_list(available)
    names = known if wanted is None else name_list(wanted)
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"No {noun} is called {listing(unknown)}. There are {listing(known, most=30)}.")
    return names


def chosen_modules(available: Sequence[str], wanted: object) -> list[str]:
    if len(available) == 0:
        raise InputError("The fit found no module, so there is nothing to draw.")
    return chosen("module", available, wanted)

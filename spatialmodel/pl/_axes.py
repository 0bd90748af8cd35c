"""Makes or checks the axes of a plot, and writes users' names on them as plain text."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..core.errors import InputError, require_integer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Drawn: TypeAlias = "Axes | np.ndarray"


_LEGEND_ROWS = 20


def axes_for(ax: Any, n: int, size: tuple[float, float], ncols: int = 4, margin: float = 0) -> list[Axes]:
    """Check that the user gave `n` axes, or make a figure with `n` of this size, and a margin, in inches."""
    require_integer("ncols", ncols, 1)
    if n == 0:
        raise InputError("There is nothing to draw.")
    if ax is not None:
        given = list(np.ravel(ax))
        if len(given) != n:
            raise InputError(f"This plot has {n} panels, so ax must hold {n} axes, not {len(given)}.")
        return given
    import matplotlib.pyplot as plt

    nrows = math.ceil(n / ncols)
    ncols = math.ceil(n / nrows) if n % ncols else ncols
    figure = plt.figure(figsize=(ncols * size[0] + margin, nrows * size[1]), layout="compressed")
    return [figure.add_subplot(nrows, ncols, position + 1) for position in range(n)]


def returned(axes: Sequence[Axes]) -> Drawn:
    return axes[0] if len(axes) == 1 else np.array(axes, dtype=object)


def plain(text: object) -> str:
    """Keep matplotlib from reading a name as a formula."""
    return str(text).replace("$", r"\$")


def add_legend(ax: Axes, names: Sequence[str], colours: Sequence[str], title: str | None = None) -> None:
    """Put a legend of coloured dots to the right of the axes."""
    from matplotlib.lines import Line2D

    dots = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
    legend = ax.legend(
        dots,
        ["name"] * len(names),
        title=title and plain(title),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        handletextpad=0.1,
        ncols=max(1, math.ceil(len(names) / _LEGEND_ROWS)),
        fontsize="small" if len(names) > _LEGEND_ROWS / 2 else None,
        labelspacing=0.35,
    )
    # Given to `legend`, a name that starts with an underscore would be dropped.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(plain(name))


def text_width(names: Iterable[object]) -> float:
    """About how many inches the longest of these names takes."""
    return 0.08 * max((len(str(name)) for name in names), default=0)


def legend_width(names: Collection[str]) -> float:
    return math.ceil(len(names) / _LEGEND_ROWS) * (0.6 + text_width(names))


def tidy(ax: Axes, **labels: str) -> None:
    """Label a chart, and drop the top and right of its box."""
    ax.set(**{name: plain(text) for name, text in labels.items()})
    ax.spines[["top", "right"]].set_visible(False)


def name_rows(ax: Axes, names: Collection[object], **style: Any) -> None:
    """Name the rows of a horizontal chart, from the top down."""
    ax.set_yticks(range(len(names)), [plain(name) for name in names], **style)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)

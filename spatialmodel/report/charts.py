"""Small charts as geometry, which a template draws as SVG: they stay sharp, and cost next to nothing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

#: The corners of the plotting area, in a picture of 360 × 200.
LEFT = 80
TOP = 14
RIGHT = 350
BOTTOM = 160
_MOST_POINTS = 300


class Series(NamedTuple):
    """A "line", "dots" or "rings". A dot has its `label` above it, and shows its `note` when pointed at."""

    x: ArrayLike
    y: ArrayLike
    colour: str
    mark: str = "line"
    notes: Sequence[str] = ()
    labels: Sequence[str] = ()


def chart(
    series: Sequence[Series], x_label: str, y_label: str, x_names: Sequence[str] = ()
) -> dict[str, Any]:
    """Lay out some series on shared axes. With `x_names`, x is a position among them."""
    points = [np.column_stack([one.x, one.y]).astype(float) for one in series]
    known = [np.isfinite(own).all(axis=1) for own in points]
    everything = np.vstack([own[mask] for own, mask in zip(points, known, strict=True)])
    everything = everything if len(everything) else np.zeros((1, 2))
    low = everything.min(axis=0)
    high = everything.max(axis=0)
    if x_names:
        low[0] = -0.4
        high[0] = len(x_names) - 0.6
    margin = np.where(high > low, 0.05 * (high - low), 1)
    low -= margin
    high += margin

    def placed(values: np.ndarray) -> np.ndarray:
        return ([LEFT, BOTTOM] + (values - low) / (high - low) * [RIGHT - LEFT, TOP - BOTTOM]).round(1)

    drawn = []
    for one, own, mask in zip(series, points, known, strict=True):
        stride = 1 + len(own) // _MOST_POINTS if one.mark == "line" else 1
        texts = {
            name: np.array(getattr(one, name) or [""] * len(own), object)[mask].tolist()
            for name in ("notes", "labels")
        }
        drawn.append(one._asdict() | texts | {"points": placed(own[mask][::stride]).tolist()})
    x_ticks = list(enumerate(x_names)) or _ticks(low[0], high[0])
    return {
        "series": drawn,
        "x_label": x_label,
        "y_label": y_label,
        "x_ticks": [(placed(np.array([x, 0]))[0], text) for x, text in x_ticks],
        "y_ticks": [(placed(np.array([0, y]))[1], text) for y, text in _ticks(low[1], high[1])],
        "box": (LEFT, TOP, RIGHT, BOTTOM),
    }


def _ticks(low: float, high: float) -> list[tuple[Any, str]]:
    """Two to five round numbers in the range."""
    decade = 10 ** np.floor(np.log10((high - low) / 5))
    step = next(size * decade for size in (1, 2, 5, 10) if size * decade >= (high - low) / 5)
    values = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)
    return [(value, f"{value + 0:,.6g}") for value in values]

"""Classified nuclei over their image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..data.elements import apply_affine
from ..display.colours import MISSING, as_bytes, palette
from ..display.panels import point_panels
from ..get import _nuclei as getters
from ._axes import Drawn, add_legend, axes_for, plain, returned
from ._draw import MOST_DOTS, set_stage
from ._results import shown_and_saved
from ._scale_bar import add_scale_bar, element_microns

_MOST_RINGS = 2_000
_MOST_SHOWN = 200_000


@shown_and_saved
def nuclei(
    sdata: Any,
    *,
    key: str = "nuclei",
    window: Sequence[float] | None = None,
    image: bool | str = True,
    size: float = 1.0,
    scale_bar: bool = True,
    ax: Any = None,
) -> Drawn:
    """Mark each nucleus by its class, to check what was found and that it lines up with the image.

    Past 200,000 nuclei in view, an even sample of them is drawn.

    Parameters
    ----------
    sdata
        A SpatialData. It needs no table.
    key
        The points element. Elements called `{key}_{section}` get a panel each.
    window
        `(x_min, x_max, y_min, y_max)` to zoom in on, in the nuclei's own coordinates. For those from
        `spatialmodel.pp.nuclei`, these are the image's pixels.
    image, size, scale_bar, ax
        As in `spatial`.

    Examples
    --------
    >>> sdata = sm.datasets.slide(sm.datasets.tissue(25, 20))
    >>> sm.pl.nuclei(sdata, key="true_nuclei").get_title()
    'true_nuclei'
    """
    if window is not None and (len(window) != 4 or window[0] >= window[1] or window[2] >= window[3]):
        raise InputError(f"window must be (x_min, x_max, y_min, y_max), not {window!r}.")
    found = point_panels(sdata, key, image)
    classes = [
        points.get("nucleus_class", pd.Series("nucleus", points.index)).astype("string")
        for _, points in found
    ]
    names = sorted({name for column in classes for name in column.dropna().unique()})
    colours = palette(len(names))
    axes = axes_for(ax, len(found), (7, 5.5), ncols=2)
    for own, (panel, _), column in zip(axes, found, classes, strict=True):
        bounds = panel.bounds
        if window is not None:
            corners = apply_affine(panel.frame, np.array([(x, y) for x in window[:2] for y in window[2:]]))
            bounds = np.array([corners.min(axis=0), corners.max(axis=0)])
        shown = np.flatnonzero(((panel.points >= bounds[0]) & (panel.points <= bounds[1])).all(axis=1))
        shown = shown[:: 1 + len(shown) // _MOST_SHOWN]
        # Specks are lost on a stained image unless it is faded.
        set_stage([own], panel, bounds, alpha=1 if len(shown) <= _MOST_RINGS else 0.35)
        codes = pd.Index(names).get_indexer(column.iloc[shown])
        _mark(own, panel.points[shown], as_bytes([*colours, MISSING])[codes] / 255, size)
        own.set_title(plain(panel.title or key))
        if scale_bar:
            add_scale_bar(own, element_microns(sdata, "_".join(filter(None, [key, panel.section]))))
    add_legend(axes[-1], names, colours)
    return returned(axes)


@shown_and_saved
def nuclei_examples(sdata: Any, key: str = "nuclei", n: int = 8, *, ax: Any = None) -> Drawn:
    """Show a row of nuclei for each class, drawn at random. Each lies in the middle of its picture.

    Parameters
    ----------
    sdata, key, n
        As in `sm.get.nuclei_examples`.
    ax
        As in `spatial`.

    Examples
    --------
    >>> sdata = sm.datasets.slide(sm.datasets.tissue(25, 20))
    >>> len(sm.pl.nuclei_examples(sdata, "true_nuclei").get_yticks())
    3
    """
    examples = getters.nuclei_examples(sdata, key, n)
    (own,) = axes_for(ax, 1, (2 + 0.7 * n, 0.3 + 0.7 * len(examples)))
    for row, pictures in enumerate(examples.values()):
        for column, picture in enumerate(pictures):
            own.imshow(picture, extent=(column - 0.47, column + 0.47, row + 0.47, row - 0.47))
    own.set_yticks(range(len(examples)), [plain(name) for name in examples])
    own.set(xlim=(-0.5, n - 0.5), ylim=(len(examples) - 0.5, -0.5), xticks=[])
    own.tick_params(length=0)
    own.spines[:].set_visible(False)
    return own


def _mark(ax: Any, points: np.ndarray, colours: np.ndarray, size: float) -> None:
    """Ring the nuclei of a close-up, so that they can be seen. Dot those of a wider view."""
    n = max(len(points), 1)
    if n <= _MOST_RINGS:
        style = {
            "s": size**2 * min(45_000 / n, 250),
            "facecolors": "none",
            "edgecolors": colours,
            "linewidths": 1.4,
        }
    else:
        style = {"s": size**2 * max(15_000 / n, 0.6), "facecolors": colours, "linewidths": 0}
    ax.scatter(*points.T, rasterized=n > MOST_DOTS, **style)

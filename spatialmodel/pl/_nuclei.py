"""Classified nuclei over their image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..core.tissue_elements import apply_affine
from ..display.colours import as_bytes, palette
from ..display.panels import point_panels
from ._axes import Drawn, add_legend, axes_for, plain, returned
from ._draw import MOST_DOTS, set_stage

_MOST_SHOWN = 200_000


def nuclei(
    sdata: Any,
    *,
    key: str = "nuclei",
    window: Sequence[float] | None = None,
    image: bool | str = True,
    size: float = 1.0,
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
    image, size, ax
        As in `spatial`.
    """
    if window is not None and (len(window) != 4 or window[0] >= window[1] or window[2] >= window[3]):
        raise InputError(f"window must be (x_min, x_max, y_min, y_max), not {window!r}.")
    found = point_panels(sdata, key, image)
    classes = [
        points.get("nucleus_class", pd.Series("nucleus", points.index)).astype(str) for _, points in found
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
        area = size**2 * np.clip(12_000 / max(len(shown), 1), 0.6, 25)
        # Specks are lost on a stained image unless it is faded.
        set_stage([own], panel, bounds, alpha=1 if area > 4 else 0.35)
        own.scatter(
            panel.points[shown, 0],
            panel.points[shown, 1],
            s=area,
            c=as_bytes(colours)[pd.Index(names).get_indexer(column.iloc[shown])] / 255,
            edgecolors="white",
            linewidths=0.4 if area > 8 else 0,
            rasterized=len(shown) > MOST_DOTS,
        )
        own.set_title(plain(panel.title or key))
    add_legend(axes[-1], names, colours)
    return returned(axes)

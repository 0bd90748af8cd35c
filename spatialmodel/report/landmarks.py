"""Where on a panel to write the names of domains and the numbers of zones."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from ..display.panels import Panel
from ..display.raster import Window, tiles

#: The most zones of one panel that are listed and numbered.
MOST_ZONES = 50


def domain_tags(panel: Panel, codes_of: Callable[[np.ndarray], np.ndarray]) -> list[dict[str, Any]]:
    """The point deepest inside each domain, from the panel's corner. The deepest of all comes first."""
    window = Window.over(panel.bounds, 160)
    rows = tiles(panel, window)
    labels = np.pad(np.where(rows < 0, -1, codes_of(rows.ravel()).reshape(rows.shape)), 1, constant_values=-1)
    inner = ndimage.maximum_filter(labels, 3) == ndimage.minimum_filter(labels, 3)
    depth = ndimage.distance_transform_edt(inner)
    present = np.unique(labels[labels >= 0])
    deepest = ndimage.maximum_position(depth, labels + 1, present + 1)
    tags = sorted(zip(present, deepest, strict=True), key=lambda tag: -depth[tag[1]])
    return [
        {"code": int(code), "x": (column - 0.5) * window.step, "y": (row - 0.5) * window.step}
        for code, (row, column) in tags
    ]


def zone_positions(panel: Panel, zone_ids: pd.Series, zones: pd.DataFrame) -> pd.DataFrame:
    """The panel's largest `zones`, with the `x` and `y` of the most central location, and the `extent`."""
    ids = pd.Categorical(zone_ids.iloc[panel.rows])
    codes = ids.codes
    points = panel.points[codes >= 0] - panel.bounds[0]
    codes = codes[codes >= 0]
    sizes = np.bincount(codes)
    rows = []
    for code in np.argsort(-sizes, kind="stable")[: min(MOST_ZONES, np.count_nonzero(sizes))]:
        own = points[codes == code]
        x, y = own[np.linalg.norm(own - own.mean(axis=0), axis=1).argmin()]
        rows.append((str(ids.categories[code]), x, y, 2 * np.abs(own - [x, y]).max()))
    positions = pd.DataFrame(rows, columns=["zone", "x", "y", "extent"])
    return zones.astype({"zone": object}).merge(positions.astype({"zone": object}), on="zone")

"""The names that programs give to x and y, and the array positions of Visium's spots."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

#: Positions on the slide, where a table also has those within each field of view.
SLIDE_AXES = (("CenterX_global_px", "CenterY_global_px"), ("x_global_px", "y_global_px"))
#: A spot's place on its array, which is the last resort.
ARRAY_AXES = (("array_col", "array_row"), ("col", "row"))
_FORMS = (
    *("{}_centroid", "centroid_{}", "center_{}", "pixel_{}"),
    *("{}_coord", "coord_{}", "{}_um", "sdim{}", "global_{}", "{}_slide_mm"),
)
AXES = (
    *SLIDE_AXES,
    ("x", "y"),
    ("pxl_col_in_fullres", "pxl_row_in_fullres"),
    ("imagecol", "imagerow"),
    *((form.format("x"), form.format("y")) for form in _FORMS),
    ("spatial_1", "spatial_2"),
    *ARRAY_AXES,
)


def plain_name(name: Any) -> str:
    """A column's name without case or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(name)).lower()).replace("\u03bc", "u")


def find_axes(columns: Iterable[Any], pairs: Iterable[tuple[str, str]] = AXES) -> list[list[Any]]:
    """Each pair of x and y among `columns`, best first. A z beside plain x and y is included."""
    columns = list(columns)
    by_name = {plain_name(column): column for column in columns}
    by_name |= {column: column for column in columns if column in ("x", "y", "z")}
    found = []
    for pair in pairs:
        names = [plain_name(name) for name in pair]
        if set(names) <= by_name.keys():
            has_depth = pair == ("x", "y") and "z" in by_name
            found.append([by_name[name] for name in (["x", "y", "z"] if has_depth else names)])
    return found


def is_array_position(axes: list[Any]) -> bool:
    """Whether a pair of columns counts an array's columns and rows."""
    return bool(find_axes(axes, ARRAY_AXES))


def on_hexagons(positions: np.ndarray) -> np.ndarray:
    """Give array positions (column, row) their true shape. Visium uses every other column of each row."""
    parity = positions.sum(axis=1) % 2
    is_visium = parity[0] in (0, 1) and (parity == parity[0]).all() and np.ptp(positions % 2, axis=0).all()
    return positions * [1, np.sqrt(3)] if is_visium else positions

"""The names that programs give to x and y, and the array positions of Visium's spots."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError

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


def stored_coordinates(stored: Any, on_array: np.ndarray) -> np.ndarray:
    """Read `obsm["spatial"]` as float64. `on_array` has the spots' columns and rows, if those are known."""
    axes = next(iter(find_axes(stored.columns)), None) if isinstance(stored, pd.DataFrame) else None
    stored = stored if axes is None else stored[axes]
    if stored.ndim != 2 or stored.shape[1] not in (2, 3):
        raise InputError(f"obsm['spatial'] must have two or three columns, not the shape {stored.shape}.")
    try:
        if isinstance(stored, pd.DataFrame):
            stored = stored.to_numpy(np.float64, na_value=np.nan)
        coordinates = np.array(stored, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"obsm['spatial'] must hold numbers: {error}.") from error
    if (axes is not None and is_array_position(axes)) or np.array_equal(coordinates, on_array):
        return on_hexagons(coordinates)
    if np.array_equal(coordinates[:, ::-1], on_array):
        return np.ascontiguousarray(on_hexagons(coordinates[:, ::-1])[:, ::-1])
    return coordinates

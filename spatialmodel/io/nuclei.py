"""Read the nuclei that another program found."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
import pandas as pd

from ..core.errors import InputError, listing
from ..data.labels import label_text
from .files import PathLike, is_json, read_json, reading
from .nuclei_json import nuclei_in_json, without_outlines
from .text.delimited import TextTable, read_table
from .text.labels import one_spelling
from .text.numbers import TOTAL

UNCLASSIFIED = "unclassified"
Unit = Literal["µm", "pixel"] | None

_IN_MICRONS = "centroid {} um"
_COORDINATES = (
    *("{}", "centroid {} px", "centroid {}", "{} centroid", "center {}", "centre {}", "{} center"),
    *("coordinate {}", "{} coordinate", "{} coord", "{} px", "location center {}", _IN_MICRONS),
)
CLASS_COLUMNS = (
    "nucleus_class",
    "classification",
    "class",
    "cell_type",
    "nucleus_type",
    "class_name",
    "type",
)
_MOST_CLASSES_TO_GUESS = 50


def read_nuclei(
    path: PathLike, *, class_column: str | None = None, microns_per_pixel: float | None = None
) -> pd.DataFrame:
    """Read nuclei from a table, HoVer-Net's JSON, or QuPath's or CellViT's GeoJSON.

    The format is recognised from the content, and the file may be compressed or zipped.

    Parameters
    ----------
    path
        A table needs `x` and `y`, or QuPath's `Centroid X` and `Centroid Y`.
    class_column
        A table's column of classes, where it has none of the usual names.
    microns_per_pixel
        Converts a QuPath table's centroids from micrometres to pixels.

    Returns
    -------
    `x` and `y` in the file's units, and the categorical `nucleus_class`, which is "unclassified" where
    the file gives none. HoVer-Net's classes are its type numbers, whose meaning depends on its weights.

    Examples
    --------
    >>> import pathlib
    >>> _ = pathlib.Path("nuclei.csv").write_text("x,y,class\\n5,6,Tumor\\n30,20,Stroma\\n")
    >>> list(sm.read_nuclei("nuclei.csv")["nucleus_class"])
    ['Tumor', 'Stroma']
    """
    if microns_per_pixel is not None and not 0 < microns_per_pixel < np.inf:
        raise InputError(f"microns_per_pixel must be a positive number, not {microns_per_pixel!r}.")
    return nuclei_and_unit(path, class_column, microns_per_pixel)[0]


def nuclei_and_unit(
    path: PathLike, class_column: str | None = None, microns_per_pixel: float | None = None
) -> tuple[pd.DataFrame, Unit]:
    """What `read_nuclei` returns, and the unit of x and y in the file if that says."""
    unit: Unit = "pixel"
    if is_json(path):
        if class_column is not None or microns_per_pixel is not None:
            raise InputError(f"{path} is JSON. class_column and microns_per_pixel are for tables only.")
        with reading(path, "HoVer-Net's JSON, or QuPath's or CellViT's GeoJSON"):
            points, classes = nuclei_in_json(read_json(path, reduce=without_outlines), path)
    else:
        table = read_table(path)
        points, classes = _nuclei_in_table(table, class_column, microns_per_pixel)
        pattern = _coordinate_columns(table)[0]
        unit = "µm" if pattern.endswith("um") else "pixel" if pattern.endswith("px") else None
    columns = {"x": points[:, 0], "y": points[:, 1], "nucleus_class": one_spelling(as_classes(classes))}
    return pd.DataFrame(columns), unit


def as_classes(values: Any) -> pd.Categorical:
    """Turn any labels into sorted text categories, with a name for the missing ones."""
    codes, labels = pd.factorize(pd.Series(values))
    names = [label_text(label) for label in labels]
    named = pd.Categorical([name or UNCLASSIFIED for name in [*names, ""]])
    return named[codes].remove_unused_categories()


def _nuclei_in_table(
    table: TextTable, class_column: str | None, microns_per_pixel: float | None
) -> tuple[np.ndarray, Any]:
    pattern, columns = _coordinate_columns(table)
    kind = table.find("object type")
    # A spreadsheet's last row may hold totals, and QuPath lists the regions that a user drew among the cells.
    rows = np.ones(len(table.frame), bool)
    rows[-1:] = not any(map(TOTAL.fullmatch, table.frame.tail(1).to_numpy().ravel()))
    if kind is not None:
        rows &= ~table.frame[kind].str.lower().isin(["annotation", "image", "tile", "tma core"]).to_numpy()
    points = table.numbers(*columns)[rows]
    missing = table.frame.index[rows][~np.isfinite(points).all(axis=1)]
    if len(missing):
        raise InputError(f"{table.path} has a nucleus with no x or y on line {missing[0]}.")
    if pattern == _IN_MICRONS and microns_per_pixel is not None:
        points = points / microns_per_pixel
    column = _class_column(table, class_column, columns)
    if column is None:
        return points, [""] * len(points)
    classes = table.frame[column][rows]
    return points, classes.mask(classes == "NA")


def _coordinate_columns(table: TextTable) -> tuple[str, list[str]]:
    for pattern in _COORDINATES:
        x = table.find(pattern.format("x"))
        y = table.find(pattern.format("y"))
        if x is not None and y is not None:
            return pattern, [x, y]
    is_qupath = table.find("object id", "parent") is not None
    wanted = (
        "is a QuPath table without the columns Centroid X and Centroid Y. Export it again with them"
        if is_qupath
        else "needs the columns x and y, or Centroid X and Centroid Y"
    )
    raise InputError(f"{table.path} {wanted}. It has {listing(table.frame.columns, most=12)}.")


def _class_column(table: TextTable, given: str | None, coordinates: list[str]) -> str | None:
    if given is not None:
        if (column := table.find(given)) is None:
            raise InputError(f"{table.path} has no column {given!r}. It has {listing(table.frame.columns)}.")
        return column
    if (column := table.find(*CLASS_COLUMNS)) is not None:
        return column
    others = table.frame.drop(columns=["", *coordinates], errors="ignore")
    most = min(_MOST_CLASSES_TO_GUESS, len(others) - 1)
    repeating = [str(name) for name, values in others.items() if 1 < values.nunique() <= most]
    # A table's only other column is the classes, unless it is an id or a measurement.
    if others.shape[1] == 1 and 0 < others.iloc[:, 0].nunique() <= _MOST_CLASSES_TO_GUESS:
        values = others.iloc[:, 0]
        if values.str.match(r"[^\W\d]").all() or (repeating and values.str.fullmatch(r"\d\d?").all()):
            return str(values.name)
    labelled = [name for name in repeating if others[name].str.fullmatch(r"[^\W\d].*|\d").all()]
    if labelled:
        raise InputError(
            f"Cannot tell whether one of {listing(labelled)} holds the classes in {table.path}. "
            "Call that column nucleus_class, or remove these columns."
        )
    return None

"""Regions that someone marked in a viewer: outlines from QuPath or Xenium Explorer, or Loupe's barcodes."""

import re
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.errors import InputError, listing
from .files import PathLike, is_json, read_json, reading
from .nuclei import UNCLASSIFIED
from .nuclei_json import class_of, is_annotation
from .text.delimited import TextTable, open_lines
from .text.labels import one_spelling, read_labels

#: Our own entry beside a GeoJSON file's features. QuPath does not write one.
IMAGE_KEY = "spatialmodel_image"
ID_COLUMNS = ("barcode", "barcodes", "cell_id", "cell id")
_SELECTION = re.compile(r"#\s*Selection names?\s*:(.*)", re.IGNORECASE)


class Region(NamedTuple):
    #: Its class, or else its own name.
    name: str
    #: A shapely polygon, or several.
    outline: Any


class Drawing(NamedTuple):
    """Outlines, in the pixels of the image that they were drawn on unless they are in micrometres."""

    regions: list[Region]
    is_in_microns: bool
    #: What `write_geojson` noted: the name of an image, or "" for the table's own coordinates.
    image: str | None = None


def read_regions(path: PathLike, wanted: str) -> Drawing | pd.Series:
    """Read outlines, or else a label for each id. Of several columns of labels, `wanted` is taken."""
    if is_json(path):
        drawing = read_annotations(path)
        return drawing._replace(regions=_with_area(drawing.regions, path))
    return regions_in(read_labels(Path(path), (*ID_COLUMNS, "x"), "a file of regions"), wanted)


def regions_in(table: TextTable, wanted: str) -> Drawing | pd.Series:
    """The same from a table that has been read."""
    if (ids := table.find(*ID_COLUMNS)) is not None:
        return _listed(table, ids, wanted)
    return Drawing(_with_area(_selections(table), table.path), is_in_microns=True)


def read_annotations(path: PathLike) -> Drawing:
    """All that was drawn in a GeoJSON file, points and lines too."""
    from shapely import get_coordinates
    from shapely.geometry import shape

    regions = []
    with reading(path, "QuPath's GeoJSON"):
        content = read_json(path)
        for feature in content if isinstance(content, list) else content.get("features", [content]):
            if feature["geometry"] and is_annotation(feature):
                name = class_of(feature) or (feature.get("properties") or {}).get("name") or UNCLASSIFIED
                regions.append(Region(str(name), shape(feature["geometry"])))
                if not np.isfinite(get_coordinates(regions[-1].outline)).all():
                    raise ValueError(f"a coordinate of {name!r} is not a finite number")
    image = None if isinstance(content, list) else content.get(IMAGE_KEY)
    return Drawing(regions, is_in_microns=False, image=image)


def _selections(table: TextTable) -> list[Region]:
    """Xenium Explorer lists each outline's corners. A file with several has their names in a column."""
    from shapely import Polygon

    axes = [table.find(axis) for axis in "xy"]
    if not all(axes):
        raise InputError(f"{table.path} needs the columns X and Y. It has {listing(table.frame.columns)}.")
    corners = table.numbers(*map(str, axes))
    if not (is_known := np.isfinite(corners).all(axis=1)).all():
        raise InputError(f"{table.path}, line {table.frame.index[is_known.argmin()]}, has no X or no Y.")
    column = table.find("selection")
    names = pd.Series(
        one_spelling(table.frame[column]) if column else _title(table.path), table.frame.index, object
    )
    column = table.find("class")
    classes = table.frame[column].replace("Unclassified", "") if column else names
    regions = []
    for rows in names.groupby(names.ne(names.shift()).cumsum()).indices.values():
        if len(rows) < 3:
            raise InputError(
                f"{table.path}, line {names.index[rows[0]]}, has an outline of under three corners."
            )
        name = classes.iloc[rows[0]] or names.iloc[rows[0]] or UNCLASSIFIED
        regions += [Region(name, Polygon(ring)) for ring in _rings(corners[rows]) if len(ring) > 2]
    return regions


def _rings(corners: np.ndarray) -> list[np.ndarray]:
    """Part outlines that follow each other under one name. Each ends where it began."""
    rings = []
    while len(ends := np.flatnonzero((corners[3:] == corners[:1]).all(axis=1))):
        rings.append(corners[: ends[0] + 4])
        corners = corners[ends[0] + 4 :]
    return [*rings, corners]


def _title(path: Path) -> str:
    """The name of a selection that is alone, from the comment above its table."""
    with open_lines(path, "a file of regions") as lines:
        found = next(filter(None, map(_SELECTION.search, islice(lines, 10))), None)
    return found[1].strip(' \t",;|') if found else ""


def _with_area(regions: list[Region], path: PathLike) -> list[Region]:
    from shapely import make_valid

    # A line drawn by hand often crosses itself.
    valid = [Region(name, make_valid(outline)) for name, outline in regions]
    if not (enclosing := [region for region in valid if region.outline.area > 0]):
        raise InputError(f"{path} has no annotation that encloses an area. Export the annotations.")
    return enclosing


def _listed(table: TextTable, ids: str, wanted: str) -> pd.Series:
    """Loupe's groups of barcodes, and Xenium Explorer's groups or selection of cells."""
    others = [column for column in table.frame.columns if column != ids]
    if title := _title(table.path):
        labels = pd.Series(title, table.frame.index)
    elif column := others[0] if len(others) == 1 else table.find(wanted, "group"):
        labels = table.frame[column]
    else:
        raise InputError(
            f"{table.path} needs one column of labels beside {ids!r}, and has {listing(others) or 'none'}. "
            f"Of several, the one called {wanted!r}, after key_added, is read."
        )
    pairs = pd.DataFrame({"id": table.frame[ids], "label": labels}).drop_duplicates()
    if (twice := pairs["id"].duplicated()).any():
        line = twice.idxmax()
        raise InputError(f"{table.path}, line {line}, gives {pairs['id'][line]!r} a second label.")
    return pairs.set_index("id")["label"]

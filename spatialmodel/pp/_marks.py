"""Read the marks that domains are learnt from."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..core.errors import InputError, listing
from ..data.elements import apply_affine
from ..data.tissue import Tissue
from ..io.marks import (
    MARKS_KEY,
    Files,
    Source,
    by_section,
    read_sources,
    rows_listed,
    spelling_of,
    unnamed_section,
)
from ..io.regions import Drawing, Region
from ..results import slots
from ..results.inheritance import tissue_of
from ..results.notes import tell
from ..spatial.graph import measure_spacing
from ._drawings import frame_of, inside

#: In pitches: how far from a click or a line its nearest location may lie.
_NEAR = 1.5
#: Outlines drawn by hand stray over each other. Sharing a part of the smaller between these is a conflict.
_STRAYING = 0.25
_NESTED = 0.9


def marks(
    data: Any,
    path: Files,
    *,
    image: bool | str = True,
    classes: Sequence[str] = (),
    table_key: str | None = None,
    section_key: str | None = None,
    key_added: str = MARKS_KEY,
) -> None:
    """Read marks into a column for `sm.tl.learn_domains`.

    An outline marks the locations inside it, and a point or a line those nearest to it. Of nested outlines,
    the smallest wins. A mark on an unknown location, and two classes on one location, are refused.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    path
        The `marks.csv` of `spatialmodel view` or of the report, QuPath's GeoJSON, or Loupe's or Xenium
        Explorer's CSV. Or a list of files, or one for each section by its name. Otherwise a file's section is
        in its column `section`, or in its own name.
    image
        What a GeoJSON file was drawn on, as in `sm.pp.regions`.
    classes
        Classes to list first, in this order and spelling, even if they have no mark.
    table_key, section_key
        As in `spatialmodel.fit`. By default, sections are those of the stored fits.
    key_added
        The column to write.

    Returns
    -------
    Nothing. `obs["marks"]` gets each mark's class, and is missing elsewhere. An earlier column is kept as
    `marks_previous`.

    Examples
    --------
    >>> import pandas
    >>> data = sm.datasets.tissue(100, 20)
    >>> marked = pandas.DataFrame({"location": data.obs_names[:2], "class": ["tumour", "stroma"]})
    >>> marked.to_csv("marks.csv", index=False)
    >>> sm.pp.marks(data, "marks.csv")
    >>> data.obs["marks"].dropna().tolist()
    ['tumour', 'stroma']
    """
    tissue = tissue_of(data, None, table_key, section_key)
    slots.require_key(key_added, tissue.table)
    if key_added in slots.stored_keys(tissue.table):
        raise InputError(f"{key_added!r} holds the results of a fit. Choose another key_added.")
    column = read_marks(tissue, path, image, classes)
    if path and column.isna().all():
        raise InputError(f"No location has a class in {path}.")
    is_kept = (column.value_counts().to_numpy() > 0) | column.categories.isin(classes)
    column = column.set_categories(column.categories[is_kept])
    earlier = tissue.table.obs.get(key_added)
    if earlier is not None and not column.equals(earlier.array):
        slots._set_aside(tissue.table, "obs", key_added)
    tissue.table.uns.pop(f"{key_added}_colors", None)
    tissue.table.obs[key_added] = column


def read_marks(
    tissue: Tissue, files: Files, image: bool | str = True, first: Sequence[str] = ()
) -> pd.Categorical:
    """Each row's class. The categories have the files' order, and include classes without a mark."""
    sources = read_sources(files)
    spelling = spelling_of([*first, *(name for source in sources for name in source.classes)])
    categories = pd.Index(list(dict.fromkeys(spelling.values())), dtype=object)
    codes = np.full(len(tissue), -1)
    origins = np.full(len(tissue), None, object)
    for source in by_section(sources, tissue.named_sections.categories):
        found = (
            _drawn(source, tissue, image)
            if isinstance(source.marks, Drawing)
            else rows_listed(source, tissue)
        )
        for name, own in found.groupby(found.map(spelling), sort=False):
            rows = own.index.to_numpy()
            code = categories.get_loc(name)
            if len(clashes := rows[(codes[rows] >= 0) & (codes[rows] != code)]):
                row = clashes[0]
                raise InputError(
                    f"Marks are in conflict: {tissue.locations[row]!r} is {name!r} in {source.path}, "
                    f"and {categories[codes[row]]!r} in {origins[row]}. Keep one class for each location."
                )
            codes[rows] = code
            origins[rows] = source.path
    return pd.Categorical.from_codes(codes, categories)


def _drawn(source: Source, tissue: Tissue, image: bool | str) -> pd.Series:
    """The class of each marked row."""
    drawing = source.marks
    assert isinstance(drawing, Drawing)
    if source.section is None:
        raise unnamed_section(source.path, tissue.named_sections.categories)
    _require_no_conflict(drawing.regions, source)
    # The frame is judged by area, which a point or a line lacks.
    thick = [
        own if own.outline.area else own._replace(outline=own.outline.buffer(1)) for own in drawing.regions
    ]
    frame = frame_of(drawing._replace(regions=thick), tissue, source.section, image)
    rows = np.flatnonzero((tissue.named_sections == source.section) & tissue.in_tissue)
    points = apply_affine(np.linalg.inv(frame), tissue.coordinates[rows, :2])
    tree = KDTree(points)
    pitch = measure_spacing(points).pitch
    classes = np.full(len(rows), None, object)
    is_traced = np.zeros(len(rows), bool)
    missed = []
    regions = [part for region in drawing.regions for part in _single_points(region)]
    for name, outline in sorted(regions, key=lambda region: -region.outline.area):
        held = inside(outline, points) if outline.area else np.zeros(0, int)
        found = held if len(held) else _nearest(outline, tree, pitch)
        if not outline.area:
            clashes = found[is_traced[found] & (classes[found] != name)]
            if len(clashes) > _STRAYING * len(found):
                x, y = points[clashes[0]]
                raise InputError(
                    f"Marks are in conflict: in {source.path}, the location at x = {x:.0f}, y = {y:.0f} is "
                    f"the nearest to both {classes[clashes[0]]!r} and {name!r}. Move or delete one of them."
                )
            is_traced[found] = True
        classes[found] = name
        if not len(found):
            missed.append(name)
    if len(missed) == len(regions):
        raise InputError(
            f"No location lies in a region of {source.path}. If it belongs to this section, say with `image` "
            "which image it was drawn on, or give image=False for the table's own coordinates."
        )
    if missed:
        tell(
            f"Annotations of {listing(dict.fromkeys(missed))} lie off the tissue, and mark nothing.", "doubt"
        )
    return pd.Series(classes, rows, object).dropna()


def _single_points(region: Region) -> list[Region]:
    """QuPath keeps all the clicks of a class in one annotation, but each is a mark of its own."""
    if region.outline.geom_type != "MultiPoint":
        return [region]
    return [region._replace(outline=point) for point in region.outline.geoms]


def _nearest(outline: Any, tree: KDTree, pitch: float) -> np.ndarray:
    """The locations along points, a line, or an outline that fits between them."""
    import shapely

    along = shapely.get_coordinates(
        outline.representative_point() if outline.area else outline.segmentize(pitch / 2)
    )
    distances, nearest = tree.query(along, distance_upper_bound=_NEAR * pitch)
    return np.unique(nearest[np.isfinite(distances)])


def _require_no_conflict(regions: list[Region], source: Source) -> None:
    by_size = sorted((own for own in regions if own.outline.area), key=lambda own: own.outline.area)
    for small, large in combinations(by_size, 2):
        if small.name != large.name and small.outline.intersects(large.outline):
            shared = small.outline.intersection(large.outline).area
            is_nested = _NESTED * small.outline.area < shared < _NESTED * large.outline.area
            if shared > _STRAYING * small.outline.area and not is_nested:
                x, y = small.outline.representative_point().coords[0][:2]
                raise InputError(
                    f"Marks are in conflict: in {source.path}, {shared / small.outline.area:.0%} of the "
                    f"{small.name!r} at x = {x:.0f}, y = {y:.0f} is also {large.name!r}. Redraw one of them."
                )

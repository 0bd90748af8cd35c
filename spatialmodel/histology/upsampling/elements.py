"""Finds a table's spots on an image, and turns drawn maps into a SpatialData's elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.errors import InputError, listing
from ...data import elements
from ...data.tissue import Tissue
from ...io.names import element_names
from ...spatial.graph import measure_spacing
from ..appearance import Grid
from ..scans import Scan
from .canvas import Canvas, Spots

# Visium's spots are 55 µm across and 100 µm apart.
_USUAL_RADIUS = 0.275


def spots_on(grid: Grid, tissue: Tissue, section: str) -> Spots:
    """The section's spots that lie on tissue and on the image."""
    rows = np.flatnonzero((tissue.sections == section) & tissue.in_tissue)
    points = grid.place(tissue.coordinates[rows])
    pitch = measure_spacing(points).pitch
    radius = _radius(tissue, rows, grid) or _USUAL_RADIUS * pitch
    held = grid.holds(points)
    return Spots(rows[held], points[held], pitch, min(radius, pitch / 2))


def suffixes(sections: Sequence[str]) -> dict[str, str]:
    """What ends the names of each section's elements."""
    names = element_names(sections)
    return {section: f"_{name}" * (len(names) > 1) for section, name in zip(sections, names, strict=True)}


def systems_of(sdata: Any, scan: Scan, tissue: Tissue | None, section: str) -> dict[str, np.ndarray]:
    """The matrix from a scan's pixels to each coordinate system."""
    if tissue is None or scan.name in sdata.images:
        return elements.systems(sdata.images[scan.name])
    return {name: move @ scan.affine for name, move in tissue.systems(section).items()}


def as_elements(
    canvas: Canvas, maps: np.ndarray, names: Sequence[str], systems: dict[str, np.ndarray], *, labels: bool
) -> dict[str, Any]:
    """An image with a channel for each map, under "", and with `labels` the highest one, under "_labels"."""
    from spatialdata.models import Image2DModel, Labels2DModel
    from spatialdata.transformations import Affine

    pixels, to_image = canvas.raster(maps)

    def moves() -> dict[str, Any]:
        return {name: Affine(move @ to_image, ("x", "y"), ("x", "y")) for name, move in systems.items()}

    made = {"": Image2DModel.parse(pixels, dims="cyx", c_coords=list(names), transformations=moves())}
    if labels:
        highest = np.where(np.isnan(pixels[0]), 0, pixels.argmax(axis=0) + 1).astype(np.uint16)
        made["_labels"] = Labels2DModel.parse(highest, dims="yx", transformations=moves())
    return made


def require_free(sdata: Any, key: str, ends: Sequence[str]) -> None:
    """Refuse to replace elements that are not earlier maps."""
    for end in ends:
        image = f"{key}{end}"
        labels = f"{key}_labels{end}"
        is_ours = image in sdata.images and image not in elements.photographs(sdata)
        if taken := [name for name in (image, labels) if name in sdata and not is_ours]:
            raise InputError(f"{listing(taken)} already names another element. Choose another key_added.")


def replace_elements(sdata: Any, key: str, made: dict[str, dict[str, Any]]) -> None:
    """Store what `as_elements` made for each suffix."""
    for end, parts in made.items():
        sdata.images[f"{key}{end}"] = parts[""]
        if "_labels" in parts:
            sdata.labels[f"{key}_labels{end}"] = parts["_labels"]
        elif f"{key}_labels{end}" in sdata.labels:
            del sdata.labels[f"{key}_labels{end}"]


def _radius(tissue: Tissue, rows: np.ndarray, grid: Grid) -> float | None:
    """The radius in squares of the circles that some rows annotate, if they do."""
    region = None if tissue.regions is None else tissue.regions[rows[0]]
    if region not in tissue.names("shapes") or "radius" not in tissue.data.shapes[region]:
        return None
    to_table = tissue.affine(region, tissue.sections[rows[0]])
    if to_table is None:
        return None
    zoom = np.sqrt(abs(np.linalg.det(to_table) / np.linalg.det(grid.affine)))
    return float(tissue.data.shapes[region]["radius"].median() * zoom)

"""Regions that someone drew in QuPath, from its GeoJSON."""

from typing import Any, NamedTuple

from ..core.errors import InputError
from .files import PathLike, read_json, reading
from .nuclei_json import _class_of, _is_detection

UNCLASSIFIED = "unclassified"


class Region(NamedTuple):
    #: Its class, or else its own name.
    name: str
    #: A shapely polygon, or several, in the pixels of the image that it was drawn on.
    outline: Any


def read_regions(path: PathLike) -> list[Region]:
    """Read the annotations that enclose an area. Cells, points and lines are passed over."""
    from shapely import make_valid
    from shapely.geometry import shape

    regions = []
    with reading(path, "QuPath's GeoJSON"):
        content = read_json(path)
        for feature in content if isinstance(content, list) else content.get("features", [content]):
            if feature["geometry"] and not _is_detection(feature):
                name = _class_of(feature) or (feature.get("properties") or {}).get("name") or UNCLASSIFIED
                # A line drawn by hand often crosses itself.
                regions.append(Region(str(name), make_valid(shape(feature["geometry"]))))
    regions = [region for region in regions if region.outline.area > 0]
    if not regions:
        raise InputError(
            f"{path} has no annotation that encloses an area. Export the annotations from QuPath."
        )
    return regions

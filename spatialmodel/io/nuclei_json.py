"""The JSON layouts of HoVer-Net, QuPath and CellViT."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.errors import InputError
from .files import PathLike

# In pixels: 50 µm at the finest scanners' resolution. A wider outline is a region.
_WIDEST_NUCLEUS = 200
_DETECTIONS = ("cell", "detection", "PathCellObject", "PathDetectionObject")
_NOT_DRAWN = (*_DETECTIONS, "tile", "tmaCore", "root", "PathTileObject", "TMACoreObject")


def without_outlines(record: dict[str, Any]) -> Any:
    """Shrink one JSON object to what is needed of it. Outlines are most of a file."""
    if "centroid" in record and "geometry" not in record:
        return {"centroid": record["centroid"], "type": record.get("type")}
    if "coordinates" in record and "type" in record:
        from shapely.geometry import shape

        return shape(record)
    if "classification" in record or "objectType" in record:
        record.pop("measurements", None)
    return record


def nuclei_in_json(content: Any, path: PathLike) -> tuple[np.ndarray, list[Any]]:
    """Return the nuclei × 2 centres, and each one's class or None. `content` is `without_outlines`."""
    if isinstance(content, list):
        found = list(_in_features(content, path))
    elif content.get("type") in ("FeatureCollection", "Feature"):
        found = list(_in_features(content.get("features", [content]), path))
    else:
        found = list(_in_records(content, path))
    points = np.array([(x, y) for (x, y, *_), _ in found], np.float64).reshape(-1, 2)
    if not np.isfinite(points).all():
        raise InputError(f"{path} has a nucleus with no x or y.")
    return points, [name for _, name in found]


def _in_records(content: dict[str, Any], path: PathLike) -> Iterator[tuple[Any, Any]]:
    """HoVer-Net keeps its nuclei by id, under "nuc" or at the top. CellViT lists them under "cells"."""
    records = content.get("nuc", content.get("cells", content))
    # CellViT's versions write this from number to name, or from name to number.
    names = {str(key): value for key, value in content.get("type_map", {}).items()}
    names |= {str(number): name for name, number in names.items() if isinstance(number, int)}
    names = {number: name for number, name in names.items() if isinstance(name, str)}
    for record in records.values() if isinstance(records, dict) else records:
        if not isinstance(record, dict) or "centroid" not in record:
            raise InputError(f"{path} is JSON, but neither GeoJSON nor HoVer-Net's nuclei with a centroid.")
        yield record["centroid"], names.get(str(record.get("type")), record.get("type"))


def _in_features(features: list[Any], path: PathLike) -> Iterator[tuple[Any, Any]]:
    from shapely import bounds, centroid, get_parts

    if not all(isinstance(feature, dict) and "geometry" in feature for feature in features):
        raise InputError(f"{path} is JSON, but not a list of GeoJSON features.")
    detections = [feature for feature in features if _is_detection(feature)]
    for feature in detections:
        centre = (feature.get("nucleusGeometry") or feature["geometry"]).centroid
        yield (centre.x, centre.y), class_of(feature)
    if detections or not features:
        return
    # CellViT makes one annotation of all the nuclei in a class, and people outline nuclei as annotations.
    n_found = 0
    for feature in filter(is_annotation, features):
        parts = get_parts(feature["geometry"]) if feature["geometry"] else np.empty(0, object)
        widths = np.ptp(bounds(parts).reshape(-1, 2, 2), axis=1).max(axis=1)
        for centre in centroid(parts[widths <= _WIDEST_NUCLEUS]):
            n_found += 1
            yield (centre.x, centre.y), class_of(feature)
    if not n_found:
        raise InputError(f"{path} holds regions but no nuclei. Export the detections or cells.")


def _kind(feature: dict[str, Any]) -> Any:
    properties = feature.get("properties") or {}
    # QuPath 0.2 puts the kind of object in the id, 0.3 in object_type, and later versions in objectType.
    return properties.get("objectType", properties.get("object_type", feature.get("id")))


def _is_detection(feature: dict[str, Any]) -> bool:
    return _kind(feature) in _DETECTIONS or "nucleusGeometry" in feature


def is_annotation(feature: dict[str, Any]) -> bool:
    """Whether someone drew a feature, unlike QuPath's cells, tiles and grid of cores."""
    return _kind(feature) not in _NOT_DRAWN and "nucleusGeometry" not in feature


def class_of(feature: dict[str, Any]) -> Any:
    named = (feature.get("properties") or {}).get("classification")
    return named.get("name", ": ".join(named.get("names", []))) if isinstance(named, dict) else named

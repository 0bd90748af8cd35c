"""SpatialData's elements as arrays: centres, pyramid levels and 3 × 3 affine matrices on (x, y, 1)."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.errors import InputError, listing

_LABEL_TILE = 2_048


class Picture(NamedTuple):
    """An image at one resolution."""

    name: str
    #: (channel, y, x), often lazy. A pixel's centre is at +0.5.
    pixels: Any
    #: From (x, y, 1) in these pixels to the table's coordinates.
    affine: np.ndarray


def photographs(data: Any) -> list[str]:
    """The names of the images, but for the maps that `sm.tl.upsample` and its transfer drew."""
    return [
        name
        for name, image in getattr(data, "images", {}).items()
        if not (re.search(r"_(upsampled|predicted)(_|$)", name) and levels(image)[0][0].dtype == np.float32)
    ]


def apply_affine(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move (n, 2) points."""
    return points @ affine[:2, :2].T + affine[:2, 2]


def levels(raster: Any) -> list[tuple[Any, np.ndarray]]:
    """Each level of an image or label raster, finest first, with its affine to the finest."""
    arrays = [raster] if hasattr(raster, "dtype") else [node["image"] for node in raster.children.values()]
    arrays.sort(key=lambda array: -array.sizes["x"])
    steps = [[arrays[0].sizes[axis] / array.sizes[axis] for axis in "xy"] for array in arrays]
    return [(array.data, np.diag([*step, 1.0])) for array, step in zip(arrays, steps, strict=True)]


def systems(element: Any) -> dict[str, np.ndarray]:
    """The affine from an element's own frame to each of its coordinate systems."""
    from spatialdata.transformations import get_transformation

    # With z among the axes, transformations of flat and of 3-D elements are both accepted.
    axes = ("x", "y", "z")
    plane = np.ix_([0, 1, 3], [0, 1, 3])
    found = get_transformation(element, get_all=True)
    return {name: move.to_affine_matrix(axes, axes)[plane] for name, move in found.items()}


def between(source: dict[str, np.ndarray], target: dict[str, np.ndarray], name: str) -> np.ndarray | None:
    """Compose two elements' `systems` through those that they share, if any."""
    shared = sorted(source.keys() & target.keys())
    routes = [np.linalg.solve(target[system], source[system]) for system in shared]
    if not all(np.allclose(route, routes[0], atol=1e-6) for route in routes):
        raise InputError(
            f"The coordinate systems {listing(shared)} disagree on where {name!r} lies on the table's "
            "locations. Keep one with spatialdata.transformations.remove_transformation."
        )
    return routes[0] if routes else None


def as_points(element: Any) -> pd.DataFrame:
    """Points, or the centres of shapes or labels, in their own frame: `x`, `y` and any other columns."""
    if hasattr(element, "npartitions"):
        return element.compute()
    if isinstance(element, pd.DataFrame):
        centres = element.geometry.centroid
        return pd.DataFrame(element.drop(columns="geometry")).assign(x=centres.x, y=centres.y)
    return _label_centres(levels(element)[0][0])


def centres_of(element: Any, ids: pd.Series, name: str) -> np.ndarray:
    """Look up the centres of a table's rows by id, since the element's order is unrelated."""
    points = as_points(element)
    if not points.index.is_unique:
        raise InputError(f"{name!r} repeats the ids {listing(points.index[points.index.duplicated()])}.")
    rows = points.index.get_indexer(pd.Index(ids.to_numpy()))
    if (rows < 0).any():
        raise InputError(f"The table has ids that {name!r} lacks: {listing(ids[rows < 0])}.")
    axes = ["x", "y", "z"] if "z" in points else ["x", "y"]
    return points[axes].to_numpy(np.float64)[rows]


def fitted_affine(source: np.ndarray, target: np.ndarray, name: str) -> np.ndarray:
    """Find how `obsm["spatial"]` relates to an element, such as micrometres to a raster's pixels."""
    known = np.isfinite(source + target).all(axis=1)
    source = source[known]
    target = target[known]
    spread = np.sqrt(target.var(axis=0).sum())
    if np.abs(source - target).mean() <= 1e-4 * spread:
        return np.eye(3)
    linear, _, rank, _ = np.linalg.lstsq(source - source.mean(axis=0), target - target.mean(axis=0))
    affine = np.eye(3)
    affine[:2] = np.column_stack([linear.T, target.mean(axis=0) - source.mean(axis=0) @ linear])
    if rank < 2 or np.abs(apply_affine(affine, source) - target).mean() > 0.05 * spread:
        raise InputError(
            f"obsm['spatial'] does not match the positions in {name!r}. Delete it to use those positions."
        )
    return affine


def _label_centres(raster: Any) -> pd.DataFrame:
    """Average each label's pixels, one tile at a time: the raster may not fit in memory."""
    sums = []
    axes = ["z", "y", "x"][-raster.ndim :]
    for tile in np.ndindex(*(-(-size // _LABEL_TILE) for size in raster.shape[-2:])):
        y, x = np.multiply(tile, _LABEL_TILE)
        labels = np.asarray(raster[..., y : y + _LABEL_TILE, x : x + _LABEL_TILE])
        inside = np.nonzero(labels)
        pixels = pd.DataFrame(np.transpose(inside) + 0.5 + [0, y, x][-raster.ndim :], columns=axes)
        sums.append(pixels.assign(area=1.0).groupby(labels[inside].astype(np.int64)).sum())
    total = pd.concat(sums).groupby(level=0).sum()
    return total[axes].div(total["area"], axis=0)

"""Compiled loops over the pixels around each nucleus. Lengths are in pixels."""

import numpy as np
from scipy.spatial import KDTree

from ..core.compiled import compiled


def non_maximum_suppression(points: np.ndarray, shapes: np.ndarray, radius: float) -> np.ndarray:
    """Mark the points, strongest first, that lie outside `radius` times every stronger one's ellipse."""
    pairs = KDTree(points).query_pairs(radius * shapes[:, 0].max(initial=0), output_type="ndarray")
    pairs = pairs[np.argsort(pairs[:, 0], kind="stable")].astype(np.int64)
    return _suppress(np.ascontiguousarray(points), shapes, pairs, radius)


@compiled
def _squared_distance(dx: float, dy: float, along: float, across: float, cos: float, sin: float) -> float:
    return ((dx * cos + dy * sin) / along) ** 2 + ((dy * cos - dx * sin) / across) ** 2


@compiled
def _suppress(points: np.ndarray, shapes: np.ndarray, pairs: np.ndarray, radius: float) -> np.ndarray:
    kept = np.ones(len(points), np.bool_)
    for pair in range(len(pairs)):
        i = pairs[pair, 0]
        j = pairs[pair, 1]
        if kept[i]:
            dx = points[j, 0] - points[i, 0]
            dy = points[j, 1] - points[i, 1]
            angle = shapes[i, 2]
            if (
                _squared_distance(dx, dy, shapes[i, 0], shapes[i, 1], np.cos(angle), np.sin(angle))
                < radius**2
            ):
                kept[j] = False
    return kept


@compiled
def _window(centre: float, radius: float, size: int) -> range:
    return range(max(0, int(centre - radius)), min(size, int(centre + radius) + 1))


@compiled
def centroids(
    image: np.ndarray, points: np.ndarray, levels: np.ndarray, caps: np.ndarray, radius: float
) -> np.ndarray:
    """Move each point to the middle of what rises above its level nearby, with weights up to its cap."""
    centres = np.empty((len(points), 2))
    for i in range(len(points)):
        x = points[i, 0]
        y = points[i, 1]
        mass = 1e-12
        sum_x = 0.0
        sum_y = 0.0
        for row in _window(y, radius, image.shape[0]):
            for column in _window(x, radius, image.shape[1]):
                dx = column + 0.5 - x
                dy = row + 0.5 - y
                if dx * dx + dy * dy < radius * radius:
                    weight = min(max(image[row, column] - levels[i], 0.0), caps[i])
                    mass = mass + weight
                    sum_x = sum_x + weight * dx
                    sum_y = sum_y + weight * dy
        centres[i, 0] = x + sum_x / mass
        centres[i, 1] = y + sum_y / mass
    return centres


@compiled
def segment(
    image: np.ndarray, points: np.ndarray, shapes: np.ndarray, levels: np.ndarray, radius: float, core: float
) -> np.ndarray:
    """Give each pixel to the nearest nucleus whose level it reaches (or -1), which splits touching ones.

    Distance is measured in each nucleus's own ellipse, and ends at `radius`. `core` is a squared distance.
    """
    owner = np.full(image.shape, -1, np.int32)
    nearest = np.full(image.shape, radius**2, np.float32)
    for i in range(len(points)):
        x = points[i, 0]
        y = points[i, 1]
        along = shapes[i, 0]
        across = shapes[i, 1]
        cos = np.cos(shapes[i, 2])
        sin = np.sin(shapes[i, 2])
        for row in _window(y, radius * along, image.shape[0]):
            for column in _window(x, radius * along, image.shape[1]):
                distance = _squared_distance(column + 0.5 - x, row + 0.5 - y, along, across, cos, sin)
                # The core belongs to the nucleus even where its chromatin is pale.
                if distance < nearest[row, column] and (image[row, column] >= levels[i] or distance < core):
                    owner[row, column] = i
                    nearest[row, column] = distance
    return owner

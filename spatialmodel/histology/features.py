"""Measures nuclei's shape, stain and surroundings, in units that do not depend on the resolution."""

import numpy as np
from scipy.spatial import KDTree

from .detection import Tile
from .regions import outline

#: The columns of `own_features`, with which `all_features` starts.
LOG_AREA, LOG_ELONGATION, DARKNESS = range(3)


def own_features(tile: Tile, points: np.ndarray) -> np.ndarray:
    """Nuclei × (log area in µm², log of length over width, darkness, grain, contrast, red, green, blue)."""
    blobs = tile.blobs_at(points)
    core = tile.blurred_at(tile.haematoxylin, 1.5, points)
    owner = outline(tile.smooth, points, blobs.shapes, core - 0.6 * blobs.contrast, 3.0)
    row, column = np.nonzero(owner >= 0)
    nucleus = owner[row, column]
    size = np.bincount(nucleus, minlength=len(points)).clip(1)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(nucleus, values, len(points)) / size

    dx = column - mean(column)[nucleus]
    dy = row - mean(row)[nucleus]
    # A pixel's own extent adds a twelfth to each variance.
    middle = mean(dx**2 + dy**2) / 2 + 1 / 12
    spread = np.hypot(mean(dx**2 - dy**2) / 2, mean(dx * dy))
    strength = max(tile.staining.strength, 0.05)
    stain = tile.haematoxylin[row, column] / strength
    darkness = mean(stain)
    return np.column_stack(
        [
            np.log(size * tile.microns_per_pixel**2),
            np.log((middle + spread) / (middle - spread)) / 2,
            darkness,
            np.sqrt(mean((stain - darkness[nucleus]) ** 2)),
            blobs.contrast / strength,
            *(mean(channel[row, column]) for channel in tile.density),
        ]
    )


def all_features(tile: Tile, points: np.ndarray) -> np.ndarray:
    """Add the tissue around each nucleus, and what its neighbours are like."""
    own = own_features(tile, points)
    return np.column_stack([own, *_surroundings(tile, points), *_neighbours(tile, points, own[:, :5])])


def _surroundings(tile: Tile, points: np.ndarray) -> list[np.ndarray]:
    at = tile.pixels_of(points)
    strength = max(tile.staining.strength, 0.05)
    grey = tile.density.mean(axis=0)
    responses = tile.responses[:, *at] / strength
    columns = [*responses[:3], *np.sort(responses[3:], axis=0)]
    # Eosin's hue and bare gaps tell a sheet of cytoplasm from collagen and from loose infiltrate.
    maps = [
        tile.haematoxylin / strength,
        grey,
        tile.density[1] - tile.density[0],
        (grey < 0.15).astype(np.float32),
    ]
    columns += [tile.blurred_at(image, sigma, points) for image in maps for sigma in (1, 2.5, 5, 10)]
    for image in (tile.smooth / strength, tile.blur(grey, 0.8)):
        dy, dx = np.gradient(np.pad(image, 1, mode="edge"), tile.microns_per_pixel)
        products = [product[1:-1, 1:-1] for product in (dx * dx, dy * dy, dx * dy)]
        for sigma in (2, 4, 10):
            xx, yy, xy = (tile.blurred_at(product, sigma, points) for product in products)
            energy = xx + yy + 1e-5
            columns += [np.log(energy), np.hypot(xx - yy, 2 * xy) / energy]  # Grain, and how aligned it is.
    return columns


def _neighbours(tile: Tile, points: np.ndarray, own: np.ndarray) -> list[np.ndarray]:
    tree = KDTree(points * tile.microns_per_pixel)
    pairs = tree.sparse_distance_matrix(tree, 30, output_type="ndarray")
    columns = list(np.log(tree.query(tree.data, k=[2, 4])[0].clip(1, 30)).T)
    for sigma in (6, 14):
        weight = np.exp(-0.5 * (pairs["v"] / sigma) ** 2)
        total = np.bincount(pairs["i"], weight, len(points))
        columns.append(np.log(total))
        columns += [
            np.bincount(pairs["i"], weight * values[pairs["j"]], len(points)) / total for values in own.T
        ]
    return columns

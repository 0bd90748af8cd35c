"""Measures nuclei's shape, stain and surroundings, in units that do not depend on the resolution."""

import numpy as np
from scipy.spatial import KDTree

from .defaults import DEFAULTS
from .detection import Tile
from .segmentation import segment

_MORPHOLOGY = DEFAULTS.morphology
#: The columns of `own_features`, with which `all_features` starts.
LOG_AREA, LOG_ELONGATION, DARKNESS = range(3)


def own_features(tile: Tile, points: np.ndarray) -> np.ndarray:
    """Nuclei × (log area in µm², log of length over width, darkness, its SD, contrast, red, green, blue)."""
    blobs = tile.blobs_at(points)
    core = tile.blurred_at(tile.haematoxylin, _MORPHOLOGY.centre_sigma, points)
    levels = core - _MORPHOLOGY.boundary * blobs.contrast
    owner = segment(
        tile.smooth, points, blobs.shapes, levels, _MORPHOLOGY.max_radius, _MORPHOLOGY.core_squared_radius
    )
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
    stain = tile.haematoxylin[row, column] / tile.intensity
    darkness = mean(stain)
    return np.column_stack(
        [
            np.log(size * tile.microns_per_pixel**2),
            np.log((middle + spread) / (middle - spread)) / 2,
            darkness,
            np.sqrt(mean((stain - darkness[nucleus]) ** 2)),
            blobs.contrast / tile.intensity,
            *(mean(channel[row, column]) for channel in tile.density),
        ]
    )


def all_features(tile: Tile, points: np.ndarray) -> np.ndarray:
    """Add the tissue around each nucleus, and what its neighbours are like."""
    own = own_features(tile, points)
    return np.column_stack([own, *_surroundings(tile, points), *_neighbours(tile, points, own[:, :5])])


def _surroundings(tile: Tile, points: np.ndarray) -> list[np.ndarray]:
    at = tile.pixels_of(points)
    grey = tile.density.mean(axis=0)
    responses = tile.responses[:, *at] / tile.intensity
    n_round = len(DEFAULTS.detection.round_sigmas)
    columns = [*responses[:n_round], *np.sort(responses[n_round:], axis=0)]
    # Eosin's hue and bare gaps tell a sheet of cytoplasm from collagen and from loose infiltrate.
    maps = [
        tile.haematoxylin / tile.intensity,
        grey,
        tile.density[1] - tile.density[0],
        (grey < DEFAULTS.stain.max_background).astype(np.float32),
    ]
    columns += [tile.blurred_at(image, sigma, points) for image in maps for sigma in _MORPHOLOGY.stain_sigmas]
    for image in (tile.smooth / tile.intensity, tile.blur(grey, DEFAULTS.detection.smoothing)):
        dy, dx = np.gradient(np.pad(image, 1, mode="edge"), tile.microns_per_pixel)
        products = [product[1:-1, 1:-1] for product in (dx * dx, dy * dy, dx * dy)]
        for sigma in _MORPHOLOGY.texture_sigmas:
            xx, yy, xy = (tile.blurred_at(product, sigma, points) for product in products)
            energy = xx + yy + 1e-5
            columns += [np.log(energy), np.hypot(xx - yy, 2 * xy) / energy]  # The second is the coherence.
    return columns


def _neighbours(tile: Tile, points: np.ndarray, own: np.ndarray) -> list[np.ndarray]:
    tree = KDTree(points * tile.microns_per_pixel)
    pairs = tree.sparse_distance_matrix(tree, _MORPHOLOGY.neighbour_radius, output_type="ndarray")
    columns = list(np.log(tree.query(tree.data, k=[2, 4])[0].clip(1, _MORPHOLOGY.neighbour_radius)).T)
    for sigma in _MORPHOLOGY.neighbour_sigmas:
        weight = np.exp(-0.5 * (pairs["v"] / sigma) ** 2)
        total = np.bincount(pairs["i"], weight, len(points))
        columns.append(np.log(total))
        columns += [
            np.bincount(pairs["i"], weight * values[pairs["j"]], len(points)) / total for values in own.T
        ]
    return columns

"""The distance to a region's border."""

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

from ..core.runtime import by_rows
from .layout import Layout


def signed_distance(layout: Layout, inside: np.ndarray) -> np.ndarray:
    """Each location's distance to the border in its own section, negative inside. NaN if there is none."""
    distances = np.full(len(inside), np.nan)
    ends = _crossings(layout.graph, inside)
    for section, rows in enumerate(layout.members):
        points = layout.coordinates[rows]
        border = _border(points, layout.coordinates[ends[:, layout.sections[ends[0]] == section]])
        if len(border):
            distances[rows] = nearest(border, points)[0]
    return np.where(inside, -distances, distances)


def nearest(targets: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's distance to the nearest target, and that target's index."""
    tree = KDTree(targets, balanced_tree=False)
    distances, indices = zip(*by_rows(lambda rows: tree.query(points[rows]), len(points)), strict=True)
    return np.concatenate(distances), np.concatenate(indices)


def _crossings(graph: sp.csr_array, inside: np.ndarray) -> np.ndarray:
    """2 × edges: the neighbours on either side. No edge leaves the tissue, so its own edge is no border."""
    source, target = graph.nonzero()
    crossing = inside[source] & ~inside[target]
    return np.stack([source[crossing], target[crossing]])


def _border(points: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The middles of the crossings. One that is nearer to a third location lies off the border."""
    middles = ends.mean(axis=0)
    if not len(middles):
        return middles
    # In ratios, so that rounded coordinates and the unit do not matter.
    clearance = nearest(points, middles)[0] / np.linalg.norm(ends[0] - middles, axis=1).clip(1e-300)
    return middles[clearance >= 0.999 * clearance.max().clip(max=1)]

"""The area, border and pieces of labelled regions."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay, QhullError

from .graph import Spacing

# In pitches. A triangle with a longer side spans a gap in the tissue.
_LONGEST_SIDE = {"square": 1.8, "hexagonal": 1.5, "irregular": 5.0}
# In squared pitches.
_SPOT_AREA = {"square": 1.0, "hexagonal": np.sqrt(3) / 2}
# Enough to take the staircase out of a border that runs between locations.
_SMOOTHING_ROUNDS = 5


def pieces(labels: np.ndarray, graph: sp.csr_array) -> np.ndarray:
    """Number the connected areas of one label."""
    source, target = graph.nonzero()
    same = labels[source] == labels[target]
    edges = np.ones(same.sum(), bool), (source[same], target[same])
    return connected_components(sp.csr_array(edges, shape=graph.shape), directed=False)[1]


def triangulate(points: np.ndarray, spacing: Spacing) -> np.ndarray:
    """Triangles × 3: the Delaunay triangles that lie on tissue. Points in one line have none."""
    try:
        triangles = Delaunay(points - points.mean(axis=0)).simplices
    except QhullError:
        return np.empty((0, 3), np.int32)
    sides = np.linalg.norm(points[triangles] - points[np.roll(triangles, 1, axis=1)], axis=2)
    return triangles[sides.max(axis=1) <= _LONGEST_SIDE[spacing.lattice] * spacing.pitch]


def location_areas(points: np.ndarray, spacing: Spacing, triangles: np.ndarray | None = None) -> np.ndarray:
    """The area that each location stands for: its cell of the lattice, or a third of its triangles."""
    if spacing.lattice != "irregular":
        return np.full(len(points), _SPOT_AREA[spacing.lattice] * spacing.pitch**2)
    triangles = triangulate(points, spacing) if triangles is None else triangles
    areas = np.abs(np.linalg.det(points[triangles[:, 1:]] - points[triangles[:, :1]])) / 2
    return np.bincount(triangles.ravel(), np.repeat(areas / 3, 3), len(points))


def border_lengths(
    points: np.ndarray, triangles: np.ndarray, labels: np.ndarray, n_labels: int
) -> np.ndarray:
    """The length of each label's border with the others. The tissue's edge, and -1, make no border."""
    corners = labels[triangles]
    mixed = (corners >= 0).all(axis=1) & (np.ptp(corners, axis=1) > 0)
    triangles = triangles[mixed]
    corners = corners[mixed]
    return np.array([_outline_length(points, triangles, corners == label) for label in range(n_labels)])


def _outline_length(points: np.ndarray, triangles: np.ndarray, inside: np.ndarray) -> float:
    """The outline crosses each triangle that is partly inside, from the middle of one side to another's."""
    crossed = inside != np.roll(inside, 1, axis=1)
    if not crossed.any():
        return 0.0
    sides = np.sort([triangles[crossed], np.roll(triangles, 1, axis=1)[crossed]], axis=0)
    sides, vertex = np.unique(sides, axis=1, return_inverse=True)
    start, end = vertex.reshape(-1, 2).T
    links = sp.csr_array((np.ones(len(start)), (start, end)), shape=(sides.shape[1],) * 2)
    links = links + links.T
    outline = points[sides].mean(axis=0)
    inner = links.sum(axis=1) == 2

    def smoothed(line: np.ndarray) -> np.ndarray:
        for _ in range(_SMOOTHING_ROUNDS):
            line = np.where(inner[:, None], line / 2 + links @ line / 4, line)
        return line

    # Smoothing also shrinks every bend. What a second pass takes away again is put back.
    once = smoothed(outline)
    outline = 2 * once - smoothed(once)
    return float(np.linalg.norm(outline[start] - outline[end], axis=1).sum())

"""Orders, samples and groups locations in ways that do not depend on the table's order of rows."""

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

from .geospatial import Layout


def canonical_order(fingerprint: np.ndarray, graph: sp.csr_array) -> np.ndarray:
    """Sort locations by their data, and ties by the data around them."""
    around = graph @ fingerprint
    return np.lexsort([graph @ around, around, fingerprint])


def sample_patches(layout: Layout, fingerprint: np.ndarray, size: int, patch: int) -> np.ndarray:
    """Ascending rows of at most about `size` locations, in patches spread over every section."""
    if len(fingerprint) <= size:
        return np.arange(len(fingerprint))
    chosen = []
    for rows in layout.members:
        points = layout.coordinates[rows]
        seeds = _spread(points, fingerprint[rows], max(1, len(rows) * size // (len(fingerprint) * patch)))
        tree = KDTree(points, balanced_tree=False, compact_nodes=False)
        chosen.append(rows[tree.query(points[seeds], min(patch, len(rows)))[1].ravel()])
    return np.unique(np.concatenate(chosen))


def group_nearby(layout: Layout, fingerprint: np.ndarray, size: float) -> np.ndarray:
    """Number compact groups of about `size` locations, within sections."""
    groups, used = np.empty(len(fingerprint), np.int64), 0
    for rows in layout.members:
        points = layout.coordinates[rows]
        seeds = _spread(points, fingerprint[rows], int(np.ceil(len(rows) / size)))
        groups[rows] = used + KDTree(points[seeds]).query(points)[1]
        used += len(seeds)
    return np.unique(groups, return_inverse=True)[1]


def _spread(points: np.ndarray, fingerprint: np.ndarray, n: int) -> np.ndarray:
    order = np.lexsort([*points.T, fingerprint])
    return order[np.random.default_rng(0).choice(len(order), n, replace=False)]


def summing(groups: np.ndarray, mean: bool = False) -> sp.csr_array:
    """The groups × locations matrix that sums, or averages, each group's rows."""
    weights = 1 / np.bincount(groups)[groups] if mean else np.ones(len(groups))
    return sp.csr_array((weights.astype(np.float32), (groups, np.arange(len(groups)))))


def merged_layout(layout: Layout, graph: sp.csr_array, groups: np.ndarray) -> Layout:
    """One location at the centre of each group, joined where any of their members are."""
    total, sections = summing(groups), np.empty(groups.max() + 1, np.int32)
    sections[groups] = layout.sections
    centres = total @ layout.coordinates / np.bincount(groups)[:, None]
    return Layout(centres, sections, layout.section_names, total @ graph @ total.T)

"""Orders, samples and groups locations in ways that do not depend on the table's order of rows."""

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

from ..core.runtime import by_rows, each, together
from .graph import sorted_rows
from .layout import Layout


def canonical_order(fingerprint: np.ndarray, graph: sp.csr_array) -> np.ndarray:
    """Sort locations by their data, and ties by the data around them."""
    around = graph @ fingerprint
    return _by_fingerprint(fingerprint, np.column_stack([graph @ around, around]))


def sample_patches(layout: Layout, fingerprint: np.ndarray, size: int, patch: int) -> np.ndarray:
    """Ascending rows of at most about `size` locations, in patches spread over every section."""
    if len(fingerprint) <= size:
        return np.arange(len(fingerprint))

    def sample(rows: np.ndarray) -> np.ndarray:
        points = layout.coordinates[rows]
        n_patches = max(1, len(rows) * size // (len(fingerprint) * patch))
        seeds, tree = together(
            lambda: _spread(points, fingerprint[rows], n_patches),
            lambda: KDTree(points, balanced_tree=False, compact_nodes=False),
        )
        return rows[tree.query(points[seeds], min(patch, len(rows)))[1].ravel()]

    return np.unique(np.concatenate(each(sample, layout.members)))


def group_nearby(layout: Layout, fingerprint: np.ndarray, size: float) -> np.ndarray:
    """Number compact groups of about `size` locations, within sections."""
    groups = np.empty(len(fingerprint), np.int64)
    used = 0
    for rows in layout.members:
        points = layout.coordinates[rows]
        seeds = _spread(points, fingerprint[rows], int(np.ceil(len(rows) / size)))
        groups[rows] = used + _nearest(KDTree(points[seeds]), points)
        used += len(seeds)
    return (np.cumsum(np.bincount(groups) > 0) - 1)[groups]


def _nearest(tree: KDTree, points: np.ndarray) -> np.ndarray:
    return np.concatenate(by_rows(lambda rows: tree.query(points[rows])[1], len(points)))


def _spread(points: np.ndarray, fingerprint: np.ndarray, n: int) -> np.ndarray:
    order = _by_fingerprint(fingerprint, points)
    return order[np.random.default_rng(0).choice(len(order), n, replace=False)]


def _by_fingerprint(fingerprint: np.ndarray, then: np.ndarray) -> np.ndarray:
    order = sorted_rows(then)
    return order[np.argsort(fingerprint[order], kind="stable")]


def indicator(groups: np.ndarray, n_groups: int | None = None) -> sp.csr_array:
    """Locations × groups, with a 1 in each location's group: `summing` transposed, in double precision."""
    n = len(groups)
    return sp.csr_array((np.ones(n), groups, np.arange(n + 1)), (n, n_groups or groups.max() + 1))


def summing(groups: np.ndarray, mean: bool = False) -> sp.csr_array:
    """The groups × locations matrix that sums, or averages, each group's rows."""
    weights = 1 / np.bincount(groups)[groups] if mean else np.ones(len(groups))
    return sp.csr_array((weights.astype(np.float32), (groups, np.arange(len(groups)))))


def within_groups(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row less its group's mean."""
    means = (summing(groups, mean=True) @ values)[groups]
    return np.subtract(values, means, out=means)


def crosstab(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The number of locations with each pair of codes."""
    return (summing(first) @ summing(second).T).toarray()


def thinned(values: np.ndarray, most: int) -> np.ndarray:
    """At most `most` rows, at equal steps."""
    return values[:: -(-len(values) // most)]


def merged_layout(layout: Layout, graph: sp.csr_array, groups: np.ndarray) -> Layout:
    """One location at the centre of each group, joined where any of their members are."""
    total = summing(groups)
    sections = np.empty(groups.max() + 1, np.int32)
    sections[groups] = layout.sections
    centres = total @ layout.coordinates / np.bincount(groups)[:, None]
    source = np.repeat(groups, np.diff(graph.indptr))
    target = groups[graph.indices]
    across = source != target
    joined = sp.coo_array((graph.data[across], (source[across], target[across])), (len(centres),) * 2)
    return Layout(centres, sections, layout.section_names, joined.tocsr())

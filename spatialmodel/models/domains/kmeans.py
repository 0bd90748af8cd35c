"""A rough k-means, for starts and landmarks. scikit-learn's takes longer to call than this takes to run."""

import numpy as np

from ...core.compiled import compiled
from ...core.runtime import by_rows


def k_means(points: np.ndarray, k: int, rng: np.random.Generator, rounds: int = 6) -> np.ndarray:
    """Partition the rows into `k` groups, none empty, from k-means++ seeds."""
    points = np.ascontiguousarray(points, np.float32)
    seeds = [rng.integers(len(points))]
    nearest = np.full(len(points), np.inf)
    norms = np.einsum("ij,ij->i", points, points)
    for _ in range(k - 1):
        distance = norms + norms[seeds[-1]] - 2 * points @ points[seeds[-1]]
        nearest = np.minimum(nearest, np.maximum(distance, 1e-30))
        nearest[seeds] = 0
        cumulative = np.cumsum(nearest)
        seeds.append(np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right"))
    centres = points[seeds]
    labels = np.empty(len(points), np.intp)
    for _ in range(rounds):
        sums = np.zeros(centres.shape)
        _regroup(points, points @ centres.T, (centres**2).sum(axis=1) / 2, np.array(seeds), labels, sums)
        centres = (sums / np.bincount(labels)[:, None]).astype(np.float32)
    return labels


def nearest_centre(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The row of `centres` that is closest to each point."""
    centres = centres.astype(points.dtype)
    halved_norms = (centres**2).sum(axis=1) / 2
    pieces = by_rows(
        lambda rows: (points[rows] @ centres.T - halved_norms).argmax(axis=1), len(points), 8_192
    )
    return np.concatenate(pieces)


@compiled(fastmath=True)
def _regroup(
    points: np.ndarray,
    products: np.ndarray,
    halved_norms: np.ndarray,
    seeds: np.ndarray,
    labels: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Give each point but the seeds its nearest centre's label, and add it to that group's sum."""
    for i in range(len(points)):
        best = products[i, 0] - halved_norms[0]
        label = 0
        for k in range(1, len(seeds)):
            closeness = products[i, k] - halved_norms[k]
            label = k if closeness > best else label
            best = max(best, closeness)
        labels[i] = label
    for k in range(len(seeds)):
        labels[seeds[k]] = k
    for i in range(len(points)):
        own = sums[labels[i]]
        point = points[i]
        for c in range(len(own)):
            own[c] += point[c]

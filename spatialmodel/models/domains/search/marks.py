"""Starts a fit from the user's labels: `init` for all of them, or `known` for some."""

from collections.abc import Sequence

import numpy as np

from ....inference.relabel import best_match, overlap
from ....spatial.patches import summing
from ..defaults import SearchDefaults
from ..kmeans import k_means, nearest_centre
from ..zones import call_labels


def complete(
    marks: np.ndarray, points: np.ndarray, k: int, defaults: SearchDefaults, rng: np.random.Generator
) -> np.ndarray:
    """Label the unmarked sites by the nearest class. Further domains start where no class is near."""
    marked = marks >= 0
    present = np.unique(marks[marked])
    centres = np.empty((k, points.shape[1]), points.dtype)
    centres[present] = summing(np.searchsorted(present, marks[marked]), mean=True) @ points[marked]
    n_groups = min(defaults.groups_per_domain * k, len(points))
    spare = summing(k_means(points, n_groups, rng), mean=True) @ points
    for label in np.setdiff1d(np.arange(k), present):
        distance = ((spare[:, None] - centres[present]) ** 2).sum(axis=2).min(axis=1)
        centres[label] = spare[distance.argmax()]
        present = np.r_[present, label]
    labels = np.where(marked, marks, nearest_centre(points, centres))
    # A domain that is still empty takes an unmarked site.
    return call_labels(np.eye(k, dtype=np.float32)[labels] - marked[:, None], keep_all=True)


def named_by_marks(partitions: Sequence[np.ndarray], marks: np.ndarray, k: int) -> np.ndarray:
    """The partition that best recovers the marks, under their labels, and with the marks in their places."""
    marked = marks >= 0

    def named(labels: np.ndarray) -> tuple[float, np.ndarray]:
        table = overlap(marks[marked].astype(np.uint8), labels[marked].astype(np.uint8), k)
        recall = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
        match = best_match(recall)
        return recall[np.arange(k), match].sum(), np.argsort(match)[labels]

    return np.where(marked, marks, max(map(named, partitions), key=lambda scored: scored[0])[1])

"""Undoes label switching by matching partitions, never by sorting a parameter."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..core.compiled import compiled


@compiled
def overlap(first: np.ndarray, second: np.ndarray, n_labels: int) -> np.ndarray:
    """Count the locations with each pair of labels."""
    table = np.zeros((n_labels, n_labels), np.int64)
    for i in range(len(first)):
        table[first[i], second[i]] += 1
    return table


@compiled
def add_votes(votes: np.ndarray, labels: np.ndarray, renamed: np.ndarray) -> None:
    """Add one to each location's column for its renamed label."""
    for i in range(len(labels)):
        votes[i, renamed[labels[i]]] += 1


def best_match(table: np.ndarray) -> np.ndarray:
    """For each row's label, the column's label that stands for it in the matching that overlaps most."""
    return linear_sum_assignment(table, maximize=True)[1]


def adjusted_rand(partitions: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Partitions × partitions: the adjusted Rand index of each pair. Labels are below 256."""
    labels = np.asarray(partitions, np.uint8)
    k = int(labels.max()) + 1
    # The ordered pairs of locations that both partitions put together.
    both = np.zeros((len(labels), len(labels)))
    for i, j in combinations_with_replacement(range(len(labels)), 2):
        table = overlap(labels[i], labels[j], k).ravel()
        both[i, j] = both[j, i] = table @ table - labels.shape[1]
    own = both.diagonal()
    chance = np.outer(own, own) / max(labels.shape[1] * (labels.shape[1] - 1), 1)
    room = np.add.outer(own, own) / 2 - chance
    return np.divide(both - chance, room, out=np.ones_like(both), where=room > 0)


def mean_agreement(partitions: Sequence[np.ndarray] | np.ndarray) -> float:
    """The mean adjusted Rand index between different partitions, or 1 for a single one."""
    pairs = adjusted_rand(partitions)[np.triu_indices(len(partitions), 1)]
    return float(pairs.mean()) if len(pairs) else 1.0

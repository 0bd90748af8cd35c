"""Undoes label switching by matching partitions, never by sorting a parameter."""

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


def adjusted_rand(first: np.ndarray, second: np.ndarray) -> float:
    """The adjusted Rand index of two partitions with labels below 256."""
    table = overlap(first.astype(np.uint8), second.astype(np.uint8), int(max(first.max(), second.max())) + 1)
    both, rows, columns, every = (
        np.sum(sizes * (sizes - 1.0)) for sizes in (table, table.sum(axis=1), table.sum(axis=0), len(first))
    )
    chance = rows * columns / max(every, 1)
    most = (rows + columns) / 2
    return 1.0 if most <= chance else float((both - chance) / (most - chance))

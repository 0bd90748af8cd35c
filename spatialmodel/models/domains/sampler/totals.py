"""Compiled sums over the locations of each label."""

import numpy as np
import scipy.sparse as sp

from ....core.compiled import compiled

_u64 = np.uint64
Edges = tuple[np.ndarray, np.ndarray, np.ndarray]


def as_edges(graph: sp.csr_array, weights: np.ndarray) -> Edges:
    """A graph in the one set of types for which the loops are compiled."""
    return graph.indptr.astype(np.uint32), graph.indices.astype(np.uint32), np.asarray(weights, np.float32)


@compiled
def sum_by_label(labels: np.ndarray, features: np.ndarray, n_labels: int) -> np.ndarray:
    """Sum features × locations into labels × features."""
    sums = np.zeros((n_labels, len(features)))
    for i in range(len(labels)):
        for f in range(len(features)):
            sums[labels[i], f] += features[f, i]
    return sums


@compiled
def count_contacts(
    labels: np.ndarray, indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, n_labels: int
) -> np.ndarray:
    """The weight of the edges between each pair of labels. The diagonal counts an edge from both ends."""
    contacts = np.zeros((n_labels, n_labels))
    for i in range(len(labels)):
        own = labels[i]
        same = 0.0
        for edge in range(indptr[i], indptr[i + 1]):
            if labels[indices[edge]] == own:
                same += weights[edge]
            else:
                contacts[own, labels[indices[edge]]] += weights[edge]
        contacts[own, own] += same
    return contacts


@compiled
def tallied_contacts(labels: np.ndarray, tallies: np.ndarray, n_labels: int) -> np.ndarray:
    """`count_contacts` from the sweep's tallies."""
    # Alternate labels have a byte each in two words, which can sum 17 tallies before they are emptied.
    contacts = np.zeros((n_labels, 16))
    mask = _u64(0x0F0F0F0F0F0F0F0F)
    words = np.zeros((n_labels, 2), np.uint64)
    held = np.zeros(n_labels, np.uint8)
    for i in range(len(labels)):
        own = labels[i]
        words[own, 0] += tallies[i] & mask
        words[own, 1] += (tallies[i] >> _u64(4)) & mask
        held[own] += 1
        if held[own] == 17:
            _empty(words[own], contacts[own])
            held[own] = 0
    for own in range(n_labels):
        _empty(words[own], contacts[own])
    return contacts[:, :n_labels].copy()


@compiled(inline="always")
def _empty(words: np.ndarray, sums: np.ndarray) -> None:
    for k in range(16):
        sums[k] += np.int32((words[k % 2] >> _u64(8 * (k // 2))) & _u64(255))
    words[0] = words[1] = 0

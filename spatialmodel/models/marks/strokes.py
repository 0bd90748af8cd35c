"""Neighbouring marks of one class are a stroke, which says less than as many separate marks."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components


def find_strokes(rows: np.ndarray, codes: np.ndarray, graph: sp.csr_array) -> np.ndarray:
    """Number the connected sets of marks that have one class."""
    if not len(rows):
        return rows
    edges = sp.coo_array(graph[rows][:, rows])
    edges.data = codes[edges.row] == codes[edges.col]
    edges.eliminate_zeros()
    return connected_components(edges, directed=False)[1]


def thin(strokes: np.ndarray, codes: np.ndarray, most: int) -> np.ndarray:
    """The positions of at most `most` marks: one of each class, one of each stroke, and then equal shares.

    The marks must come in a random order.
    """
    progress = np.where(_turns(codes) == 0, -1, _turns(strokes) / np.bincount(strokes)[strokes])
    return np.sort(np.argsort(progress, kind="stable")[:most])


def _turns(groups: np.ndarray) -> np.ndarray:
    """How many earlier entries have the same group."""
    order = np.argsort(groups, kind="stable")
    turns = np.empty(len(groups), np.intp)
    turns[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return turns

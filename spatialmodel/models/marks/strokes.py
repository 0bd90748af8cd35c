"""Neighbouring marks of one class are a stroke, which says less than as many separate marks."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components


def find_strokes(rows: np.ndarray, codes: np.ndarray, graph: sp.csr_array) -> np.ndarray:
    """Number the connected sets of marks that have one class."""
    edges = sp.coo_array(graph[rows][:, rows])
    edges.data = codes[edges.row] == codes[edges.col]
    edges.eliminate_zeros()
    return connected_components(edges, directed=False)[1]


def thin(strokes: np.ndarray, codes: np.ndarray, most: int) -> np.ndarray:
    """The positions of at most `most` marks. Classes take turns, and so do the strokes of a class."""
    shuffled = np.random.default_rng(0).permutation(len(strokes))
    by_stroke = shuffled[np.argsort(_turns(strokes[shuffled]), kind="stable")]
    return np.sort(by_stroke[np.argsort(_turns(codes[by_stroke]), kind="stable")[:most]])


def _turns(groups: np.ndarray) -> np.ndarray:
    """How many earlier entries have the same group."""
    order = np.argsort(groups, kind="stable")
    turns = np.empty(len(groups), np.intp)
    turns[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return turns

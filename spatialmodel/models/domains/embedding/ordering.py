"""The order of locations that lets the sweep use vector instructions.

Locations of one colour share no edge, so a block of them can be drawn at once without changing the sampler.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ....core.compiled import compiled
from ..sampler.sweep import BLOCK


def sweep_order(graph: sp.csr_array, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Refine `order` so that neighbours are close in memory, and cut it into blocks with no inner edge."""
    graph = reorder(graph, order)
    local = reverse_cuthill_mckee(graph, symmetric_mode=True)
    graph = reorder(graph, local)
    colours = _colour_graph(graph.indptr, graph.indices)
    ends = np.cumsum(np.bincount(colours))
    starts = [np.arange(start, end, BLOCK) for start, end in zip([0, *ends[:-1]], ends, strict=True)]
    return order[local][np.argsort(colours, kind="stable")], np.concatenate([*starts, ends[-1:]])


def reorder(graph: sp.csr_array, order: np.ndarray) -> sp.csr_array:
    """The graph among some locations, in their order."""
    result = graph[order]
    if len(order) < graph.shape[0]:
        result = result[:, order]
    else:  # Renumbering is several times quicker than choosing columns.
        position = np.empty(len(order), result.indices.dtype)
        position[order] = np.arange(len(order))
        result = sp.csr_array((result.data, position[result.indices], result.indptr), graph.shape)
    result.sort_indices()
    return result


@compiled
def _colour_graph(indptr: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Give each location the lowest colour that no earlier neighbour has."""
    n = len(indptr) - 1
    colours = np.zeros(n, np.int32)
    seen_by = np.full(n + 1, -1, np.int32)
    for i in range(n):
        for edge in range(indptr[i], indptr[i + 1]):
            if indices[edge] < i:
                seen_by[colours[indices[edge]]] = i
        while seen_by[colours[i]] == i:
            colours[i] += 1
    return colours

"""An order of the rows in which averaging over neighbours is several times quicker."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee


def neighbours_together(graph: sp.csr_array) -> tuple[np.ndarray, sp.csr_array]:
    """Return an order that keeps neighbours close in memory, and the graph in that order."""
    order = reverse_cuthill_mckee(graph, symmetric_mode=True)
    return order, graph[order][:, order].sorted_indices()

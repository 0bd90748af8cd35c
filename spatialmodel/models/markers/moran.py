"""Moran's I of each gene's log-normalised counts, from its non-zero entries."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ...core.compiled import kernel


def morans_i(counts: sp.csc_array, sizes: np.ndarray, graph: sp.csr_array) -> np.ndarray:
    """Moran's I of log(1 + count / size factor) on a symmetric 0/1 graph. NaN where it is undefined."""
    values = np.log1p(counts.data / sizes[counts.indices])
    neighbours = graph.indptr.astype(np.int32, copy=False), graph.indices
    total, squares, by_degree, products = _sums((counts.indptr, counts.indices, values), neighbours).T
    n, mean = len(sizes), total / len(sizes)
    covariance = (products - 2 * mean * by_degree) / max(graph.nnz, 1) + mean**2
    variance = squares / n - mean**2
    defined = (variance > 1e-10 * mean**2) & (graph.nnz > 0)
    return np.divide(covariance, variance, out=np.full(len(mean), np.nan), where=defined)


@kernel
def _sums(matrix: Any, graph: Any) -> np.ndarray:
    """Σx, Σx², Σ degree·x and xᵀWx of each column."""
    (indptr, indices, values), (first, neighbours) = matrix, graph
    sums, dense = np.zeros((len(indptr) - 1, 4)), np.zeros(len(first) - 1)
    for gene in range(len(sums)):
        for k in range(indptr[gene], indptr[gene + 1]):
            i, value, earlier = indices[k], values[k], 0.0
            for edge in range(first[i], first[i + 1]):
                earlier += dense[neighbours[edge]]
            dense[i] = value
            sums[gene, 0] += value
            sums[gene, 1] += value * value
            sums[gene, 2] += value * (first[i + 1] - first[i])
            sums[gene, 3] += 2 * value * earlier
        for k in range(indptr[gene], indptr[gene + 1]):
            dense[indices[k]] = 0
    return sums

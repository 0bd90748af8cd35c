"""Moran's I of each gene's log-normalised counts, from its non-zero entries."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..core.compiled import kernel


class Edges(NamedTuple):
    """A symmetric 0/1 graph with each edge listed once, at its later end. Unsigned indices are quicker."""

    starts: np.ndarray
    earlier: np.ndarray
    degree: np.ndarray

    @classmethod
    def of(cls, graph: sp.csr_array) -> "Edges":
        lower = sp.tril(graph, format="csr")
        parts = lower.indptr, lower.indices, np.diff(graph.indptr)
        return cls(*(part.astype(np.uint32) for part in parts))


def morans_i(counts: sp.csc_array, sizes: np.ndarray, edges: Edges) -> np.ndarray:
    """Moran's I of log(1 + count / size factor). NaN where it is undefined."""
    values = counts.data / sizes[counts.indices]
    matrix = counts.indptr, counts.indices, np.log1p(values, out=values)
    total, squares, by_degree, products = _sums(matrix, tuple(edges)).T
    n, mean, n_edges = len(sizes), total / len(sizes), len(edges.earlier)
    covariance = (products - mean * by_degree) / max(n_edges, 1) + mean**2
    variance = squares / n - mean**2
    defined = (variance > 1e-10 * mean**2) & (n_edges > 0)
    return np.divide(covariance, variance, out=np.full(len(mean), np.nan), where=defined)


@kernel
def _sums(matrix: Any, edges: Any) -> np.ndarray:
    """Σx, Σx², Σ degree·x and the sum of products along the edges, of each column."""
    (indptr, indices, values), (starts, earlier, degree) = matrix, edges
    sums, dense = np.zeros((len(indptr) - 1, 4)), np.zeros(len(degree))
    for gene in range(len(sums)):
        total = squares = by_degree = products = 0.0
        for k in range(indptr[gene], indptr[gene + 1]):
            i, value, around = indices[k], values[k], 0.0
            for edge in range(starts[i], starts[i + 1]):
                around += dense[earlier[edge]]
            dense[i] = value
            total += value
            squares += value * value
            by_degree += value * degree[i]
            products += value * around
        sums[gene, 0], sums[gene, 1], sums[gene, 2], sums[gene, 3] = total, squares, by_degree, products
        for k in range(indptr[gene], indptr[gene + 1]):
            dense[indices[k]] = 0
    return sums

"""Moran's I: how much neighbours resemble each other, for dense columns and for sparse genes."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..core.compiled import compiled
from ..core.runtime import each

#: Dense columns are centred a few at a time, so that no copy holds more numbers than this.
_DENSE_ENTRIES = 2**21
#: The share of neighbours that are neighbours of each other is counted on about this many locations.
_TRIANGLE_SAMPLE = 20_000


class Moran(NamedTuple):
    """The two parts of each column's Moran's I. Summing either part over columns pools them."""

    #: The mean product of centred values along the graph's edges, and the mean square.
    covariance: np.ndarray
    variance: np.ndarray

    @property
    def statistic(self) -> np.ndarray:
        """Moran's I. NaN for a constant column, or a graph without edges."""
        undefined = np.full(len(self.variance), np.nan)
        return np.divide(self.covariance, self.variance, out=undefined, where=self.variance > 0)


def moran(values: np.ndarray | sp.sparray, graph: sp.csr_array, sections: np.ndarray | None = None) -> Moran:
    """Compute Moran's I of each column. A sparse column costs about as much as its non-zero entries.

    Parameters
    ----------
    values
        Locations × columns, dense or sparse. CSC is the quickest.
    graph
        Symmetric weights without a diagonal.
    sections
        Each location's section, as a code. Values are then centred within each, and no edge may join two.
    """
    n = values.shape[0]
    sections = np.zeros(n, np.int32) if sections is None else np.asarray(sections, np.int32)
    if sp.issparse(values):
        products, squares, raw_squares = _sparse_sums(sp.csc_array(values), graph, sections)
    else:
        products, squares, raw_squares = _dense_sums(np.asarray(values).reshape(n, -1), graph, sections)
    # What rounding leaves of a constant column is no variance.
    variance = np.where(squares > 1e-10 * raw_squares, squares / n, 0)
    weight = graph.data.sum(dtype=float)
    return Moran(products / (weight or np.nan), variance)


def moran_pvalues(values: np.ndarray, graph: sp.csr_array) -> np.ndarray:
    """For each dense column, the chance of so high a Moran's I if its values were dealt out at random.

    `graph` has weights of 1. The tail matches the null's third moment as well: for a column that is mostly
    zeros, a normal tail would call two peaks significant whenever they happened to touch.
    """
    from scipy.stats import pearson3, skew

    n = len(values)
    n_edges = graph.nnz / 2
    statistic = moran(values, graph).statistic
    defined = np.isfinite(statistic)
    pvalues = np.ones(len(statistic))
    if not defined.any():
        return pvalues
    z = (statistic[defined] + 1 / (n - 1)) * np.sqrt(n_edges)
    rows = graph[:: 1 + n // _TRIANGLE_SAMPLE]
    six_triangles = (rows @ graph).multiply(rows).sum(dtype=float) * n / rows.shape[0]
    third_moments = np.array([skew(column) for column in values.reshape(n, -1).T[defined]])
    pvalues[defined] = pearson3.sf(z, (n_edges * third_moments**2 + six_triangles) / n_edges**1.5)
    return pvalues


def _dense_sums(values: np.ndarray, graph: sp.csr_array, sections: np.ndarray) -> np.ndarray:
    """By column: the products along the edges and the squares of centred values, and the raw squares."""
    n, n_columns = values.shape
    sizes = np.bincount(sections)
    averaging = sp.csr_array((1 / sizes[sections], (sections, np.arange(n))), shape=(len(sizes), n))
    step = max(1, _DENSE_ENTRIES // n)

    def sums(first: int) -> np.ndarray:
        part = values[:, first : first + step].astype(float)
        centred = part - (averaging @ part)[sections]
        pairs = (centred, graph @ centred), (centred, centred), (part, part)
        return np.array([np.einsum("ij,ij->j", *pair) for pair in pairs])

    return np.hstack([np.empty((3, 0)), *each(sums, range(0, n_columns, step))])


def _sparse_sums(values: sp.csc_array, graph: sp.csr_array, sections: np.ndarray) -> np.ndarray:
    """As `_dense_sums`. The means are taken out of the sums afterwards, so that zeros cost nothing."""
    if not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()
    if not graph.has_sorted_indices:
        graph = graph.sorted_indices()
    degree = graph @ np.ones(len(sections), graph.dtype)
    sizes = np.bincount(sections)
    totals = np.zeros((2, values.shape[1], len(sizes)))
    products, raw_squares = _sum_entries(
        (values.indptr.astype(np.int64), _unsigned(values.indices), values.data.astype(float, copy=False)),
        (_unsigned(graph.indptr), _unsigned(graph.indices), graph.data.astype(np.float32, copy=False)),
        degree.astype(float),
        sections,
        totals,
    )
    total, by_degree = totals
    means = total / np.maximum(sizes, 1)
    products += np.sum(means * (means * np.bincount(sections, degree) - 2 * by_degree), axis=1)
    return np.array([products, raw_squares - np.sum(means * total, axis=1), raw_squares])


def _unsigned(indices: np.ndarray) -> np.ndarray:
    """Compiled code indexes faster with these, since it need not look for negative ones."""
    return indices.astype(np.int32, copy=False).view(np.uint32)


@compiled
def _sum_entries(
    columns: tuple[np.ndarray, np.ndarray, np.ndarray],
    graph: tuple[np.ndarray, np.ndarray, np.ndarray],
    degree: np.ndarray,
    sections: np.ndarray,
    totals: np.ndarray,
) -> np.ndarray:
    """Return each column's xᵀWx and Σx², and add Σx and Σ degree·x to `totals`, by section."""
    starts, rows, values = columns
    edge_starts, neighbours, weights = graph
    sums = np.zeros((2, len(starts) - 1))
    dense = np.zeros(len(degree))
    for column in range(len(starts) - 1):
        products = squares = 0.0
        for entry in range(starts[column], starts[column + 1]):
            i = rows[entry]
            value = values[entry]
            around = 0.0
            # Each edge is counted once, from its later end.
            for edge in range(edge_starts[i], edge_starts[i + 1]):
                if neighbours[edge] > i:
                    break
                around += weights[edge] * dense[neighbours[edge]]
            dense[i] = value
            products += 2 * value * around
            squares += value * value
            totals[0, column, sections[i]] += value
            totals[1, column, sections[i]] += value * degree[i]
        sums[0, column] = products
        sums[1, column] = squares
        for entry in range(starts[column], starts[column + 1]):
            dense[rows[entry]] = 0
    return sums

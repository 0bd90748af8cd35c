"""Which genes and maps follow a class of nuclei across a slide, beyond library size and chance."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree
from scipy.stats import norm, rankdata

from .defaults import DEFAULTS

_ASSOCIATION = DEFAULTS.association


def rank_residuals(values: np.ndarray, covariates: np.ndarray, sections: np.ndarray) -> np.ndarray:
    """Each column's ranks within sections, less a polynomial in each covariate's, at unit variance."""
    residuals = np.zeros(values.shape, np.float32)
    for section in np.unique(sections):
        rows = np.flatnonzero(sections == section)
        ranks = rankdata(values[rows], axis=0) / len(rows)
        trend = np.hstack(
            [
                np.vander(column, _ASSOCIATION.degree + 1)
                for column in rankdata(covariates[rows], axis=0).T / len(rows)
            ]
        )
        residuals[rows] = ranks - trend @ (np.linalg.pinv(trend, 1e-9) @ ranks)
    deviation = residuals.std(axis=0)
    return residuals / np.where(deviation > 1e-4, deviation, np.inf)


def correlations(
    first: np.ndarray, second: np.ndarray, points: np.ndarray, sections: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The correlation of each column of `first` with each of `second`, and its one-sided p-value.

    Two smooth maps are often correlated by chance. So the variance adds, for each ring of neighbours, the
    product of the two autocorrelations (Clifford, Richardson and Hémon 1989).
    """
    n = len(first)
    variance = np.maximum((first**2).T @ second**2 / n, 1)
    added = np.zeros_like(variance)
    for ring in _rings(points, sections):
        if ring.nnz:
            own, other = (((ring @ side) * side).sum(axis=0) for side in (first, second))
            added += np.outer(own, other) / ring.nnz / n
    correlation = first.T @ second / n
    return correlation, norm.sf(correlation / np.sqrt((variance + added.clip(0)) / n))


def _rings(points: np.ndarray, sections: np.ndarray) -> list[sp.csr_array]:
    """For each ring, the matrix that sums a location's neighbours in it."""
    n = len(points)
    # The column past the end stands for a neighbour that a small section lacks.
    neighbours = np.empty((n, _ASSOCIATION.rings[-1]), np.int32)
    for section in np.unique(sections):
        rows = np.flatnonzero(sections == section)
        neighbours[rows] = np.append(rows, n)[
            KDTree(points[rows]).query(points[rows], _ASSOCIATION.rings[-1] + 1)[1][:, 1:]
        ]
    rings = []
    for inner, outer in pairwise(_ASSOCIATION.rings):
        columns = neighbours[:, inner:outer].ravel()
        starts = np.arange(n + 1) * (outer - inner)
        rings.append(sp.csr_array((np.ones(len(columns), np.float32), columns, starts), (n, n + 1))[:, :n])
    return rings

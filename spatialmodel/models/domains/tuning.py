"""Estimates the image's weight and the strength of the label prior."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from ...profiles.patches import summing
from .field import Field, State


class ImageNoise(NamedTuple):
    #: The variance of a domain's class totals, over the multinomial's.
    overdispersion: float
    #: From 0 to 1: whether neighbours resemble each other, as they must if the image knows the domains.
    relevance: float


def image_noise(counts: np.ndarray, labels: np.ndarray, graph: sp.csr_array) -> ImageNoise:
    """Judge class counts by their Pearson residuals, within `labels` and overall."""
    labels = np.unique(labels, return_inverse=True)[1]
    within = _residuals(counts, labels)
    occupied = np.count_nonzero(counts.any(axis=1))
    classes = np.count_nonzero(summing(labels) @ counts, axis=1)
    freedom = np.maximum(np.bincount(labels, counts.any(axis=1)) - 1, 0) @ np.maximum(classes - 1, 0)
    # Neighbours with alike residuals repeat each other's evidence, so their products count too.
    chi_squared = (within**2).sum() + max((within * (graph @ within)).sum(), 0)
    # Shares that were never counts can vary less than counts do. They are worth no more for that.
    overdispersion = max(chi_squared / max(freedom, 1), 1)
    overall = _residuals(counts, np.zeros_like(labels))
    spread = np.sqrt(2 * graph.nnz * ((overall.T @ overall / len(counts)) ** 2).sum())
    z = (overall * (graph @ overall)).sum() / spread if spread > 0 and occupied > 1 else 0
    return ImageNoise(float(overdispersion), float(1 - (3 / max(z, 3)) ** 2))


def _residuals(counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    totals = summing(labels) @ counts
    expected = (totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-12))[labels]
    expected *= counts.sum(axis=1, keepdims=True)
    return (counts - expected) / np.sqrt(np.maximum(expected, 1e-12))


def fit_strength(field: Field, state: State, bounds: tuple[float, float]) -> float:
    """The strength under which the labels best predict each other: Besag's pseudo-likelihood."""
    indptr, indices, weights = field.edges
    rows = np.arange(len(field))[:: -(-len(field) // 20_000)]
    graph = sp.csr_array((weights, indices.view(np.int32), indptr.view(np.int32)), (len(field),) * 2)[rows]
    pairwise, unary = field.terms(state.n_domains)
    reward, base = graph @ pairwise[state.labels], unary.T[rows] if unary.size else 0

    def loss(strength: float) -> float:
        scores = base + strength * reward
        return (logsumexp(scores, axis=1) - scores[np.arange(len(rows)), state.labels[rows]]).sum()

    return float(minimize_scalar(loss, bounds=bounds, options={"xatol": 0.01}).x)

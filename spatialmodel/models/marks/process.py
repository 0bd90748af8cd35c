"""Gaussian-process regression of the marks' classes on a weighted sum of kernels, one for each source."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from ...core.runtime import by_rows
from .sources import POSITION, Points, Source

#: Kernels are evaluated at this many locations at once, which stay in the processor's cache.
_BLOCK = 256
#: The logarithm of a weight stays this near to the prior's, which keeps the covariance well conditioned.
_WIDEST = 4


@dataclass(frozen=True)
class Covariance:
    """Σ weight · exp(−distance) over the sources, and more within a section. Position counts only there."""

    weights: Mapping[Source, float]
    within_section: float

    def __call__(self, first: Points, second: Points) -> np.ndarray:
        """Between two sets of points, from the sources that the first has."""
        total = np.zeros((len(first.sections), len(second.sections)), np.float32)
        for source in first.values:
            correlation = self.of_source(source, first, second)
            total += np.multiply(correlation, np.float32(self.weights[source]), out=correlation)
        return total

    def among(self, points: Points) -> np.ndarray:
        """In double precision, without which the distance between near points is too rough to invert."""
        exact = Points({source: own.astype(float) for source, own in points.values.items()}, points.sections)
        return np.sum([self.weights[own] * self.of_source(own, exact, exact) for own in exact.values], axis=0)

    def times(self, first: Points, second: Points, right: np.ndarray) -> np.ndarray:
        """`self(first, second) @ right`, for any number of first points."""
        right = right.astype(np.float32)
        blocks = by_rows(lambda rows: self(first.take(rows), second) @ right, len(first.sections), _BLOCK)
        return np.concatenate([right[:0], *blocks])

    def of_source(self, source: Source, first: Points, second: Points) -> np.ndarray:
        distance = distances(first.values[source], second.values[source])
        correlation = np.exp(np.negative(distance, out=distance), out=distance)
        if (first.sections != second.sections[0]).any() or (second.sections != second.sections[0]).any():
            across = 0 if source.measurement == POSITION else 1 / (1 + self.within_section)
            correlation *= np.where(
                first.sections[:, None] == second.sections, np.float32(1), np.float32(across)
            )
        return correlation


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squared = first @ (-2 * second.T)
    squared += np.einsum("ij,ij->i", first, first)[:, None]
    squared += np.einsum("ij,ij->i", second, second)
    return np.sqrt(np.abs(squared, out=squared), out=squared)


def inverse(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """The inverse of a positive definite matrix, and the logarithm of its determinant."""
    root = np.linalg.cholesky(matrix)
    lower = lapack.dpotri(root, lower=True)[0]
    return lower + np.tril(lower, -1).T, 2 * float(np.log(root.diagonal()).sum())


def weigh(parts: np.ndarray, targets: np.ndarray, spread: float) -> np.ndarray:
    """The most probable factors of some covariances (parts × marks × marks), under log-normal priors.

    A constant of variance 1 is added to their sum, and the overall scale is maximised out.
    """
    n_marks, n_classes = targets.shape
    flat = parts.reshape(len(parts), -1)

    def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
        factors = np.exp(logs)
        precision, log_determinant = inverse((factors @ flat).reshape(n_marks, n_marks) + 1)
        solved = precision @ targets
        misfit = np.vdot(solved, targets)
        slopes = factors * (flat @ (precision - n_marks / misfit * solved @ solved.T).ravel())
        value = (n_classes - 1) * (n_marks * np.log(misfit) + log_determinant) + logs @ logs / spread**2
        return value / 2, (n_classes - 1) * slopes / 2 + logs / spread**2

    bounds = [(-_WIDEST, _WIDEST)] * len(parts)
    options = {"maxiter": 15, "ftol": 1e-4}
    start = np.zeros(len(parts))
    return np.exp(minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)


def left_out(precision: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """What the process predicts at each mark when its whole group is left out."""
    solved = precision @ targets
    residuals = solved / precision.diagonal()[:, None]
    for group in np.flatnonzero(np.bincount(groups) > 1):
        rows = np.flatnonzero(groups == group)
        residuals[rows] = np.linalg.solve(precision[np.ix_(rows, rows)], solved[rows])
    return targets - residuals

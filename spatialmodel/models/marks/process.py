"""Gaussian-process regression of the marks' classes on a weighted sum of kernels, one for each source."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from .defaults import MarkDefaults
from .sources import POSITION, Points, Source


@dataclass(frozen=True)
class Covariance:
    """Σ weight · exp(−distance) over the sources, and more within a section. Position counts only there."""

    weights: Mapping[Source, float]
    within_section: float

    def __call__(self, first: Points, second: Points) -> np.ndarray:
        """Between two sets of points, from the sources that the first has."""
        total = np.zeros((len(first.sections), len(second.sections)), np.float32)
        for source in first.values:
            total += np.float32(self.weights[source]) * self.of_source(source, first, second)
        return total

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


def weigh(parts: np.ndarray, targets: np.ndarray, medians: np.ndarray, defaults: MarkDefaults) -> np.ndarray:
    """The most probable weights of some covariances (parts × marks × marks), under log-normal priors.

    A constant of variance 1 is added to their sum, and the overall scale is maximised out.
    """
    n_marks, n_classes = targets.shape
    flat = parts.reshape(len(parts), -1)
    centre = np.log(medians)

    def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
        weights = np.exp(logs)
        precision, log_determinant = inverse((weights @ flat).reshape(n_marks, n_marks) + 1)
        solved = precision @ targets
        misfit = np.vdot(solved, targets)
        slopes = weights * (flat @ (precision - n_marks / misfit * solved @ solved.T).ravel())
        offsets = (logs - centre) / defaults.weight_spread
        value = (n_classes - 1) * (n_marks * np.log(misfit) + log_determinant) + offsets @ offsets
        return value / 2, (n_classes - 1) * slopes / 2 + offsets / defaults.weight_spread

    bounds = np.column_stack([centre - 3, centre + 3])
    options = {"maxiter": 15, "ftol": 1e-4}
    return np.exp(minimize(cost, centre, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x)


def left_out(precision: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """What the process predicts at each mark when its whole group is left out."""
    solved = precision @ targets
    residuals = solved / precision.diagonal()[:, None]
    for group in np.flatnonzero(np.bincount(groups) > 1):
        rows = np.flatnonzero(groups == group)
        residuals[rows] = np.linalg.solve(precision[np.ix_(rows, rows)], solved[rows])
    return targets - residuals

"""Score tests of a few shapes of trend, from each gene's sums by bin and section."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from ..regression import Regression
from .defaults import DEFAULTS


class Shapes(NamedTuple):
    """A straight line, and bumps of several widths at every place."""

    #: Bins × shapes.
    values: np.ndarray
    #: Each shape's share of the error rate, and its width; the line's is 1.
    weight: np.ndarray
    width: np.ndarray

    @classmethod
    def of(cls, place: np.ndarray) -> "Shapes":
        columns = [place[:, None]]
        widths = [1.0]
        for width in DEFAULTS.bump_widths:
            if width * len(place) >= 1:
                middles = np.linspace(width, 1 - width, round(1 / (2 * width)))
                bumps = -0.5 * ((place[:, None] - middles) / width) ** 2
                columns.append(np.exp(bumps - bumps.max(axis=0)))
                widths += [width] * len(middles)
        family = np.unique(widths, return_inverse=True)[1]
        return cls(np.hstack(columns), 1 / (len(columns) * np.bincount(family)[family]), np.array(widths))


class Sums(NamedTuple):
    """Genes × sections × bins, with each count weighted by 1 / (1 + αμ) as in the likelihood's score.

    Without a trend, `observed` has the mean and variance `expected`, and the third cumulant `third`.
    """

    observed: np.ndarray
    expected: np.ndarray
    third: np.ndarray

    @classmethod
    def of(
        cls, pooled: np.ndarray, dispersion: np.ndarray, regression: Regression, cells: np.ndarray
    ) -> "Sums":
        """`pooled` is genes × rows. `cells`, sections × bins, has the regression's cell there, or -1."""
        section = np.empty(len(regression.design), np.int64)
        section[cells[cells >= 0]] = np.nonzero(cells >= 0)[0]
        exposure = regression.weight * regression.size

        def summed(by_row: np.ndarray) -> np.ndarray:
            by_cell = np.add.reduceat(by_row, regression.cell_start[:-1], axis=1)
            return np.where(cells >= 0, by_cell[:, cells], 0)

        shrink = np.ones(pooled.shape)
        for _ in range(DEFAULTS.rate_rounds):
            rate = summed(pooled * shrink).sum(axis=2) / summed(exposure * shrink).sum(axis=2)
            rate = np.maximum(rate, 0)[:, section[regression.row_cell]]
            shrink = 1 / (1 + dispersion[:, None] * rate * regression.size)
        expected = rate * exposure * shrink
        parts = pooled * shrink, expected, expected * (2 - shrink)
        return cls(*(np.maximum(summed(part), 0) for part in parts))


def shape_scores(sums: Sums, shapes: np.ndarray) -> np.ndarray:
    """Genes × 3 × shapes: each shape's score, with its variance and third cumulant. Sections add up."""
    scores = np.zeros((3, len(sums.observed), shapes.shape[1]))
    score, information, third = scores
    for observed, expected, cumulant in zip(*(part.swapaxes(0, 1) for part in sums), strict=True):
        total = expected.sum(axis=1, keepdims=True)
        mean = expected @ shapes / np.maximum(total, 1e-100)
        residual = observed - expected
        score += residual @ shapes - mean * residual.sum(axis=1, keepdims=True)
        information += expected @ shapes**2 - total * mean**2
        third += cumulant @ shapes**3 - 3 * mean * (cumulant @ shapes**2) + 3 * mean**2 * (cumulant @ shapes)
        third -= mean**3 * cumulant.sum(axis=1, keepdims=True)
    return scores.swapaxes(0, 1)


def shape_tests(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Genes × shapes: each shape's coefficient, and its variance if locations were independent.

    The coefficient is scaled so that its ratio to its standard error is normal even for rare genes, whose
    scores are skewed: it is the likelihood root of a Poisson count that is as skewed.
    """
    score, information, third = scores.swapaxes(0, 1)
    is_informed = information > 1e-6
    information = np.where(is_informed, information, 1e-6)
    z = is_informed * score / np.sqrt(information)
    skewness = third / information**1.5
    skewness = np.copysign(np.maximum(np.abs(skewness), 1e-4), skewness)
    ratio = np.maximum(1 + z * skewness, 0)
    root = np.sign(z) * np.sqrt(2 * np.maximum(xlogy(ratio, ratio) - ratio + 1, 0)) / np.abs(skewness)
    return root / np.sqrt(information), 1 / information


def joint_pvalues(pvalues: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Each row's p-value for any of its shapes, by the weighted rule of Simes. Weights sum to 1."""
    order = np.argsort(pvalues, axis=1)
    ratios = np.take_along_axis(pvalues, order, axis=1) / np.cumsum(weight[order], axis=1)
    return np.minimum(ratios.min(axis=1), 1)

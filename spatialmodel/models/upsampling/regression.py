"""Regresses the spots' values on their image features, beside a spatial Gaussian process."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from .defaults import UpsamplingDefaults


class Regression(NamedTuple):
    """A model of each map, averaged over its settings."""

    #: The log marginal likelihood of each map, up to a constant.
    evidence: np.ndarray
    #: Features × maps.
    weights: np.ndarray
    #: Spots × maps: the error in predicting each spot from all the others.
    left_out: np.ndarray

    def merged(self, other: "Regression") -> "Regression":
        """Average two models by their posterior probabilities."""
        evidence = np.logaddexp(self.evidence, other.evidence)
        share = np.exp(other.evidence - evidence)
        weights = self.weights + share * (other.weights - self.weights)
        return Regression(evidence, weights, self.left_out + share * (other.left_out - self.left_out))


def compact_blocks(points: np.ndarray, rows: np.ndarray, most: int) -> list[np.ndarray]:
    """Halve some rows along their longer side, until no part has more than `most`."""
    if len(rows) <= most:
        return [rows]
    own = points[rows]
    longer = np.ptp(own, axis=0).argmax()
    halves = np.array_split(rows[np.lexsort([own[:, 1 - longer], own[:, longer]])], 2)
    return [block for half in halves for block in compact_blocks(points, half, most)]


def beside_interpolation(
    features: np.ndarray,
    values: np.ndarray,
    points: np.ndarray,
    blocks: Sequence[np.ndarray],
    defaults: UpsamplingDefaults,
) -> tuple[Regression, Regression]:
    """Fit `values = features @ weights + a Matérn process + noise`, without the features and with them.

    `points` are in distances between spots. Each map's variance is profiled out.
    """
    alone: list[Regression] = []
    joint: list[Regression] = []
    distances = [cdist(points[rows], points[rows]) for rows in blocks]
    for length, noise in product(defaults.ranges, defaults.noise_shares):
        whiteners = [_whitener(distance, length, noise) for distance in distances]
        without, *with_image = _regressions(features, values, blocks, whiteners, defaults.image_variances)
        # Only the running averages are kept.
        alone = [_merged([*alone, without])]
        joint = [_merged([*joint, *with_image])]
    prior_odds = np.log(len(defaults.image_variances))
    return alone[0], joint[0]._replace(evidence=joint[0].evidence - prior_odds)


def from_image_alone(
    features: np.ndarray, values: np.ndarray, blocks: Sequence[np.ndarray], defaults: UpsamplingDefaults
) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression. Returns its weights, and each spot's prediction when its block is held out."""
    gram = features.T @ features
    products = features.T @ values
    held_out = np.zeros((len(defaults.image_variances), *values.shape), np.float32)
    n_folds = min(defaults.n_folds, len(blocks))
    for fold in range(n_folds):
        rows = np.concatenate(blocks[fold::n_folds])
        own = features[rows]
        spectrum, directions = np.linalg.eigh(gram - own.T @ own)
        along = directions.T @ (products - own.T @ values[rows])
        for predictions, variance in zip(held_out, defaults.image_variances, strict=True):
            predictions[rows] = own @ (directions @ (along / (spectrum + 1 / variance)[:, None]))
    # One penalty serves all maps: a few hundred spots cannot choose one for each.
    best = int(np.argmin([np.mean((predictions - values) ** 2) for predictions in held_out]))
    penalty = np.eye(len(gram)) / defaults.image_variances[best]
    return np.linalg.solve(gram + penalty, products), held_out[best]


def _whitener(distance: np.ndarray, length: float, noise: float) -> np.ndarray:
    """The inverse Cholesky factor of a block's correlation."""
    scaled = np.sqrt(3) * distance / length
    identity = np.eye(len(distance))
    correlation = (1 - noise) * (1 + scaled) * np.exp(-scaled) + noise * identity
    return solve_triangular(np.linalg.cholesky(correlation), identity, lower=True)


def _regressions(
    features: np.ndarray,
    values: np.ndarray,
    blocks: Sequence[np.ndarray],
    whiteners: Sequence[np.ndarray],
    image_variances: Sequence[float],
) -> list[Regression]:
    """The models of one spatial process: with no image, and then with each of its variances."""
    both = np.hstack([features, values])
    solved = np.empty_like(both)
    diagonal = np.empty(len(both))
    for rows, whitener in zip(blocks, whiteners, strict=True):
        precision = whitener.T @ whitener
        solved[rows] = precision @ both[rows]
        diagonal[rows] = precision.diagonal()
    log_determinant = -2 * sum(np.log(whitener.diagonal()).sum() for whitener in whiteners)
    solved_features, solved_values = np.hsplit(solved, [features.shape[1]])
    spectrum, directions = np.linalg.eigh(features.T @ solved_features)
    turned = solved_features @ directions
    along = turned.T @ values
    leverage = turned**2
    squares = (values * solved_values).sum(axis=0)
    regressions = []
    for variance in (0.0, *image_variances):
        # Woodbury's identity, in the directions that make the features independent.
        shrinkage = variance / (1 + variance * spectrum)
        weights = shrinkage[:, None] * along
        unexplained = np.maximum(squares - (along * weights).sum(axis=0), 1e-12)
        complexity = log_determinant + np.log1p(variance * spectrum).sum()
        evidence = -(len(values) * np.log(unexplained) + complexity) / 2
        left_out = (solved_values - turned @ weights) / (diagonal - leverage @ shrinkage)[:, None]
        regressions.append(Regression(evidence, directions @ weights, left_out))
    return regressions


def _merged(regressions: Sequence[Regression]) -> Regression:
    total = regressions[0]
    for regression in regressions[1:]:
        total = total.merged(regression)
    return total

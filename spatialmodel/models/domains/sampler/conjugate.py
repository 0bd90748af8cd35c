"""The built-in likelihoods in the form that the compiled sweep takes: normal and multinomial, both conjugate.

Both are exponential families. A location is a column of features, a domain is the sum of its columns,
and parameters are the coefficients that turn features into a log likelihood.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln, multigammaln

Parameters = dict[str, np.ndarray]
#: The prior on a domain's mean is worth this many locations.
MEAN_PRIOR = 0.01
#: The paper's prior on a variance is worth this many locations.
PAPER_PRIOR_SIZE = 0.2
COVARIANCES = ("shared", "diagonal", "full")


class Part(ABC):
    """One modality, its likelihood raised to `weight`. `sums` is domains × (1 + its own features)."""

    weight: float

    @abstractmethod
    def features(self, values: np.ndarray) -> np.ndarray:
        """Turn locations × columns into features × locations."""

    @abstractmethod
    def draw(self, sums: np.ndarray, rng: np.random.Generator | None) -> Parameters:
        """Draw parameters from their conditional. Without `rng`, return its centre."""

    @abstractmethod
    def coefficients(self, parameters: Parameters) -> np.ndarray:
        """Domains × (1 + features): the log likelihood, up to terms that are the same in all domains."""

    @abstractmethod
    def evidence(self, sums: np.ndarray) -> np.ndarray:
        """Terms that sum to the log likelihood, with the parameters integrated out."""

    def merge_gain(self, sums: np.ndarray) -> np.ndarray:
        """The change in evidence from merging each pair of domains."""
        alone = self.evidence(sums)
        return self.evidence(sums[:, None] + sums) - alone[:, None] - alone


@dataclass(frozen=True)
class Multinomial(Part):
    """Class counts under a flat Dirichlet prior."""

    weight: float
    #: The power in the update of the `shares` that the labels see. It is `weight` in a joint distribution.
    update_weight: float
    #: The power in the `composition` that is reported. It describes the labels, and does not bear on them.
    report_weight: float

    def features(self, values: np.ndarray) -> np.ndarray:
        return values.T

    def draw(self, sums: np.ndarray, rng: np.random.Generator | None) -> Parameters:
        shape = 1 + np.multiply.outer([self.update_weight, self.report_weight], np.maximum(sums[:, 1:], 0))
        amounts = shape if rng is None else rng.standard_gamma(shape)
        shares, composition = amounts / amounts.sum(axis=-1, keepdims=True)
        return {"shares": shares, "composition": composition}

    def coefficients(self, parameters: Parameters) -> np.ndarray:
        shares = parameters["shares"]
        return np.column_stack([np.zeros(len(shares)), self.weight * np.log(shares)])

    def evidence(self, sums: np.ndarray) -> np.ndarray:
        shape = 1 + self.weight * sums[..., 1:]
        return gammaln(shape).sum(axis=-1) - gammaln(shape.sum(axis=-1)) + gammaln(shape.shape[-1])


@dataclass(frozen=True)
class NormalPart(Part, ABC):
    """A centred embedding. The prior on a covariance is `prior_scatter` seen in `prior_size` locations."""

    weight: float
    prior_size: float
    prior_scatter: np.ndarray

    @property
    def d(self) -> int:
        return len(self.prior_scatter)

    def _moments(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tempered size, the precision of the mean in locations, and the posterior mean."""
        tempered = self.weight * sums[..., : 1 + self.d]
        size = tempered[..., :1]
        precision = tempered[..., :1] + MEAN_PRIOR
        return size, precision, tempered[..., 1:] / precision


class DiagonalNormal(NormalPart):
    """A variance for each domain and component, under a normal-inverse-gamma prior."""

    def features(self, values: np.ndarray) -> np.ndarray:
        return np.vstack([values.T, values.T**2])

    def _scatter(self, sums: np.ndarray, precision: np.ndarray, mean: np.ndarray) -> np.ndarray:
        scatter = self.weight * sums[..., 1 + self.d :] - precision * mean**2
        return self.prior_scatter.diagonal() + np.maximum(scatter, 0)

    def draw(self, sums: np.ndarray, rng: np.random.Generator | None) -> Parameters:
        size, precision, mean = self._moments(sums)
        scatter = self._scatter(sums, precision, mean)
        if rng is None:
            return {"mean": mean, "variance": scatter / (self.prior_size + size)}
        variance = scatter / rng.chisquare(self.prior_size + size, mean.shape)
        noise = np.sqrt(variance / precision) * rng.standard_normal(mean.shape)
        return {"mean": mean + noise, "variance": variance}

    def coefficients(self, parameters: Parameters) -> np.ndarray:
        mean = parameters["mean"]
        variance = parameters["variance"]
        constant = (mean**2 / variance + np.log(variance)).sum(axis=1, keepdims=True)
        return np.concatenate([constant, -2 * mean / variance, 1 / variance], axis=1) * (-self.weight / 2)

    def evidence(self, sums: np.ndarray) -> np.ndarray:
        size, precision, mean = self._moments(sums)
        before = self.prior_size / 2
        after = (self.prior_size + size) / 2
        scatter = self._scatter(sums, precision, mean)
        terms = gammaln(after) - after * np.log(scatter) - np.log(precision / MEAN_PRIOR) / 2
        return (terms - gammaln(before) + before * np.log(self.prior_scatter.diagonal())).sum(axis=-1)


class FullNormal(NormalPart):
    """A covariance for each domain, under a normal-inverse-Wishart prior."""

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, ...]:
        return np.triu_indices(self.d)

    def features(self, values: np.ndarray) -> np.ndarray:
        return np.vstack(
            [values.T, *(values[:, i] * values[:, j] for i, j in zip(*self._pairs, strict=True))]
        )

    def _scatter(self, sums: np.ndarray) -> np.ndarray:
        _, precision, mean = self._moments(sums)
        (i, j) = self._pairs
        squares = np.empty((*mean.shape, self.d))
        squares[..., i, j] = squares[..., j, i] = self.weight * sums[..., 1 + self.d :]
        squares *= 1 + 1e-6 * np.eye(self.d)  # Rounded products must not make the scatter indefinite.
        return self.prior_scatter + squares - (precision * mean)[..., None] * mean[..., None, :]

    def draw(self, sums: np.ndarray, rng: np.random.Generator | None) -> Parameters:
        size, precision, mean = self._moments(sums)
        root = _inverse_wishart_root(self._scatter(sums), self.prior_size + size, rng)
        if rng is not None:
            mean = mean + (root @ rng.standard_normal((*mean.shape, 1)))[..., 0] / np.sqrt(precision)
        return {"mean": mean, "covariance": root @ root.mT}

    def coefficients(self, parameters: Parameters) -> np.ndarray:
        mean = parameters["mean"]
        inverse = np.linalg.inv(parameters["covariance"])
        (i, j) = self._pairs
        linear = (inverse @ mean[..., None])[..., 0]
        constant = (linear * mean).sum(axis=1) - np.linalg.slogdet(inverse)[1]
        quadratic = inverse[:, i, j] * np.where(i == j, 1, 2)
        return np.column_stack([constant, -2 * linear, quadratic]) * (-self.weight / 2)

    def evidence(self, sums: np.ndarray) -> np.ndarray:
        size, precision, _ = self._moments(sums)
        before = self.prior_size / 2
        after = (self.prior_size + size[..., 0]) / 2
        prior = multigammaln(before, self.d) - before * np.linalg.slogdet(self.prior_scatter)[1]
        posterior = multigammaln(after, self.d) - after * np.linalg.slogdet(self._scatter(sums))[1]
        return posterior - prior - self.d / 2 * np.log(precision[..., 0] / MEAN_PRIOR)


@dataclass(frozen=True)
class SharedNormal(NormalPart):
    """One covariance for all domains, under a normal-inverse-Wishart prior."""

    #: The embedding's sum of outer products, which no label changes.
    squares: np.ndarray

    def features(self, values: np.ndarray) -> np.ndarray:
        return values.T

    @cached_property
    def total_scatter(self) -> np.ndarray:
        return self.prior_scatter + self.weight * self.squares

    def _posterior(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The covariance's scatter and size, and the means with their precision."""
        size, precision, mean = self._moments(sums)
        scatter = self.total_scatter - (precision * mean).T @ mean
        return scatter, self.prior_size + size.sum(axis=0), mean, precision

    def draw(self, sums: np.ndarray, rng: np.random.Generator | None) -> Parameters:
        scatter, size, mean, precision = self._posterior(sums)
        root = _inverse_wishart_root(scatter, size, rng)
        if rng is not None:
            mean = mean + rng.standard_normal(mean.shape) @ root.T / np.sqrt(precision)
        return {"mean": mean, "covariance": root @ root.T}

    def coefficients(self, parameters: Parameters) -> np.ndarray:
        linear = np.linalg.solve(parameters["covariance"], parameters["mean"].T).T
        constant = (linear * parameters["mean"]).sum(axis=1, keepdims=True) / -2
        return self.weight * np.concatenate([constant, linear], axis=1)

    def evidence(self, sums: np.ndarray) -> np.ndarray:
        scatter, size, _, precision = self._posterior(sums)
        return -(size * np.linalg.slogdet(scatter)[1] + self.d * np.log(precision / MEAN_PRIOR).sum()) / 2

    def merge_gain(self, sums: np.ndarray) -> np.ndarray:
        # A merge adds a matrix of rank one to the scatter, but for the slight pull of the prior on the mean.
        scatter, size, mean, precision = self._posterior(sums)
        inner = mean @ np.linalg.solve(scatter, mean.T)
        distance = inner.diagonal()[:, None] + inner.diagonal() - 2 * inner
        harmonic = precision * precision.T / (precision + precision.T)
        return (self.d * np.log(harmonic / MEAN_PRIOR) - size * np.log1p(harmonic * distance)) / 2


def normal_part(
    covariance: str,
    values: np.ndarray,
    weight: float,
    sphericity: float = 0.0,
    extra_variance: np.ndarray | float = 0.0,
    paper_priors: bool = False,
) -> NormalPart:
    """The likelihood of centred `values`.

    The prior on a covariance is one location's worth of the total covariance, so that units do not matter.
    A shared one is also pulled towards a sphere by `sphericity`, and has `extra_variance` on its diagonal.
    """
    n, d = values.shape
    squares = np.zeros((d, d))
    for start in range(0, n, 2**16):
        block = values[start : start + 2**16].astype(np.float64)
        squares += block.T @ block
    mean_variance = np.trace(squares) / (n * d) or 1
    scatter = np.eye(d) if paper_priors else squares / n + 1e-4 * mean_variance * np.eye(d)
    if covariance == "diagonal":
        size = PAPER_PRIOR_SIZE if paper_priors else 1
        return DiagonalNormal(weight, size, size * scatter)
    if covariance == "full":
        return FullNormal(weight, d + 1, scatter)
    evidence = weight * n
    scatter = scatter + evidence * np.eye(d) * (
        sphericity * mean_variance + (1 + sphericity) * extra_variance
    )
    return SharedNormal(weight, d + 1 + evidence * sphericity, scatter, squares)


def _inverse_wishart_root(
    scatter: np.ndarray, size: np.ndarray, rng: np.random.Generator | None
) -> np.ndarray:
    """A square root of an inverse-Wishart draw, or of scatter / size, for a stack of matrices."""
    root = np.linalg.cholesky(scatter)
    if rng is None:
        return root / np.sqrt(size[..., None])
    # Bartlett's decomposition. SciPy's takes one matrix at a time, and longer than a sweep.
    index = np.arange(scatter.shape[-1])
    factor = np.tril(rng.standard_normal(scatter.shape))
    factor[..., index, index] = np.sqrt(rng.chisquare(size - index))
    return np.linalg.solve(factor, root.mT).mT

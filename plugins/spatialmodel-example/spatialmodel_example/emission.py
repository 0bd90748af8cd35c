"""A likelihood for domains."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import spatialmodel as sm


@dataclass(frozen=True)
class StudentT(sm.Emission):
    """A Student-t distribution with one scale matrix for all domains, so that debris cannot pull a mean away.

    It is a normal distribution in which each location has a precision of its own, drawn from a gamma
    distribution. Given those, the means and the scale have the usual conjugate updates.

    Parameters
    ----------
    freedom
        The degrees of freedom. Fewer give heavier tails.
    """

    name: ClassVar[str] = "student_t"
    dims: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "mean": ("domain", "component"),
        "scatter": ("component", "other_component"),
    }
    freedom: float = 4.0

    def draw(
        self,
        values: np.ndarray,
        labels: np.ndarray,
        n_domains: int,
        weight: float,
        previous: dict[str, np.ndarray] | None,
        rng: np.random.Generator | None,
    ) -> dict[str, np.ndarray]:
        from scipy.stats import invwishart

        n, d = values.shape
        precision = np.ones(n)
        if previous is not None:
            shape = (self.freedom + d) / 2
            rate = (self.freedom + _distances(values, previous)[np.arange(n), labels]) / 2
            precision = shape / rate if rng is None else rng.gamma(shape, 1 / rate)
        members = weight * precision * (labels == np.arange(n_domains)[:, None])
        sizes = members.sum(axis=1, keepdims=True) + 0.01
        mean = members @ values / sizes
        residuals = values - mean[labels]
        squares = np.eye(d) + (weight * precision * residuals.T) @ residuals
        count = d + 1 + weight * n
        if rng is None:
            return {"mean": mean, "scatter": squares / count}
        scatter = np.atleast_2d(invwishart.rvs(count, squares, random_state=rng))
        noise = rng.standard_normal(mean.shape) @ np.linalg.cholesky(scatter).T
        return {"mean": mean + noise / np.sqrt(sizes), "scatter": scatter}

    def log_likelihood(self, values: np.ndarray, parameters: dict[str, np.ndarray]) -> np.ndarray:
        tails = (self.freedom + values.shape[1]) * np.log1p(_distances(values, parameters) / self.freedom)
        return -(tails + np.linalg.slogdet(parameters["scatter"])[1]) / 2


def _distances(values: np.ndarray, parameters: dict[str, np.ndarray]) -> np.ndarray:
    """Locations × domains: squared Mahalanobis distances."""
    whiten = np.linalg.inv(np.linalg.cholesky(parameters["scatter"])).T
    points = values @ whiten
    means = parameters["mean"] @ whiten
    return np.maximum((points**2).sum(axis=1)[:, None] - 2 * points @ means.T + (means**2).sum(axis=1), 0)

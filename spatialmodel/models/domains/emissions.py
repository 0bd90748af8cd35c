"""What a domain emits: the likelihood of a location's expression, given its label."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ...core.component import Component
from ...core.errors import require_choice
from ...spatial.patches import summing
from .sampler.conjugate import COVARIANCES, Parameters, normal_part


class Emission(Component):
    """A likelihood p(y | z, θ) of the expression. Its two methods serve the search, engines and transfer."""

    kind: ClassVar[str] = "emission"
    #: Each parameter's dimensions. That of the labels is called `domain`, and that of the columns of
    #: `values` `component`, or `gene` for counts. A transfer drops the entries of columns that a table lacks.
    dims: ClassVar[Mapping[str, tuple[str, ...]]]
    #: Whether `values` are raw counts instead of the embedding. They are never averaged over neighbours, but
    #: at a coarse scale their log likelihood is.
    reads_counts: ClassVar[bool] = False

    @abstractmethod
    def draw(
        self,
        values: Any,
        labels: np.ndarray,
        n_domains: int,
        weight: float,
        previous: Parameters | None,
        rng: np.random.Generator | None,
    ) -> Parameters:
        """Draw the parameters given the labels. Without `rng`, return a central estimate.

        Parameters
        ----------
        values
            Locations × components, centred, with a mean variance near 1. With `reads_counts`, a
            `scipy.sparse.csr_array` of locations × the embedding's genes, in which a row may be all zeros.
        labels
            From 0 to below `n_domains`. A domain may have one location, and in a transfer none.
        weight
            The power to which the likelihood is raised.
        previous
            What the last call returned for these domains, if there was one.
        """

    @abstractmethod
    def log_likelihood(self, values: Any, parameters: Parameters) -> np.ndarray:
        """Locations × domains, not raised to any power. A term that no parameter changes may be left out."""


def with_dims(
    parameters: Parameters, dims: Mapping[str, tuple[str, ...]]
) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    """Pair the parameters that `dims` names with their dimensions. A shared one lacks `domain`."""
    named = {name: value for name, value in parameters.items() if name in dims}
    return {name: (dims[name][len(dims[name]) - np.ndim(value) :], value) for name, value in named.items()}


@dataclass(frozen=True)
class Normal(Emission):
    """y ~ N(μ, Σ), under conjugate priors. The model runs it in compiled code.

    Parameters
    ----------
    covariance
        `"shared"` by all domains, or `"diagonal"` or `"full"` for each.
    """

    name: ClassVar[str] = "normal"
    dims: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "mean": ("domain", "component"),
        "variance": ("domain", "component"),
        "covariance": ("domain", "component", "other_component"),
    }
    covariance: str = "shared"

    def __post_init__(self) -> None:
        require_choice("covariance", self.covariance, COVARIANCES)

    def draw(
        self,
        values: np.ndarray,
        labels: np.ndarray,
        n_domains: int,
        weight: float,
        previous: Parameters | None,
        rng: np.random.Generator | None,
    ) -> Parameters:
        part = normal_part(self.covariance, values, weight)
        members = summing(labels)
        members.resize(n_domains, len(labels))
        return part.draw(members @ np.column_stack([np.ones(len(values)), part.features(values).T]), rng)

    def log_likelihood(self, values: np.ndarray, parameters: Parameters) -> np.ndarray:
        means = parameters["mean"]
        if "variance" in parameters:
            covariances = parameters["variance"][:, None] * np.eye(means.shape[1])
        else:
            covariances = np.broadcast_to(parameters["covariance"], (*means.shape, means.shape[1]))
        columns = []
        for mean, root in zip(means, np.linalg.cholesky(covariances), strict=True):
            whitened = np.linalg.solve(root, (values - mean).T)
            columns.append(-(whitened**2).sum(axis=0) / 2 - np.log(root.diagonal()).sum())
        return np.column_stack(columns)

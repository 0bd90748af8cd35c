"""Builds the posterior over labels from values and the settings of the mixture."""

from dataclasses import dataclass

import numpy as np

from .arrangement import Arrangement
from .emission import DiagonalNormal, FullNormal, Multinomial, Part, SharedNormal
from .field import Field
from .priors import LabelPrior, Sites

COVARIANCES = ("shared", "diagonal", "full")


@dataclass(frozen=True)
class Specification:
    """The mixture's settings, with nothing left to estimate."""

    prior: LabelPrior
    covariance: str = "shared"
    #: Whether the priors are the paper's, which depend on the embedding's units.
    published: bool = False
    #: The power of the embedding's likelihood.
    temper: float = 1.0
    image_weight: float = 0.0
    #: The variance of a domain's class totals over the multinomial's.
    overdispersion: float = 1.0
    #: Whether the number of nuclei at a site is a last component of the embedding.
    density: bool = False

    def strength(self, data: Arrangement) -> float:
        """The prior's own, or else the paper's on a hexagonal lattice, for any number of neighbours."""
        if self.prior.strength is not None:
            return float(self.prior.strength)
        return 1.0 if self.published else 6 / max(data.degree, 3)

    def field(self, data: Arrangement, values: np.ndarray) -> Field:
        """`values` is sites × components, centred."""
        modalities: list[tuple[Part, np.ndarray]] = []
        if values.shape[1]:
            modalities.append((self._normal(values), values))
        if data.composition.shape[1]:
            update = 1.0 if self.published else self.image_weight
            modalities.append(
                (Multinomial(self.image_weight, update, 1 / self.overdispersion), data.composition)
            )
        sites = Sites(data.graph, data.layout.coordinates, values, data.composition)
        return Field.of(sites, data.blocks, self.prior, self.strength(data), modalities)

    def _normal(self, values: np.ndarray) -> Part:
        n, d = values.shape
        squares = np.zeros((d, d))
        for start in range(0, n, 2**16):
            block = values[start : start + 2**16].astype(np.float64)
            squares += block.T @ block
        # The prior is one location's worth of the total covariance, so that units do not matter.
        scatter = squares / n + np.eye(d) * (1e-4 * np.trace(squares) / (n * d) or 1)
        if self.covariance == "diagonal":
            size, scatter = (0.2, 0.2 * np.eye(d)) if self.published else (1, scatter)
            return DiagonalNormal(self.temper, size, scatter)
        scatter = np.eye(d) if self.published else scatter
        if self.covariance == "full":
            return FullNormal(self.temper, d + 1, scatter)
        return SharedNormal(self.temper, d + 1, scatter, squares)

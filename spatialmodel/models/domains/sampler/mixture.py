"""Builds the Markov random field from observations and the settings of the mixture."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..defaults import Defaults, Scale
from ..embedding.features import Features
from ..embedding.observations import Observations
from ..emissions import Emission, Normal
from ..priors import LabelPrior, Sites
from .conjugate import Multinomial, Part, normal_part
from .field import Field


@dataclass(frozen=True)
class Mixture:
    """The mixture's settings. The search fills in those that the user left open."""

    defaults: Defaults
    prior: LabelPrior
    emission: Emission
    scale: Scale
    #: The power of the composition's likelihood, where it is fixed.
    fixed_image_weight: float | None = None
    #: Otherwise, that power as a share of the expression's.
    image_share: float = 0.0
    #: The variance of a domain's class totals over the multinomial's.
    overdispersion: float = 1.0
    density: bool = False
    #: A centred batch has its origin inside its commonest tissue, which scaling to length 1 would tear apart.
    has_batches: bool = False
    modality_weights: dict[str, float] = field(default_factory=dict)
    #: The modalities that may move borders, but add no domain.
    borders_only: frozenset[str] = frozenset()

    def at(self, scale: Scale) -> "Mixture":
        return replace(self, scale=scale)

    def image_weight(self, data: Observations) -> float:
        """The power of the composition's likelihood."""
        if not data.composition.shape[1]:
            return 0.0
        if self.fixed_image_weight is not None:
            return self.fixed_image_weight
        return self.image_share * (self.scale.temper if data.scores.shape[1] else 1)

    def strength(self, data: Observations) -> float:
        """The reward for one edge: the prior's own, the preset's, or else the scale's."""
        given = self.defaults.edge_strength if self.prior.strength is None else self.prior.strength
        n_neighbours = max(data.degree, self.defaults.sampler.fewest_neighbours)
        return float(self.scale.strength / n_neighbours if given is None else given)

    def features(self, data: Observations, unit_length: str = "softly") -> tuple[Features, np.ndarray]:
        """Learn the features of `data`, and return them with their values."""
        has_few = data.scores.shape[1] <= self.defaults.embedding.few_components
        if self.has_batches or not self.defaults.spatial_axes or has_few:
            unit_length = "never"
        features = Features(self.scale.steps, unit_length, self.modality_weights, self.density)
        return features.learn(data, self.defaults)

    def field(self, data: Observations, unit_length: str = "softly") -> Field:
        return self.field_of(data, *self.features(data, unit_length))

    def field_of(self, data: Observations, features: Features, values: np.ndarray) -> Field:
        parts: list[tuple[Part, np.ndarray]] = []
        is_compiled = type(self.emission) is Normal
        if values.shape[1] and is_compiled:
            extra_variance = features.extra_variance(data, self.defaults.weights)
            parts.append((self._normal(values, extra_variance), values))
        if data.composition.shape[1]:
            weight = self.image_weight(data)
            update = 1.0 if self.defaults.paper_priors else weight
            parts.append((Multinomial(weight, update, 1 / self.overdispersion), data.composition))
        sites = Sites(data.graph, data.layout.coordinates, values, data.composition)
        conjugate = Field.of(sites, data.blocks, self.prior, self.strength(data), parts)
        conjugate = replace(conjugate, defaults=self.defaults)
        if is_compiled or not values.shape[1]:
            return conjugate
        return replace(
            conjugate,
            emission=self.emission,
            temper=self.scale.temper,
            counts=data.counts,
            pooling=features.steps,
        )

    def _normal(self, values: np.ndarray, extra_variance: np.ndarray) -> Part:
        assert isinstance(self.emission, Normal)
        return normal_part(
            self.emission.covariance,
            values,
            self.scale.temper,
            self.scale.sphericity,
            extra_variance,
            self.defaults.paper_priors,
        )

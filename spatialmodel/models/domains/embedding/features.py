"""From scores to the values that the emission sees, at one scale."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from ....spatial.pooling import pool
from ..defaults import Defaults, WeightDefaults
from .composition import nuclear_density
from .observations import Observations


@dataclass(frozen=True)
class Features:
    """Pools the expression's scores, and sets the other modalities and the nuclei's density beside them."""

    steps: float
    #: Scaling scores to length 1 keeps what a location is, and drops how strongly. That happens "before"
    #: pooling, "after" it, "softly" after it (short ones stay shorter), or "never".
    unit_length: str = "never"
    #: Each further modality's variance, as a share of the expression's.
    modality_weights: dict[str, float] = field(default_factory=dict)
    #: Whether the number of nuclei at a site is a last component.
    density: bool = False
    #: What `learn` found: the squared length at which scores are halfway to 1, and each column's affine map.
    softness: float = 0.0
    centre: np.ndarray | None = None
    gain: np.ndarray | None = None

    def learn(self, data: Observations, defaults: Defaults) -> tuple[Features, np.ndarray]:
        """Learn the map that centres, and perhaps scales, each column. Return it with `data`'s values."""
        pooled = self.pooled(data)
        softness = _squared_lengths(pooled).mean(dtype=np.float64) if self.unit_length == "softly" else 0
        learnt = replace(self, softness=float(softness))
        blocks = learnt._blocks(data, pooled)
        width = max(pooled.shape[1], 1)
        wanted = [
            width,
            *(width * weight for weight in self._weights.values()),
            defaults.weights.density_variance,
        ]
        standardise = not defaults.paper_priors
        gains = []
        for block, variance in zip(blocks, wanted, strict=False):
            present = block.var(axis=0, dtype=np.float64).sum()
            gains += [np.sqrt(variance / present) if standardise and present > 0 else 1.0] * block.shape[1]
        values = np.hstack(blocks)
        learnt = replace(learnt, centre=values.mean(axis=0, dtype=np.float64), gain=np.array(gains))
        return learnt, learnt._mapped(values)

    def apply(self, data: Observations, pooled: np.ndarray | None = None) -> np.ndarray:
        """Sites × components, for the learnt features. `pooled` may have the scores after as many steps."""
        if pooled is None or self.unit_length == "before":
            pooled = self.pooled(data)
        return self._mapped(np.hstack(self._blocks(data, pooled)))

    def of_pooled(self, pooled: np.ndarray) -> np.ndarray:
        """The expression's components, from scores that are pooled already."""
        return self._mapped(np.array(self._expression(pooled)))

    def extra_variance(self, data: Observations, defaults: WeightDefaults) -> np.ndarray:
        """The variance that the covariance's prior adds to each column: more for a modality of low weight."""
        parts = [np.zeros(data.scores.shape[1])]
        for name, weight in self._weights.items():
            n_columns = data.modalities[name].shape[1]
            variance = max(1 - weight, 0) * defaults.modality_noise * data.scores.shape[1]
            parts.append(np.full(n_columns, variance / n_columns))
        return np.concatenate([*parts, np.zeros(int(self.density))])

    @property
    def _weights(self) -> dict[str, float]:
        return {name: weight for name, weight in self.modality_weights.items() if weight > 0}

    def pooled(self, data: Observations) -> np.ndarray:
        """Sites × axes: the expression's scores at this scale."""
        scores = _shortened(data.scores, 0) if self.unit_length == "before" else data.scores
        return pool(scores, data.graph, self.steps) if scores.size else scores

    def _expression(self, pooled: np.ndarray) -> np.ndarray:
        return _shortened(pooled, self.softness) if self.unit_length in ("after", "softly") else pooled

    def _blocks(self, data: Observations, pooled: np.ndarray) -> list[np.ndarray]:
        others = [data.modalities[name] for name in self._weights]
        others += [nuclear_density(data)] if self.density else []
        return [self._expression(pooled), *(pool(values, data.graph, self.steps) for values in others)]

    def _mapped(self, values: np.ndarray) -> np.ndarray:
        assert self.centre is not None
        assert self.gain is not None
        values -= self.centre[: values.shape[1]].astype(np.float32)
        values *= self.gain[: values.shape[1]].astype(np.float32)
        return values


def _squared_lengths(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", values, values)


def _shortened(values: np.ndarray, softness: float) -> np.ndarray:
    return values / np.sqrt(_squared_lengths(values) + np.float32(softness + 1e-12))[:, None]

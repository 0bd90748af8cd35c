"""Scores partitions from different scales and embeddings on the same, unpooled data."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ....spatial.patches import summing, within_groups
from ..embedding.composition import pearson_residuals
from ..embedding.observations import Observations
from ..sampler.mixture import Mixture


class Covariation(NamedTuple):
    """What neighbours have in common. Counting noise and scattered cell types are no part of it."""

    #: Sites × columns, centred, and their sums over each site's neighbours.
    values: np.ndarray
    around: np.ndarray
    graph: sp.csr_array

    @classmethod
    def of(cls, values: np.ndarray, graph: sp.csr_array) -> Covariation:
        centred = values - values.mean(axis=0)
        return cls(centred, graph @ centred, graph)

    @classmethod
    def of_all(cls, data: Observations, mixture: Mixture) -> Covariation:
        """That of the expression, the other modalities and the composition, each at its weight."""
        values = mixture.at(mixture.defaults.scale(0)).features(data, "never")[1]
        weight = mixture.at(mixture.defaults.scale(0)).image_weight(data)
        residuals = np.sqrt(weight) * pearson_residuals(data.composition, np.zeros(len(data), np.intp))
        return cls.of(np.hstack([values, residuals.astype(np.float32)]), data.graph)

    @property
    def total(self) -> float:
        return max(float(np.einsum("ij,ij->", self.values, self.around, dtype=np.float64)), 1e-9)

    def predicted(self, labels: np.ndarray) -> float:
        """The share that is kept when each site is replaced by its domain's mean."""
        means = summing(labels, mean=True) @ self.values
        return float((means * (summing(labels) @ self.around)).sum() / self.total)

    def explained(self, labels: np.ndarray) -> float:
        """The share that is gone from the residuals."""
        return self._gone_from(within_groups(self.values, labels))

    def explained_by_others(self, labels: np.ndarray, batch: np.ndarray, shrinkage: float) -> float:
        """The same, with each domain's mean taken from the other batches."""
        cells, cell = np.unique(labels.astype(np.intp) * (batch.max() + 1) + batch, return_inverse=True)
        label = cells // (batch.max() + 1)
        sums = summing(cell) @ np.column_stack([self.values, np.ones(len(labels), np.float32)])
        others = (summing(label) @ sums)[label] - sums
        # A mean of a few sites is pulled towards the whole tissue's, which is zero.
        means = others[:, :-1] / (others[:, -1:] + shrinkage)
        return self._gone_from(self.values - means[cell])

    def _gone_from(self, residuals: np.ndarray) -> float:
        left = np.einsum("ij,ij->", residuals, self.graph @ residuals, dtype=np.float64)
        return float(1 - left / self.total)


def border_share(labels: np.ndarray, graph: sp.csr_array) -> float:
    """The share of edges that join two domains."""
    crossing = np.repeat(labels, np.diff(graph.indptr)) != labels[graph.indices]
    return float(crossing.sum() / max(graph.nnz, 1))

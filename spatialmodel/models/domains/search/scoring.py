"""Scores partitions from different scales and embeddings on the same, unpooled data."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ....spatial.patches import summing
from ..embedding.composition import pearson_residuals
from ..embedding.observations import Observations
from ..sampler.mixture import Mixture
from ..sampler.totals import Edges, as_edges, count_contacts, sum_by_label


class Covariation(NamedTuple):
    """What neighbours have in common. Counting noise and scattered cell types are no part of it."""

    #: Sites × columns, centred.
    values: np.ndarray
    graph: sp.csr_array
    #: The sum of their products along the edges.
    total: float
    #: For compiled sums: those columns and their sums over each site's neighbours, as rows, and the graph.
    columns: np.ndarray
    edges: Edges

    @classmethod
    def of(cls, values: np.ndarray, graph: sp.csr_array) -> Covariation:
        centred = values - values.mean(axis=0)
        around = graph @ centred
        total = max(float(np.einsum("ij,ij->", centred, around, dtype=np.float64)), 1e-9)
        columns = np.ascontiguousarray(np.hstack([centred, around]).T, np.float32)
        return cls(centred, graph, total, columns, as_edges(graph, graph.data))

    @classmethod
    def of_all(cls, data: Observations, mixture: Mixture) -> Covariation:
        """That of the expression, the other modalities and the composition, each at its weight."""
        values = mixture.at(mixture.defaults.scale(0)).features(data, "never")[1]
        weight = mixture.at(mixture.defaults.scale(0)).image_weight(data)
        residuals = np.sqrt(weight) * pearson_residuals(data.composition, np.zeros(len(data), np.intp))
        return cls.of(np.hstack([values, residuals.astype(np.float32)]), data.graph)

    def explained(self, labels: np.ndarray) -> float:
        """The share that is gone from the residuals about each domain's mean."""
        labels = labels.astype(np.uint8)
        k = int(labels.max()) + 1
        sums, around = np.hsplit(sum_by_label(labels, self.columns, k), 2)
        means = sums / np.maximum(np.bincount(labels), 1)[:, None]
        contacts = count_contacts(labels, *self.edges, k)
        return float((means * (2 * around - contacts @ means)).sum() / self.total)

    def explained_by_others(self, labels: np.ndarray, batch: np.ndarray, shrinkage: float) -> float:
        """The same, with each domain's mean taken from the other batches."""
        cells, cell = np.unique(labels.astype(np.intp) * (batch.max() + 1) + batch, return_inverse=True)
        label = cells // (batch.max() + 1)
        sums = summing(cell) @ np.column_stack([self.values, np.ones(len(labels), np.float32)])
        others = (summing(label) @ sums)[label] - sums
        # A mean of a few sites is pulled towards the whole tissue's, which is zero.
        means = others[:, :-1] / (others[:, -1:] + shrinkage)
        residuals = self.values - means[cell]
        left = np.einsum("ij,ij->", residuals, self.graph @ residuals, dtype=np.float64)
        return float(1 - left / self.total)


def border_share(labels: np.ndarray, graph: sp.csr_array) -> float:
    """The share of edges that join two domains."""
    crossing = np.repeat(labels, np.diff(graph.indptr)) != labels[graph.indices]
    return float(crossing.sum() / max(graph.nnz, 1))

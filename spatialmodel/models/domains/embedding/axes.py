"""Finds the directions of an embedding that neighbours share. Noise has none."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ....core.runtime import by_rows
from ....spatial.moran import moran
from ....spatial.patches import within_groups
from ..defaults import EmbeddingDefaults

#: An axis of noise keeps a little weight, so that no covariance is singular.
_LEAST_AUTOCORRELATION = 0.01


class Axes(NamedTuple):
    """An affine map from an embedding to scores."""

    origin: np.ndarray
    #: Inputs × axes.
    directions: np.ndarray

    @classmethod
    def leading(cls, embedding: np.ndarray, n_components: int) -> Axes:
        """The first components as they are."""
        return cls(embedding.mean(axis=0, dtype=np.float64), np.eye(embedding.shape[1])[:, :n_components])

    @classmethod
    def spatial(
        cls, embedding: np.ndarray, graph: sp.csr_array, batch: np.ndarray, n_components: int
    ) -> Axes:
        """The directions with the largest covariance between neighbours, within batches.

        Each is weighted by the root of its Moran's I, and together they have a mean variance of 1.
        """
        centred = within_groups(embedding.astype(np.float64), batch)
        directions = spatial_directions(centred, graph)[:, :n_components]
        scores = centred @ directions
        signs = np.where((scores**2 * scores).sum(axis=0) < 0, -1, 1)
        weights = np.sqrt(np.fmax(moran(scores, graph).statistic, _LEAST_AUTOCORRELATION))
        spread = np.sqrt(np.mean((scores * weights) ** 2)) or 1
        return cls(embedding.mean(axis=0, dtype=np.float64), directions * signs * weights / spread)

    def project(self, embedding: np.ndarray) -> np.ndarray:
        """Locations × axes, as float32."""
        origin = self.origin.astype(embedding.dtype)
        directions = self.directions.astype(embedding.dtype)
        scores = np.empty((len(embedding), directions.shape[1]), np.float32)
        by_rows(lambda rows: np.matmul(embedding[rows] - origin, directions, out=scores[rows]), len(scores))
        return scores


def spatial_directions(centred: np.ndarray, graph: sp.csr_array) -> np.ndarray:
    """Columns × directions, from the largest covariance between neighbours down."""
    return np.linalg.eigh(centred.T @ (graph @ centred))[1][:, ::-1]


def whitening(residuals: np.ndarray, ridge: float) -> np.ndarray:
    """The map under which the residuals' covariance, with `ridge` on its diagonal, is the identity."""
    residuals = residuals.astype(np.float64, copy=False)
    covariance = residuals.T @ residuals / len(residuals) + ridge * np.eye(residuals.shape[1])
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def shared_by_neighbours(columns: np.ndarray, graph: sp.csr_array, defaults: EmbeddingDefaults) -> bool:
    """Whether some blend of the columns is clearly smoother than any is on shuffled sites.

    The columns must not have been chosen for their smoothness.
    """
    if not columns.size:
        return False
    centred = (columns - columns.mean(axis=0)).astype(np.float64)
    variances, directions = np.linalg.eigh(centred.T @ centred)
    kept = np.flatnonzero(variances > 1e-8 * variances[-1])[-defaults.most_tested :]
    whitened = (centred @ (directions[:, kept] / np.sqrt(variances[kept]))).astype(np.float32)

    def smoothest(values: np.ndarray) -> float:
        return float(np.linalg.eigvalsh(values.T @ (graph @ values)).max(initial=0))

    rng = np.random.default_rng(0)
    by_chance = max(smoothest(rng.permutation(whitened)) for _ in range(defaults.n_permutations))
    # On few sites some blend is always smooth, and only the sum over the columns tells.
    autocorrelation = moran(centred, graph)
    z = (
        autocorrelation.covariance.sum()
        * np.sqrt(graph.nnz / 2)
        / max(np.linalg.norm(variances) / len(centred), 1e-30)
    )
    return smoothest(whitened) > defaults.smoother_than_chance * by_chance or bool(z > defaults.spatial_z)

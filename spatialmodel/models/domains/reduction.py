"""From the molecular profile to the values that the mixture sees."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import xarray as xr

from ...core.runtime import by_rows
from ...spatial.patches import sample_patches, summing
from ...spatial.pooling import pool
from .alignment import Landmarks, align
from .arrangement import Arrangement
from .ordering import reorder
from .pooling import choose_steps, spatial_axes

_SAMPLE, _PATCH = 30_000, 1_000


class Basis(NamedTuple):
    """Turns an embedding into scores that are centred and free of shifts between sections."""

    origin: np.ndarray
    axes: np.ndarray
    #: The pooling that cross-validation chose.
    steps: float = 0.0
    #: What another section is laid over. None leaves it where it is.
    landmarks: Landmarks | None = None

    @classmethod
    def leading(cls, embedding: np.ndarray, n_components: int) -> tuple[Basis, np.ndarray]:
        """The first components as they are, and the scores."""
        basis = cls(embedding.mean(axis=0, dtype=np.float64), np.eye(embedding.shape[1])[:, :n_components])
        return basis, basis.project(embedding)

    @classmethod
    def spatial(
        cls, embedding: np.ndarray, data: Arrangement, n_components: int, axes: np.ndarray | None = None
    ) -> tuple[Basis, np.ndarray]:
        """The directions that vary most in space, unless `axes` gives them, and the scores."""
        rows = sample_patches(data.layout, np.arange(len(data)), _SAMPLE, _PATCH)
        graph, sections = reorder(data.graph, rows), data.layout.sections[rows]
        origin = embedding[rows].mean(axis=0, dtype=np.float64)
        centred = embedding[rows] - origin
        centred -= (summing(sections, mean=True) @ centred)[sections]
        axes = spatial_axes(centred, graph, n_components) if axes is None else axes
        axes = axes / (np.sqrt(np.mean((centred @ axes) ** 2)) or 1)
        basis = cls(origin, axes, choose_steps((centred @ axes).astype(np.float32), graph))
        scores, landmarks = basis._aligned(embedding, data)
        centre = scores.mean(axis=0, dtype=np.float64)
        scores -= centre
        return basis._replace(landmarks=landmarks._replace(points=landmarks.points - centre)), scores

    def project(self, embedding: np.ndarray) -> np.ndarray:
        origin, axes = self.origin.astype(embedding.dtype), self.axes.astype(embedding.dtype)
        scores = np.empty((len(embedding), axes.shape[1]), np.float32)
        by_rows(lambda rows: np.matmul(embedding[rows] - origin, axes, out=scores[rows]), len(scores))
        return scores

    def apply(self, embedding: np.ndarray, data: Arrangement) -> np.ndarray:
        """The scores of another section."""
        return self.project(embedding) if self.landmarks is None else self._aligned(embedding, data)[0]

    def _aligned(self, embedding: np.ndarray, data: Arrangement) -> tuple[np.ndarray, Landmarks]:
        scores = self.project(embedding)
        shifts, landmarks = align(
            pool(scores, data.graph, 1 + self.steps), data.layout.members, self.landmarks
        )
        if shifts.any():
            scores -= shifts.astype(np.float32)[data.layout.sections]
        return scores, landmarks

    def to_dataset(self) -> xr.Dataset:
        stored = xr.Dataset({"origin": ("input", self.origin), "axes": (("input", "axis"), self.axes)})
        if self.landmarks is not None:
            stored["landmarks"] = ("landmark", "axis"), self.landmarks.points
            stored["radius"] = self.landmarks.radius
        return stored.assign(steps=self.steps)

    @classmethod
    def from_dataset(cls, stored: xr.Dataset) -> Basis:
        basis = cls(stored["origin"].to_numpy(), stored["axes"].to_numpy(), float(stored["steps"]))
        if "landmarks" not in stored:
            return basis
        return basis._replace(landmarks=Landmarks(stored["landmarks"].to_numpy(), float(stored["radius"])))


class Recipe(NamedTuple):
    """One way of looking at the expression."""

    #: Which of the molecular profile's scalings of the genes.
    scaling: int
    n_components: int
    #: Steps of averaging over neighbours.
    pooling: float
    #: When the scores are scaled to length 1, which keeps what a location is and drops how strongly:
    #: "before" pooling, "after" it, or "never".
    unit_length: str = "never"

    def values(self, scores: np.ndarray, graph: sp.csr_array) -> np.ndarray:
        values = scores[:, : self.n_components]
        if self.unit_length == "before":
            values = _unit_rows(values)
        values = pool(values, graph, self.pooling)
        return _unit_rows(values) if self.unit_length == "after" else values


def _unit_rows(values: np.ndarray) -> np.ndarray:
    return values / np.sqrt(np.einsum("ij,ij->i", values, values) + np.float32(1e-12))[:, None]

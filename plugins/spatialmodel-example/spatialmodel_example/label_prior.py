"""A prior on domains' labels."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import spatialmodel as sm
from spatialmodel.models.domains import Sites


@dataclass(frozen=True)
class DirectionalPotts(sm.LabelPrior):
    """A Potts prior that smooths along layers more than across them, so that thin layers survive.

    Parameters
    ----------
    angle
        The direction in which the layers run, in degrees from the x axis towards the y axis.
    ratio
        The weight of an edge along the layers, relative to one across them.
    strength
        The reward for an average edge whose ends agree. None has it estimated.
    """

    name: ClassVar[str] = "directional_potts"
    angle: float = 0.0
    ratio: float = 4.0
    strength: float | None = None

    def __post_init__(self) -> None:
        if not self.ratio >= 1:
            raise sm.InputError(f"ratio must be at least 1, not {self.ratio!r}.")

    def pairwise(self, n_domains: int) -> np.ndarray:
        return np.eye(n_domains)

    def edge_weights(self, sites: Sites) -> np.ndarray:
        edges = sites.graph.tocoo()
        step = sites.coordinates[edges.col] - sites.coordinates[edges.row]
        along = step[:, :2] @ [np.cos(np.radians(self.angle)), np.sin(np.radians(self.angle))]
        cosine_squared = along**2 / np.maximum((step**2).sum(axis=1), np.finfo(float).tiny)
        return (1 + (self.ratio - 1) * cosine_squared) * 2 / (1 + self.ratio)

"""Priors on the labels: Markov random fields over the neighbour graph."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp

from ...core.component import Component
from ...core.errors import InputError

#: One cell's class says little about a border, so each site borrows this many from its neighbours' shares.
_BORROWED_NUCLEI = 10


class Sites(NamedTuple):
    """What a label prior or a criterion may read: locations, or groups of them, in the sampler's order."""

    #: Symmetric 0/1 adjacency with sorted indices.
    graph: sp.csr_array
    #: Locations × 2 or 3.
    coordinates: np.ndarray
    #: Locations × components; no columns when expression is left out.
    embedding: np.ndarray
    #: Locations × classes, counts; no columns without an image profile.
    composition: np.ndarray


class LabelPrior(Component):
    """log p(z) = Σᵢ unary[i, zᵢ] + strength · Σᵢ~ⱼ weightᵢⱼ · pairwise[zᵢ, zⱼ], each edge counted once.

    Only `pairwise` must be written. The methods return NumPy arrays. The search for a mode also calls
    them with more domains than were asked for.
    """

    kind: ClassVar[str] = "label prior"
    #: The factor on the pairwise term. None takes the default of `Potts`.
    strength: float | None = 1.0

    @abstractmethod
    def pairwise(self, n_domains: int) -> np.ndarray:
        """The symmetric K × K reward for each pair of neighbouring labels."""

    def edge_weights(self, sites: Sites) -> np.ndarray:
        """A non-negative weight for each entry of `sites.graph.data`, the same in both directions."""
        return np.ones(sites.graph.nnz)

    def unary(self, sites: Sites, n_domains: int) -> np.ndarray | None:
        """Log weights, K or locations × K. None favours no label."""
        return None

    def update_strength(self, strength: float, contacts: np.ndarray, rng: np.random.Generator) -> float:
        """Return the strength for the next sweep, given the K × K weight of edges between labels."""
        return strength


@dataclass(frozen=True)
class Potts(LabelPrior):
    """Rewards each pair of neighbours with the same label by `strength`, the paper's f.

    Parameters
    ----------
    strength
        By default 6 over the mean number of neighbours, or 1 with `preset="iimpact"`. How much the
        expression counts against it is learnt from the data.
    """

    name: ClassVar[str] = "potts"
    strength: float | None = None

    def __post_init__(self) -> None:
        if self.strength is not None and not (isinstance(self.strength, Real) and 0 <= self.strength < 1e6):
            raise InputError(f"strength must be None or a number from 0 to a million, not {self.strength!r}.")

    def pairwise(self, n_domains: int) -> np.ndarray:
        return np.eye(n_domains)


@dataclass(frozen=True)
class EdgeWeightedPotts(Potts):
    """A Potts prior that smooths less across a change in the image.

    An edge's weight is exp(-d² / 2m), scaled to a mean of 1. d is the Hellinger distance between the
    class shares around its ends, and m the mean of d². Without an image profile, d is the distance in
    the embedding.
    """

    name: ClassVar[str] = "edge_potts"

    def edge_weights(self, sites: Sites) -> np.ndarray:
        graph = sites.graph
        profile = sites.embedding
        if sites.composition.shape[1]:
            around = graph @ sites.composition + 1 / sites.composition.shape[1]
            counts = sites.composition + _BORROWED_NUCLEI * around / around.sum(axis=1, keepdims=True)
            profile = np.sqrt(counts / counts.sum(axis=1, keepdims=True))
        distance = np.zeros(graph.nnz)
        for column in profile.T:
            distance += (np.repeat(column, np.diff(graph.indptr)) - column[graph.indices]) ** 2
        if not distance.any():
            return np.ones(graph.nnz)
        weights = np.exp(-distance / (2 * distance.mean()))
        return weights / weights.mean()

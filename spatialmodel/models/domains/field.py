"""The posterior over labels: features, graph and priors, arranged for the compiled sweep."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.errors import InputError
from .emission import MEAN_PRIOR, Multinomial, Parameters, Part, SharedNormal
from .priors import LabelPrior, Sites
from .sweep import anneal_shared, sweep_labels, tally_neighbours
from .totals import count_contacts, sum_by_label, tallied_contacts


@dataclass
class State:
    """Labels, and the sum of the features under each."""

    labels: np.ndarray
    sums: np.ndarray
    strength: float
    parameters: Parameters = field(default_factory=dict)
    #: Made by the first sweep, and empty if they do not apply. From then on, only sweeps may change labels.
    tallies: np.ndarray | None = field(default=None, init=False)

    @property
    def n_domains(self) -> int:
        return len(self.sums)


class PriorTerms(NamedTuple):
    """A label prior's answers for one number of domains."""

    pairwise: np.ndarray
    #: Domains × locations, or no columns.
    unary: np.ndarray


@dataclass(frozen=True)
class Field:
    """Everything but the labels. Locations are in the order of `sweep_order`."""

    sites: Sites
    blocks: np.ndarray
    prior: LabelPrior
    strength: float
    #: Each modality, with the rows of `features` that it reads.
    parts: list[tuple[Part, np.ndarray | slice]]
    features: np.ndarray
    edges: tuple[np.ndarray, np.ndarray, np.ndarray]
    _terms: dict[int, PriorTerms] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        sites: Sites,
        blocks: np.ndarray,
        prior: LabelPrior,
        strength: float,
        modalities: Sequence[tuple[Part, np.ndarray]],
    ) -> Field:
        """`modalities` pairs each part with its locations × columns values."""
        graph = sites.graph
        stack, parts = [np.ones((1, graph.shape[0]), np.float32)], []
        for part, values in modalities:
            start, own = sum(map(len, stack)), part.features(values.astype(np.float32, copy=False))
            # A slice, where one will do, spares each sweep several copies.
            rows = slice(1 + len(own)) if start == 1 else np.r_[0, start : start + len(own)]
            parts.append((part, rows))
            stack.append(own)
        weights = _checked(prior, "edge_weights", prior.edge_weights(sites), [(graph.nnz,)])
        edges = graph.indptr.astype(np.uint32), graph.indices.astype(np.uint32), weights
        return cls(sites, blocks, prior, strength, parts, np.ascontiguousarray(np.vstack(stack)), edges)

    def __len__(self) -> int:
        return self.features.shape[1]

    @cached_property
    def plain(self) -> bool:
        """Whether the sweep can tally neighbours instead of weighing them."""
        return bool((self.edges[2] == 1).all() and np.diff(self.edges[0]).max() < 16)

    def terms(self, k: int) -> PriorTerms:
        if k not in self._terms:
            pairwise = _checked(self.prior, "pairwise", self.prior.pairwise(k), [(k, k)])
            if not np.allclose(pairwise, pairwise.T):
                raise InputError(f"{type(self.prior).__name__}.pairwise must be symmetric.")
            unary = np.empty((k, 0), np.float32)
            if (given := self.prior.unary(self.sites, k)) is not None:
                given = _checked(self.prior, "unary", given, [(k,), (len(self), k)])
                unary = np.array(np.broadcast_to(given, (len(self), k)).T, order="C")
            self._terms[k] = PriorTerms(pairwise, unary)
        return self._terms[k]

    def state(self, labels: np.ndarray, k: int) -> State:
        labels = labels.astype(np.uint8)
        return State(labels, sum_by_label(labels, self.features, k), self.strength)

    def draw_parameters(self, state: State, rng: np.random.Generator | None) -> None:
        """Draw from the parameters' conditionals. Without `rng`, take their centres."""
        for part, rows in self.parts:
            state.parameters |= part.draw(state.sums[:, rows], rng)

    def coefficients(self, state: State) -> np.ndarray:
        coefficients = np.zeros(state.sums.shape)
        for part, rows in self.parts:
            coefficients[:, rows] += part.coefficients(state.parameters)
        return coefficients

    def draw_labels(self, state: State, rng: np.random.Generator, cold: float = 1, smallest: int = 1) -> None:
        """Sweep once over the labels' conditionals raised to `cold`."""
        (pairwise, unary), coefficients = self.terms(state.n_domains), self.coefficients(state)
        if cold != 1:
            coefficients, unary = cold * coefficients, np.float32(cold) * unary
        sweep_labels(
            *self._changing(state),
            self.features,
            coefficients.astype(np.float32),
            unary,
            np.float32(cold * state.strength) * pairwise,
            *self.edges,
            self.blocks,
            np.uint64(rng.bit_generator.random_raw()),
            smallest,
        )

    def anneal(self, state: State, rng: np.random.Generator, schedule: Sequence[float]) -> None:
        """Sweep at each power in `schedule`, with the parameters at the centres of their conditionals."""
        normal, *images = (part for part, _ in self.parts)
        if not isinstance(normal, SharedNormal):
            for cold in schedule:
                self.draw_parameters(state, None)
                self.draw_labels(state, rng, cold)
            return
        pairwise, unary = self.terms(state.n_domains)
        weights = [(image.weight, image.update_weight) for image in images if isinstance(image, Multinomial)]
        anneal_shared(
            self._changing(state),
            self.features,
            (normal.total_scatter, float(normal.prior_size), MEAN_PRIOR, float(normal.weight)),
            tuple(map(float, weights[0] if weights else (0, 0))),
            (unary, pairwise, float(state.strength)),
            (*self.edges, self.blocks),
            (np.array(schedule, float), rng.bit_generator.random_raw(len(schedule))),
        )

    def _changing(self, state: State) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What a sweep updates in place."""
        if state.tallies is None:
            tallied = self.plain and state.n_domains <= 16
            state.tallies = (
                tally_neighbours(state.labels, *self.edges[:2]) if tallied else np.empty(0, np.uint64)
            )
        return state.labels, state.sums, state.tallies

    def contacts(self, state: State) -> np.ndarray:
        if state.tallies is not None and len(state.tallies):
            return tallied_contacts(state.labels, state.tallies, state.n_domains)
        return count_contacts(state.labels, *self.edges, state.n_domains)

    def log_density(self, state: State) -> float:
        """The labels' log posterior, with the parameters integrated out, up to a constant."""
        pairwise, unary = self.terms(state.n_domains)
        density = state.strength * (pairwise * self.contacts(state)).sum() / 2
        if unary.size:
            density += np.take_along_axis(unary, state.labels[None], axis=0).sum(dtype=np.float64)
        return float(density + sum(part.evidence(state.sums[:, rows]).sum() for part, rows in self.parts))

    def merge_gain(self, state: State) -> np.ndarray:
        """The change in `log_density` from merging each pair of domains, as if the prior were Potts."""
        gain = state.strength * self.contacts(state)
        return gain + sum(part.merge_gain(state.sums[:, rows]) for part, rows in self.parts)


def _checked(prior: LabelPrior, method: str, values: np.ndarray, shapes: list[tuple[int, ...]]) -> np.ndarray:
    values = np.asarray(values, np.float32)
    if values.shape not in shapes or not np.isfinite(values).all():
        raise InputError(
            f"{type(prior).__name__}.{method} must return finite numbers of shape "
            f"{' or '.join(map(str, shapes))}; it returned shape {values.shape}."
        )
    return values

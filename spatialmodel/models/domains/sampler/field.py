"""The posterior over labels: features, graph and priors, arranged for the compiled sweep."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from ....core.errors import InputError
from ....spatial.pooling import pool
from ..defaults import Defaults
from ..emissions import Emission
from ..priors import LabelPrior, Sites
from .conjugate import MEAN_PRIOR, Multinomial, Parameters, Part, SharedNormal
from .sweep import anneal_shared, sweep_labels, tally_neighbours
from .totals import Edges, as_edges, count_contacts, sum_by_label, tallied_contacts

#: Labels are stored in one byte.
MAX_LABELS = 255
#: The log weight against any other label at a site whose label is known.
_FORBIDDEN = -1e6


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
    """The Markov random field: everything but the labels. Locations are in the order of `sweep_order`."""

    sites: Sites
    blocks: np.ndarray
    prior: LabelPrior
    strength: float
    #: Each modality, with the rows of `features` that it reads.
    parts: list[tuple[Part, np.ndarray | slice]]
    features: np.ndarray
    edges: Edges
    defaults: Defaults = field(default_factory=Defaults)
    #: A likelihood of the expression that is not among the conjugate `parts`, and its power.
    emission: Emission | None = None
    temper: float = 1.0
    #: The counts, if it reads those instead of `sites.embedding`, and the steps that pool their likelihood.
    counts: sp.csr_array | None = None
    pooling: float = 0.0
    #: Each site's label where the user knows it, and -1 elsewhere.
    known: np.ndarray | None = None
    _terms: dict[int, PriorTerms] = field(default_factory=dict, init=False)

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
        stack = [np.ones((1, graph.shape[0]), np.float32)]
        parts = []
        for part, values in modalities:
            start = sum(map(len, stack))
            own = part.features(values.astype(np.float32, copy=False))
            # A slice, where one will do, spares each sweep several copies.
            rows = slice(1 + len(own)) if start == 1 else np.r_[0, start : start + len(own)]
            parts.append((part, rows))
            stack.append(own)
        weights = checked(prior, "edge_weights", prior.edge_weights(sites), [(graph.nnz,)])
        edges = as_edges(graph, weights)
        return cls(sites, blocks, prior, strength, parts, np.ascontiguousarray(np.vstack(stack)), edges)

    def __len__(self) -> int:
        return self.features.shape[1]

    @cached_property
    def plain(self) -> bool:
        """Whether the sweep can tally neighbours instead of weighing them."""
        return bool((self.edges[2] == 1).all() and np.diff(self.edges[0]).max() < 16)

    @property
    def expression(self) -> np.ndarray | sp.csr_array:
        """What `emission` reads."""
        return self.sites.embedding if self.counts is None else self.counts

    def terms(self, k: int) -> PriorTerms:
        if k not in self._terms:
            pairwise = checked(self.prior, "pairwise", self.prior.pairwise(k), [(k, k)])
            if not np.allclose(pairwise, pairwise.T):
                raise InputError(f"{type(self.prior).__name__}.pairwise must be symmetric.")
            unary = np.empty((k, 0), np.float32)
            if (given := self.prior.unary(self.sites, k)) is not None:
                given = checked(self.prior, "unary", given, [(k,), (len(self), k)])
                unary = np.array(np.broadcast_to(given, (len(self), k)).T, order="C")
            if self.known is not None:
                other = (self.known >= 0) & (self.known != np.arange(k)[:, None])
                unary = np.float32(_FORBIDDEN) * other + (unary if unary.size else 0)
            self._terms[k] = PriorTerms(pairwise, unary)
        return self._terms[k]

    def state(self, labels: np.ndarray, k: int) -> State:
        labels = labels.astype(np.uint8)
        return State(labels, sum_by_label(labels, self.features, k), self.strength)

    def draw_parameters(self, state: State, rng: np.random.Generator | None) -> None:
        """Draw from the parameters' conditionals. Without `rng`, take their centres."""
        for part, rows in self.parts:
            state.parameters |= part.draw(state.sums[:, rows], rng)
        if self.emission is not None:
            previous = {name: value for name, value in state.parameters.items() if name in self.emission.dims}
            labels = state.labels.astype(np.intp)
            arguments = self.expression, labels, state.n_domains, self.temper, previous or None, rng
            state.parameters |= self.emission.draw(*arguments)

    def _emitted(self, state: State) -> np.ndarray:
        """Domains × sites: the tempered log likelihood of `emission`."""
        assert self.emission is not None
        if self.emission.dims.keys().isdisjoint(state.parameters):
            self.draw_parameters(state, None)
        values = self.emission.log_likelihood(self.expression, state.parameters)
        values = checked(self.emission, "log_likelihood", values, [(len(self), state.n_domains)])
        if self.counts is not None:
            # Pooled counts would be dense.
            values = pool(values, self.sites.graph, self.pooling)
        return np.ascontiguousarray(np.float32(self.temper) * values.T)

    def _unary(self, state: State) -> np.ndarray:
        """Domains × sites, or no columns: every term of a site's own that is not linear in `features`."""
        unary = self.terms(state.n_domains).unary
        if self.emission is None:
            return unary
        return self._emitted(state) + unary if unary.size else self._emitted(state)

    def own_weights(self, state: State) -> np.ndarray:
        """Domains × sites: the log weight of each label, without the neighbours' say."""
        weights = self.coefficients(state).astype(np.float32) @ self.features
        unary = self._unary(state)
        return weights + unary if unary.size else weights

    def conditionals(self, state: State) -> np.ndarray:
        """Sites × domains: each label's probability, given the parameters and the other labels."""
        indptr, indices, weights = self.edges
        graph = sp.csr_array((weights, indices, indptr), shape=self.sites.graph.shape)
        rewards = state.strength * (graph @ self.terms(state.n_domains).pairwise[state.labels])
        return softmax(self.own_weights(state).T + rewards, axis=1)

    def coefficients(self, state: State) -> np.ndarray:
        coefficients = np.zeros(state.sums.shape)
        for part, rows in self.parts:
            coefficients[:, rows] += part.coefficients(state.parameters)
        return coefficients

    def draw_labels(
        self, state: State, rng: np.random.Generator, power: float = 1, smallest: int = 1
    ) -> None:
        """Sweep once over the labels' conditionals raised to `power`."""
        pairwise = self.terms(state.n_domains).pairwise
        sweep_labels(
            *self._changing(state),
            self.features,
            (power * self.coefficients(state)).astype(np.float32),
            np.float32(power) * self._unary(state),
            np.float32(power * state.strength) * pairwise,
            *self.edges,
            self.blocks,
            np.uint64(rng.bit_generator.random_raw()),
            smallest,
        )

    def anneal(self, state: State, rng: np.random.Generator, schedule: Sequence[float]) -> None:
        """Sweep at each power in `schedule`, with the parameters at the centres of their conditionals."""
        normal = self.parts[0][0] if self.parts else None
        images = [part for part, _ in self.parts[1:]]
        if not isinstance(normal, SharedNormal):
            for power in schedule:
                self.draw_parameters(state, None)
                self.draw_labels(state, rng, power)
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
        """The labels' log posterior up to a constant, with the conjugate parameters integrated out."""
        pairwise = self.terms(state.n_domains).pairwise
        unary = self._unary(state)
        density = state.strength * (pairwise * self.contacts(state)).sum() / 2
        if unary.size:
            density += np.take_along_axis(unary, state.labels[None], axis=0).sum(dtype=np.float64)
        return float(density + sum(part.evidence(state.sums[:, rows]).sum() for part, rows in self.parts))

    def merge_gain(self, state: State) -> np.ndarray:
        """The change in `log_density` from merging each pair of domains, as if the prior were Potts."""
        gain = state.strength * self.contacts(state)
        if self.emission is not None:
            # Under a normal likelihood, a merge costs half the harmonic mean of what each side would lose
            # under the other's parameters.
            totals = sum_by_label(state.labels, self._emitted(state), state.n_domains)
            losses = np.maximum(totals.diagonal()[:, None] - totals, 1e-9)
            gain -= losses * losses.T / (losses + losses.T)
        return gain + sum(part.merge_gain(state.sums[:, rows]) for part, rows in self.parts)


def checked(
    component: object,
    method: str,
    values: np.ndarray,
    shapes: list[tuple[int, ...]],
    dtype: type = np.float32,
) -> np.ndarray:
    """What a component's method returned, if it is finite and has one of `shapes`."""
    values = np.asarray(values, dtype)
    if values.shape not in shapes or not np.isfinite(values).all():
        raise InputError(
            f"{type(component).__name__}.{method} must return finite numbers of shape "
            f"{' or '.join(map(str, shapes))}; it returned shape {values.shape}."
        )
    return values

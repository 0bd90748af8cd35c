"""Runs chains of any model that can take one sweep."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np
import xarray as xr

from ..core.errors import InputError, require_integer
from ..core.interfaces import Inference
from ..core.runtime import Runtime
from .diagnostics import diagnose
from .relabel import add_votes, best_match, mean_agreement, overlap

#: The usual numbers of discarded and of kept sweeps.
CHAIN_LENGTH = (150, 250)
#: Each variable's dimensions and values.
Record = Mapping[str, tuple[tuple[str, ...], Any]]


@runtime_checkable
class Sampleable(Protocol):
    """What `Gibbs` needs from a model. Chains share `problem`, so no method may change it."""

    def initialize(self, problem: Any, rng: np.random.Generator) -> Any:
        """Return a new chain's state."""

    def sweep(self, problem: Any, state: Any, rng: np.random.Generator) -> Any:
        """Update every variable once and return the state, which may be changed in place."""

    def record(self, problem: Any, state: Any) -> Record:
        """Name what to keep of a state, as `{name: (dims, values)}`. `lp` is the log density."""


@runtime_checkable
class HasLabels(Protocol):
    """A mixture. Its labels are matched across draws and chains, and its dimension `domain` with them."""

    def labels(self, problem: Any, state: Any) -> tuple[np.ndarray, int]:
        """Return each location's label, and the number of labels: at most 256."""


@runtime_checkable
class HasChainLength(Protocol):
    """A model that knows how many sweeps a problem needs."""

    def chain_length(self, problem: Any) -> tuple[int, int]:
        """Return the numbers of discarded and of kept sweeps."""


class Chains(NamedTuple):
    """What `Gibbs` and `ICM` hand to a model's `summarize`."""

    #: Chain × draw × each record's own dimensions.
    posterior: xr.Dataset
    #: `lp`, if it was recorded.
    sample_stats: xr.Dataset
    #: Records with a `location` dimension are averaged, so that memory does not grow with the draws.
    means: xr.Dataset
    #: `r_hat` and `ess` by `parameter`.
    diagnostics: xr.Dataset
    #: Locations × labels, for a mixture.
    probability: np.ndarray | None
    #: The mean adjusted Rand index between the chains' most frequent labels.
    agreement: float


class _Chain(NamedTuple):
    draws: xr.Dataset
    means: xr.Dataset
    votes: np.ndarray | None


@dataclass(frozen=True)
class Gibbs(Inference):
    """Independent chains, on threads or a cluster, with R-hat and effective sample sizes.

    Parameters
    ----------
    chains
        The number of chains.
    warmup, draws
        Each chain's discarded sweeps, and its kept ones. By default 150 and 250, or the model's own
        numbers if it follows `HasChainLength`.
    thin
        Sweeps for each kept draw.
    """

    name: ClassVar[str] = "gibbs"
    requires: ClassVar[Any] = Sampleable
    chains: int = 4
    warmup: int | None = None
    draws: int | None = None
    thin: int = 1

    def __post_init__(self) -> None:
        require_integer("chains", self.chains, 1, 1_000)
        if self.warmup is not None:
            require_integer("warmup", self.warmup, 0)
        if self.draws is not None:
            require_integer("draws", self.draws, 1, np.iinfo(np.uint16).max)
        require_integer("thin", self.thin, 1)

    def run(self, model: Sampleable, problem: Any, runtime: Runtime) -> Chains:
        usual = model.chain_length(problem) if isinstance(model, HasChainLength) else CHAIN_LENGTH
        warmup = usual[0] if self.warmup is None else self.warmup
        kept = self.draws or usual[1]
        streams = runtime.rng.spawn(self.chains)
        chains = runtime.map(self._chain, streams, model, problem, warmup, kept, label="Chains")
        probability = None
        agreement = 1.0
        if chains[0].votes is not None:
            chains, probability, agreement = _matched(chains)
        draws = xr.concat([chain.draws for chain in chains], "chain")
        draws = draws.assign_coords(chain=np.arange(self.chains), draw=np.arange(kept))
        posterior = draws.drop_vars("lp", errors="ignore")
        means = xr.concat([chain.means for chain in chains], "chain")
        means = means.mean("chain") if means.data_vars else means
        stats = draws.drop_vars(list(posterior.data_vars))
        return Chains(posterior, stats, means, diagnose(draws), probability, agreement)

    def _chain(self, rng: np.random.Generator, model: Any, problem: Any, warmup: int, draws: int) -> _Chain:
        state = model.initialize(problem, rng)
        kept = _Recorder(draws)
        is_mixture = isinstance(model, HasLabels)
        for step in range(1 - warmup, draws * self.thin + 1):
            state = model.sweep(problem, state, rng)
            if step > 0 and step % self.thin == 0:
                order = kept.vote(*model.labels(problem, state)) if is_mixture else None
                kept.add(model.record(problem, state), order)
        return kept.finish()


class _Recorder:
    """Collects one chain's draws under the labels of its first."""

    def __init__(self, n_draws: int) -> None:
        self.n_draws = n_draws
        self.draws: dict[str, tuple[tuple[str, ...], list[np.ndarray]]] = {}
        self.means: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
        self.pivot = np.empty(0, np.uint8)
        self.votes: np.ndarray | None = None

    def vote(self, labels: np.ndarray, n_labels: int) -> np.ndarray:
        """Count a draw's labels, and return which of them stands for each of the pivot's."""
        labels = np.asarray(labels)
        if not 0 <= labels.min() <= labels.max() < n_labels <= 256:
            raise InputError("A model's labels must run from 0 to below their number, which is at most 256.")
        labels = labels.astype(np.uint8)
        if self.votes is None:
            self.pivot = labels
            self.votes = np.zeros((len(labels), n_labels), np.uint16)
        order = best_match(overlap(self.pivot, labels, n_labels))
        add_votes(self.votes, labels, np.argsort(order))
        return order

    def add(self, record: Record, order: np.ndarray | None) -> None:
        for name, (dims, values) in record.items():
            dims = (dims,) if isinstance(dims, str) else tuple(dims)
            values = np.array(values)
            if order is not None and "domain" in dims:
                values = values.take(order, dims.index("domain"))
            if "location" in dims:
                _, so_far = self.means.get(name, (dims, 0))
                self.means[name] = dims, so_far + values / self.n_draws
            else:
                self.draws.setdefault(name, (("draw", *dims), []))[1].append(values)

    def finish(self) -> _Chain:
        draws = {name: (dims, np.stack(values)) for name, (dims, values) in self.draws.items()}
        return _Chain(xr.Dataset(draws), xr.Dataset(self.means), self.votes)


def _matched(chains: list[_Chain]) -> tuple[list[_Chain], np.ndarray, float]:
    """Give every chain the first one's labels."""
    votes = [np.asarray(chain.votes) for chain in chains]
    modes = [own.argmax(axis=1).astype(np.uint8) for own in votes]
    total = np.zeros_like(votes[0], np.float32)
    matched = []
    for chain, own, mode in zip(chains, votes, modes, strict=True):
        order = best_match(overlap(modes[0], mode, total.shape[1]))
        total += own[:, order]
        draws, means = (part.isel(domain=order, missing_dims="ignore") for part in (chain.draws, chain.means))
        matched.append(_Chain(draws, means, None))
    total /= total.sum(axis=1, keepdims=True)
    return matched, total, mean_agreement(modes)

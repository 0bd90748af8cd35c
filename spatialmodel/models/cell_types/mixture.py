"""The count model behind every way to find cell types.

Location s draws its counts from b + Σ_k θ_sk β_k. Here β_k is type k's profile over genes, θ_s has a
Dirichlet prior, and b is a background that all locations share. Variational Bayes finds θ.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...core.compiled import compiled


class Mixture(NamedTuple):
    #: Genes × types. Each column sums to one.
    profiles: np.ndarray
    #: Each gene's share of all counts that belongs to no type.
    background: np.ndarray
    #: The Dirichlet prior's parameters.
    prior: np.ndarray
    #: The most independent molecules that a location is worth, since real counts are overdispersed.
    molecules: float = np.inf

    @property
    def rates(self) -> np.ndarray:
        """Genes × types: what a location of one type shows."""
        return (1 - self.background.sum()) * self.profiles + self.background[:, None]

    def on_genes(self, kept: np.ndarray) -> tuple["Mixture", np.ndarray]:
        """The mixture that fewer genes show, and the share of each type's counts that they have."""
        coverage = self.profiles[kept].sum(axis=0)
        background = self.background[kept]
        own = (1 - self.background.sum()) * np.average(coverage, weights=self.prior)
        background = background / (background.sum() + own)
        return self._replace(profiles=self.profiles[kept] / coverage, background=background), coverage


class Split(NamedTuple):
    """The counts that each type is expected to have made."""

    by_location: np.ndarray
    by_gene: np.ndarray
    #: By gene, what no type made.
    background: np.ndarray


def split(counts: sp.csr_array, mixture: Mixture, rounds: int, start: np.ndarray | None = None) -> Split:
    """Divide the counts among the types, starting from an earlier `by_location` or from equal shares."""
    shape = counts.shape[0], mixture.profiles.shape[1]
    by_location = np.zeros(shape, np.float32) if start is None else start.astype(np.float32)
    by_gene = np.zeros(mixture.profiles.shape, np.float32)
    unexplained = np.zeros(counts.shape[1], np.float32)
    _split(
        counts.indptr.astype(np.int64),
        counts.indices.astype(np.int32),
        counts.data.astype(np.float32),
        *(np.array(part, np.float32, order="C") for part in mixture[:3]),
        float(1 / mixture.molecules),
        rounds,
        by_location,
        by_gene,
        unexplained,
    )
    return Split(by_location, by_gene * mixture.profiles, unexplained * mixture.background)


def mean_shares(counts: sp.csr_array, mixture: Mixture, rounds: int) -> np.ndarray:
    """Locations × types: the posterior mean of θ."""
    weights = evidence_weights(counts, mixture.molecules)
    return normalised(weights * split(counts, mixture, rounds).by_location + mixture.prior)


def log_likelihoods(counts: sp.csr_array, rates: np.ndarray, molecules: float) -> np.ndarray:
    """Locations × the columns of `rates`, if all of a location's counts came from that one."""
    return evidence_weights(counts, molecules) * (counts @ np.log(rates).astype(np.float32))


def evidence_weights(counts: sp.csr_array, molecules: float) -> np.ndarray:
    """Locations × 1: what each molecule is worth, as in a Dirichlet-multinomial."""
    return 1 / (1 + counts.sum(axis=1)[:, None] / molecules)


def weighted(counts: sp.csr_array, weights: np.ndarray) -> sp.csr_array:
    """The first genes, as many as have weights, times those."""
    return counts[:, : len(weights)] @ sp.diags_array(weights.astype(np.float32))


def normalised(amounts: np.ndarray, axis: int = 1) -> np.ndarray:
    return amounts / np.maximum(amounts.sum(axis=axis, keepdims=True), 1e-30)


@compiled(fastmath=True)
def _split(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    profiles: np.ndarray,
    background: np.ndarray,
    prior: np.ndarray,
    overdispersion: float,
    rounds: int,
    by_location: np.ndarray,
    by_gene: np.ndarray,
    unexplained: np.ndarray,
) -> None:
    """Update `by_location`. `by_gene` and `unexplained` lack the factors `profiles` and `background`."""
    n_genes, n_types = profiles.shape
    # A location's profiles are gathered once, so that the rounds run over contiguous memory.
    gathered = np.empty((n_types + 1, n_genes), np.float32)
    ratios = np.empty(n_genes, np.float32)
    weights = np.empty(n_types, np.float32)
    for row in range(len(by_location)):
        genes = indices[indptr[row] : indptr[row + 1]]
        values = data[indptr[row] : indptr[row + 1]]
        made = by_location[row]
        total = 0.0
        for entry in range(len(genes)):
            total += values[entry]
            gathered[n_types, entry] = background[genes[entry]]
            for k in range(n_types):
                gathered[k, entry] = profiles[genes[entry], k]
        if total == 0:
            continue
        for _ in range(rounds):
            _weigh(made, prior, total, overdispersion, weights)
            for entry in range(len(genes)):
                ratios[entry] = gathered[n_types, entry] + np.float32(1e-20)
            for k in range(n_types):
                weight = weights[k]
                for entry in range(len(genes)):
                    ratios[entry] += weight * gathered[k, entry]
            for entry in range(len(genes)):
                ratios[entry] = values[entry] / ratios[entry]
            for k in range(n_types):
                taken = np.float32(0)
                for entry in range(len(genes)):
                    taken += ratios[entry] * gathered[k, entry]
                made[k] = weights[k] * taken
        for entry in range(len(genes)):
            unexplained[genes[entry]] += ratios[entry]
            for k in range(n_types):
                by_gene[genes[entry], k] += ratios[entry] * weights[k]


@compiled(fastmath=True)
def _weigh(
    made: np.ndarray, prior: np.ndarray, total: float, overdispersion: float, weights: np.ndarray
) -> None:
    """Set the weights to exp E[log θ], scaled to the types' share of the counts. At first they are equal."""
    n_made = 0.0
    all_weights = 0.0
    evidence = 1 / (1 + total * overdispersion)
    for k in range(len(made)):
        shape = evidence * made[k] + prior[k] + 1e-3
        # exp(digamma(x)) = exp(digamma(x + 1) - 1 / x), whose series is good to 0.5%.
        weights[k] = (shape + 0.5 + 1 / (24 * shape + 12)) * np.exp(-min(1 / shape, 20.0))
        n_made += made[k]
        all_weights += weights[k]
    for k in range(len(made)):
        weights[k] = weights[k] * max(n_made / total, 1e-3) / all_weights if n_made else 1 / len(made)

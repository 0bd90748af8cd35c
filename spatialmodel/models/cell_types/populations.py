"""Groups of locations that are alike, whose pooled counts say more than any one location's."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from ...spatial.patches import summing
from .defaults import CellTypeDefaults
from .mixture import log_likelihoods, normalised

#: A population's profile is shrunk to the mean by so many counts.
_PRIOR_COUNTS = 30


class Populations(NamedTuple):
    """A prior for a single cell's type: the make-up of the populations that it resembles."""

    #: Genes × populations. Each column sums to one.
    profiles: np.ndarray
    #: Populations × types: the numbers of cells.
    cells: np.ndarray

    def membership(self, counts: sp.csr_array, defaults: CellTypeDefaults) -> np.ndarray:
        evidence = log_likelihoods(counts, self.profiles, defaults.label_molecules)
        return softmax(evidence + np.log(self.cells.sum(axis=1), dtype=np.float32), axis=1)

    def probabilities(
        self, membership: np.ndarray, evidence: np.ndarray, defaults: CellTypeDefaults
    ) -> np.ndarray:
        """Cells × types, given the log likelihood of each type."""
        make_up = normalised(normalised(self.cells) + defaults.strays * normalised(self.cells > 0) + 1e-9)
        # The same counts chose the population, so a cell's own evidence counts only in part.
        return softmax(
            defaults.own_weight * evidence + np.log(membership @ make_up.astype(np.float32)), axis=1
        )


def find_populations(
    sample: sp.csr_array, genes: np.ndarray, defaults: CellTypeDefaults, rng: np.random.Generator
) -> np.ndarray:
    """All genes × populations: the summed counts of the clusters that `genes` show."""
    from sklearn.cluster import KMeans

    roots = np.sqrt(normalised(sample[:, genes].toarray()))
    roots -= roots.mean(axis=0)
    scores = roots @ np.linalg.eigh(roots.T @ roots)[1][:, -defaults.n_components :]
    # Distinct locations in an order of their own, so that the rows' does not matter.
    rows = np.unique(np.linalg.norm(roots, axis=1).round(5), return_index=True)[1]
    labels = np.zeros(len(scores), int)
    if (n_populations := min(defaults.n_populations, len(rows) // defaults.population_size)) > 1:
        clustering = KMeans(n_populations, n_init=1, max_iter=30, random_state=rng.integers(2**31))
        labels = np.unique(clustering.fit(scores[rows]).predict(scores), return_inverse=True)[1]
    return (summing(labels) @ sample).toarray().T.astype(np.float64)


def profiles_of(pooled: np.ndarray) -> np.ndarray:
    """Genes × populations, none of them zero."""
    mean = normalised(pooled.sum(axis=1, keepdims=True) + 1e-3, axis=0)
    return normalised(pooled + _PRIOR_COUNTS * mean, axis=0)


def learn_make_up(
    sample: sp.csr_array,
    pooled: np.ndarray,
    evidence: np.ndarray,
    prior: np.ndarray,
    n_types: int,
    is_unknown: np.ndarray,
    defaults: CellTypeDefaults,
) -> Populations:
    """Count each population's cells by type. `evidence` is cells × types, of log likelihoods."""
    populations = Populations(profiles_of(pooled), pooled.sum(axis=0)[:, None] + 1)
    membership = populations.membership(sample, defaults)
    types = softmax(evidence + np.log(prior), axis=1)
    # An unknown population's profile was taken from the section, and so would fit its neighbours too well.
    may_hold = np.ones((len(is_unknown), len(prior)))
    may_hold[~is_unknown, n_types:] = 0
    for _ in range(defaults.make_up_rounds):
        populations = populations._replace(cells=(membership.T @ types + 1e-3) * may_hold)
        types = populations.probabilities(membership, evidence, defaults)
    return populations

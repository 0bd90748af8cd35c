"""Checks fitted groups against the counts' own autocorrelation, which no label enters.

If a gene differs between groups that are coherent in space, its neighbours must resemble each other. Groups
that a fit drew around noise imply a resemblance that the counts do not have.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import xarray as xr

from ...data.counts import Counts
from ...spatial.moran import moran
from ...spatial.patches import indicator
from .defaults import DEFAULTS


class Partition(NamedTuple):
    """The groups of each section, as pieces, and how many edges join them."""

    #: Locations × pieces, 0 or 1; and pieces × pieces.
    members: sp.csr_array
    contacts: sp.csr_array
    #: Each piece's section and number of locations.
    section: np.ndarray
    size: np.ndarray

    @classmethod
    def of(cls, piece: np.ndarray, sections: np.ndarray, graph: sp.csr_array) -> "Partition":
        """`piece` numbers the pairs of section and group that occur, section by section."""
        members = indicator(piece)
        section = np.zeros(members.shape[1], np.int64)
        section[piece] = sections
        return cls(members, sp.csr_array(members.T @ graph @ members), section, np.bincount(piece))

    def implied_covariance(self, values: sp.csc_array, variance: np.ndarray) -> np.ndarray:
        """Each column's covariance between neighbours if it had only its pieces' means, less chance's."""
        totals = (values.T @ self.members).toarray()
        section_size = np.bincount(self.section, self.size)[self.section]
        by_section = np.add.reduceat(totals, np.flatnonzero(np.diff(self.section, prepend=-1)), axis=1)
        means = totals / self.size - by_section[:, self.section] / section_size
        by_chance = np.sum(self.contacts.diagonal() / self.size - self.contacts.sum(axis=1) / section_size)
        products = np.sum(means * (means @ self.contacts), axis=1)
        return (products - by_chance * variance) / max(self.contacts.sum(), 1)

    @property
    def is_coherent(self) -> bool:
        """Whether neighbours share a group more often than scattered labels would."""
        share = self.size / np.bincount(self.section, self.size)[self.section]
        expected = self.contacts.sum(axis=1) @ share / 2
        return self.contacts.trace() / 2 - expected > DEFAULTS.joint_threshold * np.sqrt(expected)


class Support(NamedTuple):
    """What the counts' autocorrelation says about a partition."""

    #: By gene, the largest share of a statistic that it bears out.
    kept: np.ndarray
    #: The share of all autocorrelation that the partition leaves unexplained.
    rivals: float
    #: True if the genes together have none, although the partition implies some.
    is_lacking: bool


def normalised(counts: sp.csc_array, sizes: np.ndarray) -> sp.csc_array:
    """log(1 + count / size factor)."""
    logs = np.log1p(counts.data / sizes[counts.indices])
    return sp.csc_array((logs, counts.indices, counts.indptr), shape=counts.shape)


def autocorrelation(
    counts: sp.csc_array,
    sizes: np.ndarray,
    graph: sp.csr_array,
    sections: np.ndarray,
    partition: Partition | None,
) -> dict[str, np.ndarray]:
    """Each gene's `morans_i` and `log_variance`; for a fitted partition also the `implied_i`."""
    values = normalised(counts, sizes)
    observed = moran(values, graph, sections)
    found = {"morans_i": observed.statistic, "log_variance": observed.variance}
    if partition is None:
        return found
    implied = observed._replace(covariance=partition.implied_covariance(values, observed.variance))
    return found | {"implied_i": implied.statistic}


class Morans(NamedTuple):
    """Each gene's observed and implied Moran's I. Several tables' are averaged by their `n_edges`."""

    observed: np.ndarray
    implied: np.ndarray
    #: The square of `_joint_spread`.
    joint_variance: float
    #: 0 if the partition implies nothing.
    n_edges: float

    def sums(self) -> xr.Dataset:
        """In a form that adds up over tables."""
        weighted = {"observed_i": ("examined", self.observed), "implied_i": ("examined", self.implied)}
        return float(self.n_edges) * xr.Dataset(
            {**weighted, "joint_variance": self.joint_variance, "compared_edges": 1.0}
        )

    @classmethod
    def of(cls, sums: xr.Dataset) -> "Morans":
        n_edges = float(sums["compared_edges"])
        names = "observed_i", "implied_i", "joint_variance"
        observed, implied, joint_variance = (sums[name].to_numpy() / max(n_edges, 1) for name in names)
        return cls(observed, implied, float(joint_variance), n_edges)

    def support(self) -> Support:
        """Compare the two, gene by gene and summed."""
        observed, implied, joint_variance, n_edges = self
        if not n_edges:
            return Support(np.ones(len(observed)), 1.0, False)
        error = np.sqrt(2 / n_edges)
        joint_error = error * np.sqrt(joint_variance)
        jointly = _borne_out(observed.sum(), implied.sum(), DEFAULTS.joint_threshold * joint_error)
        singly = _borne_out(observed, implied, DEFAULTS.single_threshold * error)
        kept = np.maximum(np.maximum(jointly, singly), DEFAULTS.least_kept)
        rivals = 1 - np.clip(implied.sum() / max(observed.sum(), 1e-12), 0, 1)
        return Support(kept, float(rivals), bool(kept.max() == DEFAULTS.least_kept))


def both_morans(
    fits: dict[str, np.ndarray],
    partition: Partition | None,
    counts: Counts,
    sizes: np.ndarray,
    ties: np.ndarray,
) -> Morans:
    """Make the two kinds of Moran's I that `autocorrelation` found comparable."""
    if partition is None or not (partition.is_coherent and np.isfinite(fits["morans_i"]).any()):
        return Morans(np.zeros(counts.shape[1]), np.zeros(counts.shape[1]), 0, 0)
    varies = np.isfinite(fits["morans_i"])
    sections = partition.section[partition.members.indices]
    # Centring on a section's mean makes its neighbours look a little unlike.
    section_edges = np.bincount(partition.section, partition.contacts.sum(axis=1))
    centring = np.average(1 / np.maximum(np.bincount(sections) - 1, 1), weights=section_edges)
    observed = np.where(varies, fits["morans_i"] + centring, 0)
    implied = np.where(varies, fits["implied_i"], 0)
    spread = _joint_spread(counts, sizes, sections, ties, fits["log_variance"])
    return Morans(observed, implied, spread**2, partition.contacts.sum())


def _borne_out(observed: np.ndarray, implied: np.ndarray, threshold: float) -> np.ndarray:
    """The root of observed over implied, at most 1. What chance could give is taken off first."""
    beyond = np.maximum(observed, max(threshold, 1e-12))
    trusted = np.where(observed > threshold, beyond - threshold**2 / beyond, 0)
    return np.sqrt(np.minimum(DEFAULTS.implied_slack * trusted / np.maximum(implied, 1e-12), 1))


def _joint_spread(
    counts: Counts, sizes: np.ndarray, sections: np.ndarray, ties: np.ndarray, variance: np.ndarray
) -> float:
    """The standard deviation of Σ x·y over standardised genes, between two locations taken at random.

    It is the root of the number of genes, and more where they are correlated. Differences within a section
    stand in for centred values, and stay sparse.
    """
    rows = np.sort(np.argsort(ties)[: DEFAULTS.correlation_sample])
    order = np.lexsort((ties[rows], sections[rows]))
    weights = np.divide(1, variance, out=np.zeros(len(variance)), where=variance > 0)
    values = normalised(sp.csc_array(counts.select(rows)), sizes[rows]).tocsr()
    # SciPy takes rows by position several times faster than by a slice.
    differences = values[order[1:]] - values[order[:-1]]
    pairs = np.arange(differences.shape[0])
    products = differences[pairs[2:]].multiply(differences[pairs[:-2]]) @ weights / 2
    section = sections[rows][order]
    products = products[section[3:] == section[:-3]]
    independent = np.count_nonzero(weights)
    return float(np.sqrt(max(np.sum(products**2) / max(len(products), 1), independent)))

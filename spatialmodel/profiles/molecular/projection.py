"""From counts to scores: normalise, take away what depth alone would give, and project."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaln, xlogy

from ...data.counts import Counts

#: Expected values are worked out at this many depths for each doubling, and interpolated between.
_DEPTHS_PER_OCTAVE = 2
#: Above this mean, a count is nearly normal, and two points stand in for the sum over its values.
_LARGE_MEAN = 12


class Projection(NamedTuple):
    """A linear map of some genes' log-normalised counts."""

    columns: np.ndarray
    #: Scalings × genes × components.
    loadings: np.ndarray
    #: The total that each location is scaled to.
    depth: float
    #: Each gene's share of all counts. None leaves the effect of depth in the scores.
    shares: np.ndarray | None

    def apply(self, counts: sp.csr_array, totals: np.ndarray) -> list[np.ndarray]:
        """Locations × components, for each scaling."""
        loadings = np.hstack(list(self.loadings))
        # By columns, the sums follow the order of `columns`, whatever the table's is.
        scores = normalise(counts, totals, self.columns, self.depth).tocsc() @ loadings
        if self.shares is not None:
            weights, expected = expected_at_depth(totals, self.shares, self.depth)
            scores -= weights @ (expected @ loadings)
        return np.hsplit(scores, len(self.loadings))


def fingerprint_counts(counts: Counts) -> np.ndarray:
    """A number for each location that depends on its own counts alone, exactly."""
    return 1_009 * counts.margins.location_totals + counts.margins.location_detections


def normalise(counts: sp.csr_array, totals: np.ndarray, columns: np.ndarray, depth: float) -> sp.csr_array:
    """log2(1 + counts scaled to `depth`) of some genes, in their order."""
    values = counts[:, columns]
    values.data *= np.repeat((depth / totals).astype(np.float32), np.diff(values.indptr))
    values.data = np.log2(1 + values.data)
    return values


def expected_at_depth(
    totals: np.ndarray, shares: np.ndarray, depth: float
) -> tuple[sp.csr_array, np.ndarray]:
    """What `normalise` would give on average if every location had the mean profile, as two factors.

    The logarithm of a few counts is biased low, so a dry patch would otherwise look like another tissue.

    Returns
    -------
    Locations × depths, the weights of an interpolation, and depths × genes.
    """
    position = _DEPTHS_PER_OCTAVE * np.log2(totals)
    below = np.floor(position)
    nodes, node = np.unique(np.concatenate([below, below + 1]), return_inverse=True)
    nearness = np.concatenate([below + 1 - position, position - below]).astype(np.float32)
    weights = sp.csr_array((nearness, (np.tile(np.arange(len(totals)), 2), node)))
    expected = [mean_log(shares * total, depth / total) for total in 2 ** (nodes / _DEPTHS_PER_OCTAVE)]
    return weights, np.array(expected, np.float32)


def mean_log(means: np.ndarray, factor: float) -> np.ndarray:
    """E log2(1 + factor · x) for Poisson x."""
    counts = np.arange(3 * _LARGE_MEAN)[:, None]
    chances = np.exp(xlogy(counts, means) - means - gammaln(counts + 1))
    summed = (chances * np.log2(1 + factor * counts)).sum(axis=0)
    points = np.maximum(means + np.sqrt(means) * np.array([[-1], [1]]), 0)
    return np.where(means < _LARGE_MEAN, summed, np.log2(1 + factor * points).mean(axis=0))

"""A region's shares of cell types, with intervals that allow for how unevenly the types lie in it.

Cells are not independent draws: types come in patches and gradients, and the next section cuts them
elsewhere. So the region is cut into a few compact blocks, and the spread between those says how many
independent cells it is worth, as in a clustered survey (Korn and Graubard 1998).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from ..spatial.patches import summing

#: Fewer and larger blocks see wider patterns, but estimate their own spread less well.
BLOCKS = 6


class Shares(NamedTuple):
    """Each type's share of a region's cells, and the number of independent cells that it rests on."""

    mean: np.ndarray
    effective_cells: np.ndarray

    def quantile(self, level: float | np.ndarray) -> np.ndarray:
        """Of the beta distribution that Jeffreys' prior gives."""
        return stats.beta.ppf(level, *self._shape)

    def cumulative(self, share: np.ndarray) -> np.ndarray:
        return stats.beta.cdf(share, *self._shape)

    @property
    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """The 95% interval. It reaches 0 for a type that is absent, and 1 for the only one."""
        return np.minimum(self.quantile(0.025), self.mean), np.maximum(self.quantile(0.975), self.mean)

    @property
    def _shape(self) -> tuple[np.ndarray, np.ndarray]:
        return self.mean * self.effective_cells + 0.5, (1 - self.mean) * self.effective_cells + 0.5


def estimate_shares(counts: np.ndarray, coordinates: np.ndarray, sections: np.ndarray) -> Shares:
    """`counts` is one region's locations × types. Without any cell, its shares are missing."""
    occupied = counts.any(axis=1)
    if not occupied.any():
        return Shares(np.full(counts.shape[1], np.nan), np.zeros(counts.shape[1]))
    counts = counts[occupied]
    mean = counts.sum(axis=0) / counts.sum()
    by_block = summing(_blocks(coordinates[occupied], sections[occupied])) @ counts
    worth = [np.full(len(mean), counts.sum()), _worth(counts, mean), _worth(by_block, mean)]
    return Shares(mean, np.min(worth, axis=0))


def probability_richer(regions: Sequence[Shares]) -> np.ndarray:
    """Regions × regions × types: the probability that a type's share is larger in the first region."""
    levels = (np.arange(100)[:, None] + 0.5) / 100
    quantiles = np.stack([region.quantile(levels) for region in regions])
    richer = np.stack([other.cumulative(quantiles).mean(axis=1) for other in regions], axis=1)
    # Averaging both ways of integrating makes the two orders of a pair add up to one.
    return (richer + 1 - richer.transpose(1, 0, 2)) / 2


def _worth(counts: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The number of independent cells that would give the shares the variance that these rows show."""
    totals = counts.sum(axis=1)
    if len(counts) == 1:
        return np.ones(len(mean))
    weights = totals / totals.sum()
    residuals = counts / totals[:, None] - mean
    # A heavy row pulls the mean towards itself, which hides some of its residual.
    variance = (weights**2 / (1 - weights)) @ residuals**2
    freedom = max(1 / (weights**2).sum() - 1, 1)
    variance *= (stats.t.isf(0.025, freedom) / stats.norm.isf(0.025)) ** 2
    return np.divide(mean * (1 - mean), variance, out=np.full(len(mean), np.inf), where=variance > 0)


def _blocks(coordinates: np.ndarray, sections: np.ndarray) -> np.ndarray:
    """Start from whole sections, and halve the largest block across its length until there are enough."""
    blocks = np.unique(sections, return_inverse=True)[1]
    for new in range(blocks.max() + 1, BLOCKS):
        rows = np.flatnonzero(blocks == np.bincount(blocks).argmax())
        centred = coordinates[rows] - coordinates[rows].mean(axis=0)
        along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
        if not np.ptp(along):
            break
        blocks[rows[along > 0]] = new
    return blocks

"""A rule for choosing the number of domains."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import spatialmodel as sm
from spatialmodel.models.domains import Candidates


@dataclass(frozen=True)
class MostStable(sm.Criterion):
    """The number of domains on which independent searches agree best.

    Too few domains can be merged in several ways, and too many divide noise, so the searches then differ.

    Parameters
    ----------
    least
        The adjusted Rand index that a division must exceed. If none does, the tissue is one domain.
    tolerance
        Each further domain may cost this much of that index.
    smallest
        The least share of the sites in a domain. A speck would leave the index as it was.
    """

    name: ClassVar[str] = "most_stable"
    least: float = 0.6
    tolerance: float = 0.01
    smallest: float = 0.05

    def score(self, candidates: Candidates) -> np.ndarray:
        # All searches agree on one domain, which says nothing for it.
        stability = np.where(candidates.n_domains == 1, self.least, candidates.stability)
        shares = [_smallest_share(candidates.partitions[k]) for k in candidates.n_domains]
        return (stability + self.tolerance * candidates.n_domains) * (np.array(shares) >= self.smallest)


def _smallest_share(partitions: np.ndarray) -> float:
    return float(np.median([np.bincount(labels).min() for labels in partitions]) / partitions.shape[1])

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
    """

    name: ClassVar[str] = "most_stable"
    least: float = 0.6
    tolerance: float = 0.002

    def score(self, candidates: Candidates) -> np.ndarray:
        # All searches agree on one domain, which says nothing for it.
        stability = np.where(candidates.n_domains == 1, self.least, candidates.stability)
        return stability + self.tolerance * candidates.n_domains

"""A prior on a module's loadings."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import erfcx, expit, log_ndtr, logit

import spatialmodel as sm
from spatialmodel.models.modules import Loadings


@dataclass(frozen=True)
class OneSided(sm.LoadingPrior):
    """π · HalfNormal(v) + (1 − π) · δ₀: all of a module's genes rise together, so it reads as one programme.

    π and v are learnt by one step of EM at each update. A map's sign is arbitrary, so the side is too:
    it is that of the largest estimates.
    """

    name: ClassVar[str] = "one_sided"

    def posterior(self, estimate: np.ndarray, precision: np.ndarray, state: Any = None) -> Loadings:
        if state is None:
            state = (-1.0 if np.sum(estimate**3) < 0 else 1.0), 0.1, np.max(estimate**2 + 1 / precision) / 4
        side, share, slab = state
        # Given membership, a loading is normal with this spread and z-score, cut off at zero.
        spread = (precision + 1 / slab) ** -0.5
        z = side * estimate * precision * spread
        log_odds = logit(share) + np.log(2 * spread / np.sqrt(slab)) + z**2 / 2 + log_ndtr(z)
        pip = expit(log_odds)
        first = z + np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))
        mean = side * pip * spread * first
        square = pip * spread**2 * (1 + z * first)

        log_evidence = np.sum(np.log1p(-share) + np.logaddexp(0, log_odds))
        divergence = np.sum(precision * (estimate * mean - square / 2)) - log_evidence
        learnt = side, (pip.sum() + 1) / (len(pip) + 2), (square.sum() + slab) / (pip.sum() + 1)
        return Loadings(mean, np.maximum(square - mean**2, 0), pip, float(divergence), learnt)

"""Allows for domains that were drawn to fit the very counts being tested.

Each gene pulls the borders its own way, so its statistic is too large by a factor 1 + χ·a. Here a is the
gene's chance variation along the contrast, and χ says how easily the borders give way. Two things limit χ,
and neither needs to know how the domains were found:

- The bulk of the genes. If the domain is an artefact they are all inflated alike, and χ is what brings
  them back to the standard normal. That is too much when most genes really differ.
- The gene's share of the evidence. A border that other genes hold firmly cannot give way to this one.
"""

import numpy as np
from scipy.special import entr
from scipy.stats import norm

#: Genes are calibrated in up to eight strata of abundance, since an embedding may weigh them by it.
_STRATA, _STRATUM_GENES = 8, 40
_LEVEL = 0.5


def shrinkage(
    z: np.ndarray,
    deviance: np.ndarray,
    inflation: np.ndarray,
    smooth_share: np.ndarray,
    abundance: np.ndarray,
    sides: tuple[int, int],
    n_border: int,
) -> np.ndarray:
    """Return the factor, from 0 to 1, that takes the selection out of each tested gene's statistic `z`.

    `inflation` is the spatial variance over the independent one, `sides` the numbers of locations inside
    and outside, and `n_border` how many of them touch the other side.
    """
    n = sum(sides)
    explained = deviance / (1 + deviance / n)
    evidence = max(np.sum(explained - inflation), 1e-9)
    # Noise can move only the locations at a border. A smooth field can move the whole partition.
    undecided = n * entr(np.array(sides) / n).sum()
    pull = smooth_share * undecided + (1 - smooth_share) * min(n_border, undecided)
    # Moved borders draw the other genes along, which at most doubles the direct pull.
    least = 1 - 2 * pull / evidence

    give = np.full(len(z), _give(z, inflation))
    n_strata = np.clip(len(z) // _STRATUM_GENES, 1, _STRATA)
    stratum = np.searchsorted(np.quantile(abundance, np.arange(1, n_strata) / n_strata), abundance)
    for members in (stratum == each for each in np.unique(stratum)):
        give[members] = np.maximum(give[members], _give(z[members], inflation[members]))
    return np.maximum(1 / (1 + give * inflation), least)


def _give(z: np.ndarray, leverage: np.ndarray) -> float:
    """The χ at which half of the genes, weighed by what they say about it, lie within the normal quartiles."""
    needed = (np.abs(z) / norm.isf((1 - _LEVEL) / 2) - 1) / leverage
    return max(float(np.quantile(needed, _LEVEL, weights=leverage, method="inverted_cdf")), 0)

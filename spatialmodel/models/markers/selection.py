"""Allows for domains that were drawn to fit the very counts being tested.

Each gene pulls the borders its own way, so its statistic is too large by a factor 1 + χ·a. Here a is the
gene's chance variation along the contrast, and χ says how easily the borders give way. Two things limit χ,
and neither needs to know how the domains were found:

- The bulk of the genes. If the domain is an artefact they are all inflated alike, and χ is what brings
  them back to the standard normal. That is too much when most genes really differ.
- The gene's share of the evidence. A border that other genes hold firmly cannot give way to this one, or to
  the programme that it varies with.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import entr
from scipy.stats import norm

#: Genes are calibrated in strata of abundance too, since an embedding may weigh them by it.
_STRATA, _STRATUM_GENES = 8, 40


class Genes(NamedTuple):
    """The tested genes that the labels were fitted to, in one contrast."""

    #: The size of the effect in standard errors.
    z: np.ndarray
    deviance: np.ndarray
    #: The spatial variance of the effect over the independent one.
    inflation: np.ndarray
    smooth_share: np.ndarray
    abundance: np.ndarray


def shrinkage(genes: Genes, side: np.ndarray, score: np.ndarray, graph: sp.csr_array) -> np.ndarray:
    """Return the factor, from 0 to 1, that takes the selection out of each gene's statistic.

    `side` is 1 inside, 0 outside and -1 elsewhere. `score` is the residual of the genes' joint score for
    the contrast, scaled so that independent genes would give it a variance of 1.
    """
    n, used = np.count_nonzero(side >= 0), side >= 0
    # How much more the domain explains than chance would, summed over the genes.
    evidence = max(np.sum(genes.deviance / (1 + genes.deviance / n) - genes.inflation), 1e-9)
    for_field, for_noise = _freedom(side, graph)
    own = genes.smooth_share * for_field + (1 - genes.smooth_share) * for_noise
    # Co-expressed genes pull together.
    smooth = max(np.mean((score * (graph @ score))[used]) / max(graph.nnz / len(side), 1), 0)
    freedom = np.maximum(own, smooth * for_field + (np.mean(score[used] ** 2) - smooth) * for_noise)
    # Where selection alone could supply all the evidence, a few genes may have drawn the domain between them.
    level = 0.5 + 0.45 * min(freedom.mean() / evidence, 1) ** 2
    bulk = 1 / (1 + _give(genes, level) * genes.inflation)
    return np.maximum(bulk, 1 - _own_share(freedom, evidence, genes.inflation.sum()))


def _freedom(side: np.ndarray, graph: sp.csr_array) -> tuple[float, float]:
    """How many choices of label a smooth field can sway, and how many independent noise can.

    A field can move the whole partition. Noise has a say once in each patch of the partition, and the
    number of patches grows as the square of the border's length.
    """
    inside, outside = side == 1, side == 0
    sizes = np.array([inside.sum(), outside.sum()])
    entropy = sizes.sum() * entr(sizes / sizes.sum()).sum()
    n_border = np.sum((inside & (graph @ ~inside > 0)) | (outside & (graph @ ~outside > 0)))
    return entropy, min(entropy, n_border**2 / (3 * entropy))


def _own_share(freedom: np.ndarray, evidence: float, chance: float) -> np.ndarray:
    """The share ρ of a gene's statistic that is its own doing, as in a spiked covariance model.

    It is the smaller root of evidence = freedom / ρ + chance · ρ / (1 − ρ). Evidence that noise alone could
    reach has no root, and gets the value at which the two roots would meet.
    """
    middle = evidence + freedom
    return 2 * freedom / (middle + np.sqrt(np.maximum(middle**2 - 4 * freedom * (evidence + chance), 0)))


def _give(genes: Genes, level: float) -> np.ndarray:
    """Each gene's χ: the larger of its stratum's and that of all the genes."""
    needed = (genes.z / norm.isf((1 - level) / 2) - 1) / genes.inflation
    n_strata = np.clip(len(needed) // _STRATUM_GENES, 1, _STRATA)
    edges = np.quantile(genes.abundance, np.arange(1, n_strata) / n_strata)
    stratum, give = np.searchsorted(edges, genes.abundance), np.zeros(len(needed))
    for members in [stratum >= 0, *(stratum == each for each in np.unique(stratum))]:
        # At this χ, the share `level` of the genes lie where as many standard normals would.
        enough = np.quantile(needed[members], level, weights=genes.inflation[members], method="inverted_cdf")
        give[members] = np.maximum(give[members], enough)
    return give

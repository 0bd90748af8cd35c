"""Allows for groups, or an axis, that were fitted to the very counts being tested.

Each gene pulls the borders its own way, and so do the genes that vary with it. That makes its statistic too
large. The pull is measured from the counts and the present labels, so it does not matter which method drew
them, or whether they were edited since.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import brentq
from scipy.special import entr

from .defaults import DEFAULTS


class Evidence(NamedTuple):
    """What each tested gene says about one contrast."""

    #: The effect in standard errors, and what it explains with locations taken as independent.
    z: np.ndarray
    deviance: np.ndarray
    #: The spatial variance of the effect over the independent one, which is the deviance that chance gives.
    inflation: np.ndarray
    #: The share of the gene's residual variance that is smooth.
    smooth_share: np.ndarray
    #: Whether the fit read the gene. The others can still vary with those that it read.
    fitted: np.ndarray


def kept_share(genes: Evidence, supplied: np.ndarray, n_locations: int) -> np.ndarray:
    """The share of each gene's statistic that the fitting does not explain.

    `supplied` is the deviance that a fit could have drawn from the gene and its like in uniform tissue. It
    is weighed against what the fitted genes explain beyond chance. At worst the contrast is an artefact.
    """
    return np.maximum(1 - _pull(genes, supplied, n_locations), _kept_if_artefact(genes))


def kept_along_axis(shapes: list[Evidence], smoothness: float, n_locations: int) -> np.ndarray:
    """Genes × shapes: `kept_share` for an axis whose Moran's I is `smoothness`.

    The axis is judged as a whole, by its strongest shape. An axis drawn in uniform tissue is a leading
    eigenvector of chance, and explains (√own + √chance)² as in a spiked covariance model.
    """
    genes = max(shapes, key=lambda shape: _beyond_chance(shape, n_locations))
    own = n_locations * (genes.smooth_share + (1 - genes.smooth_share) * (1 - np.clip(smoothness, 0, 1)))
    supplied = own + 2 * np.sqrt(own * genes.inflation[genes.fitted].sum())
    pull = _pull(genes, supplied, n_locations)
    return np.column_stack([np.maximum(1 - pull, _kept_if_artefact(shape)) for shape in shapes])


def _pull(genes: Evidence, supplied: np.ndarray, n_locations: int) -> np.ndarray:
    # A gene that drew the borders alone has hidden part of its field in them.
    supplied = supplied * (1 + _own_share(genes) ** 2)
    return np.minimum(supplied / _beyond_chance(genes, n_locations), 1) ** DEFAULTS.pull_power


def _beyond_chance(genes: Evidence, n_locations: int) -> float:
    """What the fitted genes explain together. No gene can explain more than its own variance."""
    bounded = genes.deviance / (1 + genes.deviance / n_locations)
    return max(float(np.sum((bounded - genes.inflation)[genes.fitted])), 1e-9)


class Border(NamedTuple):
    """Sums over the locations of one contrast, which add up over sections."""

    #: The number of locations that touch the other side.
    n_touching: float
    #: The genes' joint score for the contrast: at how many locations it is known, and the sums of its
    #: residual's squares and of that residual's products with the neighbours' mean.
    n_scored: float
    squares: float
    products: float

    @classmethod
    def of(cls, side: np.ndarray, score: np.ndarray | None, graph: sp.csr_array) -> "Border":
        """`side` is 1 inside, 0 outside and -1 elsewhere. Independent genes give `score` a variance of 1."""
        inside = side == 1
        outside = side == 0
        n_touching = np.sum((inside & (graph @ ~inside > 0)) | (outside & (graph @ ~outside > 0)))
        if score is None:
            return cls(n_touching, 0, 0, 0)
        used = side >= 0
        products = np.sum((score * (graph @ score))[used]) / max(graph.nnz / len(side), 1)
        return cls(n_touching, used.sum(), np.sum(score[used] ** 2), products)


def supplied_by_borders(genes: Evidence, sizes: np.ndarray, border: Border, rivals: float) -> np.ndarray:
    """The deviance that moving a group's borders could draw from each gene, or from its programme.

    `sizes` are the two sides' numbers of locations. `rivals` is the share of the tissue's spatial variation
    that the groups leave, among which the fit could have chosen other fields.

    A smooth field can sway the whole partition. Noise has a say once in each patch of the partition, and the
    number of patches grows as the square of the border's length.
    """
    entropy = sizes.sum() * entr(sizes / sizes.sum()).sum()
    n_patches = min(entropy, border.n_touching**2 / (DEFAULTS.border_per_patch * entropy))
    for_field = entropy * DEFAULTS.field_gain * rivals
    for_noise = n_patches * DEFAULTS.noise_gain
    alone = genes.smooth_share * for_field + (1 - genes.smooth_share) * for_noise
    smooth = max(border.products / max(border.n_scored, 1), 0)
    rough = border.squares / max(border.n_scored, 1) - smooth
    return np.maximum(alone, smooth * for_field + rough * for_noise)


def _kept_if_artefact(genes: Evidence) -> np.ndarray:
    """Shrink the statistics to a mean square of 1, each by 1 + χ × its chance variation.

    Among few genes, one can draw the borders alone and still stand out. So each also loses the share of the
    deviance that is its own.
    """
    z = genes.z[genes.fitted]
    inflation = genes.inflation[genes.fitted]

    def excess(give: float) -> float:
        return float(np.average((z / (1 + give * inflation)) ** 2, weights=inflation) - 1)

    # No inflation is below 1, so the largest statistic is a χ that is too large.
    give = brentq(excess, 0, np.abs(z).max()) if excess(0) > 0 else 0
    return np.maximum(1 - _own_share(genes), DEFAULTS.least_kept) / (1 + give * genes.inflation)


def _own_share(genes: Evidence) -> np.ndarray:
    deviance = np.abs(genes.deviance) * genes.fitted
    return deviance / max(deviance.sum(), 1e-9)

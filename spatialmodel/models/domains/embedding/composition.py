"""Judges the counts of nuclei or cells by class: how noisy they are, and whether they know the domains."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ....spatial.patches import summing
from ..defaults import WeightDefaults
from .observations import Observations


class ImageNoise(NamedTuple):
    #: The variance of a location's class counts, over the multinomial's.
    overdispersion: float
    #: The same for a domain's totals. Neighbours with alike residuals repeat each other's evidence.
    of_totals: float
    #: From 0 to 1: whether neighbours resemble each other, as they must if the image knows the domains.
    relevance: float


def image_noise(counts: np.ndarray, labels: np.ndarray, graph: sp.csr_array, least_z: float) -> ImageNoise:
    """Judge class counts by their Pearson residuals, within `labels` and overall."""
    labels = np.unique(labels, return_inverse=True)[1]
    within = pearson_residuals(counts, labels)
    occupied = np.count_nonzero(counts.any(axis=1))
    classes = np.count_nonzero(summing(labels) @ counts, axis=1)
    sites = np.bincount(labels, counts.any(axis=1))
    degrees_of_freedom = max(np.maximum(sites - 1, 0) @ np.maximum(classes - 1, 0), 1)
    own = (within**2).sum()
    shared = max((within * (graph @ within)).sum(), 0)
    # Shares that were never counts can vary less than counts do. They are worth no more for that.
    ratios = [float(max(chi_squared / degrees_of_freedom, 1)) for chi_squared in (own, own + shared)]
    overall = pearson_residuals(counts, np.zeros_like(labels))
    spread = np.sqrt(2 * graph.nnz * ((overall.T @ overall / len(counts)) ** 2).sum())
    z = (overall * (graph @ overall)).sum() / spread if spread > 0 and occupied > 1 else 0
    return ImageNoise(ratios[0], ratios[1], float(1 - (least_z / max(z, least_z)) ** 2))


def pearson_residuals(counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Sites × classes, against the shares of each site's label."""
    totals = summing(labels) @ counts
    expected = (totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-12))[labels]
    expected *= counts.sum(axis=1, keepdims=True)
    return (counts - expected) / np.sqrt(np.maximum(expected, 1e-12))


def nuclear_density(data: Observations) -> np.ndarray:
    """The root of each site's number of nuclei, relative to its section's mean, as one column.

    Shares alone cannot tell fat from dense stroma. Sections differ in how their nuclei were found.
    """
    roots = np.sqrt(data.composition.sum(axis=1, keepdims=True))
    sections = data.layout.sections
    seen = ~_unimaged(data)[:, None]
    total = summing(sections)
    means = (total @ roots / np.maximum(total @ seen.astype(float), 1))[sections]
    return (seen * (roots - means) / np.maximum(means, 1e-12)).astype(np.float32)


def density_is_informative(data: Observations, defaults: WeightDefaults) -> bool:
    """One cell a site leaves nothing to learn from the totals, and a cropped image's edge would mislead."""
    varies = np.median(np.abs(nuclear_density(data))) > defaults.least_density_change
    return bool(varies and _unimaged(data).mean() < defaults.most_unimaged)


def _unimaged(data: Observations) -> np.ndarray:
    """Sites with no nucleus in or beside them, which more likely lie outside the image than in fat."""
    totals = data.composition.sum(axis=1)
    return totals + data.graph @ totals == 0

"""Tells whether another section's tissue is of a kind that a fit saw, by all its genes.

The embedding cannot: the genes that mark a new kind of tissue did not vary in the fit, and have no loadings.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import nnls

from ...core.tissue import match_genes
from .profiles import Technique

#: Profiles are compared on this many genes, as log2(1 + counts per `_DEPTH` for each gene).
_GENES = 2_000
_DEPTH = 2
#: Sections whose mean profiles correlate less than this are of different organs.
_SAME_ORGAN = 0.6
#: A new kind of tissue differs from the fit's by this share of the variance between those, and by this many
#: times what the section's median group does.
_NOVELTY = 0.25
_TIMES_TYPICAL = 3


class Comparison(NamedTuple):
    """How groups of a section's locations compare with those of a fit."""

    is_same_organ: bool
    #: The variance between the section's groups, over that between the fit's.
    variety: float
    #: For each group: whether it lies far from every blend of the fit's groups.
    is_new: np.ndarray


def sum_counts(technique: Technique, groups: np.ndarray, n_groups: int) -> xr.DataArray:
    """Groups × the genes that every section measured."""
    assert technique.counts is not None
    totals = technique.counts.totals_by(groups, n_groups)[:, technique.genes.to_numpy()]
    names = technique.genes.index.to_numpy(dtype=object)
    return xr.DataArray(totals.astype(np.float32), {"measured_gene": names}, ("group", "measured_gene"))


def compare(own: xr.DataArray, fitted: xr.DataArray) -> Comparison:
    """Compare two results of `sum_counts`, allowing for a shift of all of `own`'s groups."""
    columns = match_genes(fitted["measured_gene"].to_numpy(), pd.Index(own["measured_gene"].to_numpy()))
    counts = [own.to_numpy()[:, columns[columns >= 0]], fitted.to_numpy()[:, columns >= 0]]
    totals = [np.maximum(side.sum(axis=1, keepdims=True, dtype=np.float64), 1) for side in counts]
    highest = np.vstack([side / total for side, total in zip(counts, totals, strict=True)]).max(axis=0)
    genes = np.argsort(-highest, kind="stable")[:_GENES]
    (profiles, noise), (known, known_noise) = (
        _profiles(side[:, genes], total) for side, total in zip(counts, totals, strict=True)
    )
    variance = max(known.var(axis=0).sum() - known_noise.mean(), known_noise.mean(), 1e-9)

    shift = np.zeros(len(genes))
    for _ in range(3):
        residuals = np.array([_outside_hull(profile - shift, known) for profile in profiles])
        shift += np.median(residuals, axis=0)
    novelty = ((residuals - np.median(residuals, axis=0)) ** 2).sum(axis=1) - noise
    means = [np.log1p(_DEPTH * side.sum(axis=0) / max(side.sum(axis=0).mean(), 1e-9)) for side in counts]
    correlation = np.corrcoef(*means)[0, 1] if len(genes) > 2 else 1
    variety = (profiles.var(axis=0).sum() - noise.mean()) / variance
    is_new = novelty > _NOVELTY * variance + _TIMES_TYPICAL * max(np.median(novelty), 0)
    return Comparison(bool(correlation >= _SAME_ORGAN), float(variety), is_new)


def _profiles(counts: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's log profile, and the squared length of its Poisson noise."""
    factor = _DEPTH * counts.shape[1] / totals
    scaled = counts * factor
    return np.log2(1 + scaled), (scaled * factor / ((1 + scaled) * np.log(2)) ** 2).sum(axis=1)


def _outside_hull(point: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The difference from the nearest convex blend of `corners`."""
    differences = (corners - point).T
    # Least squares with this last row gives the right weights, but for their sum.
    weights = nnls(
        np.vstack([differences, np.ones(len(corners))]), np.r_[np.zeros(len(point)), 1], maxiter=10_000
    )[0]
    return -differences @ weights / weights.sum()

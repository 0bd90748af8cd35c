"""Finds populations of the section that are none of the expected types.

One location's counts cannot tell another type from the other platform's bias. So similar locations are
pooled, and only the differences between pools are compared with the differences between types.
"""

import numpy as np
from scipy.optimize import nnls

from .defaults import CellTypeDefaults
from .expectations import Expectations
from .marker_lists import BuiltIn
from .mixture import normalised
from .populations import profiles_of

#: The genes by which a population is known.
_OWN_GENES = 15


def are_unknown(
    pooled: np.ndarray, expected: Expectations, are_spots: bool, defaults: CellTypeDefaults
) -> np.ndarray:
    """Mark the populations that no mixture of the types accounts for. `pooled` is genes × populations."""
    if pooled.shape[1] < 3:
        return np.zeros(pooled.shape[1], bool)
    genes = expected.is_marker | own_genes(pooled, expected.is_known).any(axis=1)
    profiles = profiles_of(pooled[genes])
    rates = expected.rates[genes] / expected.rates[genes].sum(axis=0).mean()
    # A tumour's clones have genes that no reference has, but keep the markers of their type.
    least = defaults.spot_variant_level if are_spots else defaults.cell_variant_level
    level = _marker_level(profiles, rates)
    if expected.counts is None:
        return level < defaults.marker_strictness * least
    return (level < least) & (_fit_to_types(profiles, rates, defaults) < defaults.least_fit)


def are_lacking(
    pooled: np.ndarray, expected: Expectations, built_in: BuiltIn, defaults: CellTypeDefaults
) -> np.ndarray:
    """Mark the populations of a built-in type that a reference lacks.

    Doublets give some type of the reference a little of the missing one's genes, and so the same fold
    changes. But that type bears another name, and has far less of them.
    """
    markers = built_in.markers[expected.is_known]
    is_shown = markers.sum(axis=0) > 1
    markers, evident = markers[:, is_shown], np.flatnonzero(built_in.is_evident[is_shown])
    if pooled.shape[1] < 3 or not len(evident):
        return np.zeros(pooled.shape[1], bool)
    profiles, rates = profiles_of(pooled[expected.is_known]), expected.rates[expected.is_known]
    names = evident[_names(profiles, markers[:, evident])]
    levels = (markers.T @ profiles) / (markers.T @ rates).max(axis=1, keepdims=True)
    is_far_richer = levels[names, np.arange(len(names))] > defaults.lacking_level
    return is_far_richer & ~np.isin(names, _names(rates, markers))


def own_genes(pooled: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Genes × populations: mark those of the masked genes that each population has most in excess."""
    mean = normalised(pooled.sum(axis=1, keepdims=True), axis=0)
    excess = among[:, None] * _excess(normalised(pooled, axis=0), mean)
    n_genes = min(_OWN_GENES, len(excess))
    return (excess >= np.partition(excess, -n_genes, axis=0)[-n_genes]) & (excess > 0)


def _names(profiles: np.ndarray, markers: np.ndarray) -> np.ndarray:
    """For each profile, the type whose markers are most raised over their lower quartiles."""
    raised = np.log(profiles / np.quantile(profiles, 0.25, axis=1, keepdims=True))
    return (raised.T @ markers / np.sqrt(markers.sum(axis=0))).argmax(axis=1)


def _marker_level(profiles: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Each population's highest level of a type's markers, as a share of that in the richest population."""
    mean = rates.mean(axis=1, keepdims=True)
    weights = _excess(rates, mean) * (rates > min(2, 0.75 * rates.shape[1]) * mean)
    levels = (profiles / profiles.max(axis=1, keepdims=True)).T @ weights
    return (levels / levels.max(axis=0).clip(1e-30)).max(axis=1)


def _fit_to_types(profiles: np.ndarray, rates: np.ndarray, defaults: CellTypeDefaults) -> np.ndarray:
    """How well a reference's types account for the genes that set each population apart."""
    contrasts = rates / rates.mean(axis=1, keepdims=True)
    baselines = _baselines(profiles, contrasts)
    correlations = [_correlation(*own, contrasts) for own in zip(profiles.T, baselines.T, strict=True)]
    # The genes that mark a type which the reference lacks are scarce in all of its types.
    in_reference = np.log(rates.max(axis=1) / profiles.max(axis=1))
    return correlations + defaults.level_weight * in_reference @ normalised(
        _excess(profiles, baselines), axis=0
    )


def _baselines(profiles: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """What each population is compared with: the mean of itself and of each type's likeliest population.

    Against the section's mean, the variants of a type that fills most of it would lose their markers.
    """
    mean = profiles.mean(axis=1, keepdims=True)
    likeness = _standardised(profiles / mean, np.sqrt(mean)).T @ _standardised(contrasts, np.sqrt(mean))
    is_likeliest = np.isin(np.arange(len(likeness)), likeness.argmax(axis=0))
    summed = profiles[:, is_likeliest].sum(axis=1, keepdims=True) + profiles * ~is_likeliest
    return normalised(summed, axis=0)


def _correlation(profile: np.ndarray, baseline: np.ndarray, contrasts: np.ndarray) -> float:
    """Of a population's fold changes with the best mixture of the types'."""
    weights = np.sqrt(baseline)[:, None]
    own = _standardised((profile / baseline)[:, None], weights)[:, 0]
    return float(np.sqrt(max(1 - nnls(_standardised(contrasts, weights), own)[1] ** 2, 0)))


def _standardised(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Columns whose products are weighted correlations."""
    centred = np.sqrt(weights) * (values - (weights * values).sum(axis=0) / weights.sum())
    return centred / np.linalg.norm(centred, axis=0).clip(1e-30)


def _excess(profiles: np.ndarray, baselines: np.ndarray) -> np.ndarray:
    """Each gene's Poisson deviance from the baseline, where it lies above that."""
    ratios = np.maximum(profiles / baselines.clip(1e-30), 1)
    return baselines * (ratios * np.log(ratios) - ratios + 1)

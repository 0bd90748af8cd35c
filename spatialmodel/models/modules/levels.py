"""A module's level in a section, from the section's mean counts. It makes maps comparable between sections.

Gene g's mean is taken as depth × batch effect × reference mean × (1 + Σ level · fold). A batch effect belongs
to one gene, and a level to all of a module's leading genes at once, which tells them apart.
"""

import numpy as np
from scipy.stats import median_abs_deviation

from .defaults import ModuleDefaults


def section_levels(
    totals: np.ndarray, expected: np.ndarray, fold: np.ndarray, defaults: ModuleDefaults, *, depth_known: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each factor's level by robust regression, and the fold changes that apply to this section's own means.

    Parameters
    ----------
    totals
        The section's counts of each gene.
    expected
        What they would be at the reference means. Unless `depth_known`, only their ratios matter.
    fold
        Genes × factors: the change for one unit of a map, as a share of the reference mean.
    """
    if not depth_known:
        expected = expected * max(totals.sum(), 1) / expected.sum()
    leading = _of_leading_genes(fold, expected, defaults)
    # All genes give the library size, and show another platform. The leading ones then give the levels.
    rough, baseline = _regress(totals, expected, fold, defaults.batch_sd, defaults, depth_known=depth_known)
    is_counted = np.maximum(totals, expected) >= defaults.well_counted
    misfit = np.log((baseline * np.maximum(1 + fold @ rough, 0) + 1) / (totals + 1))[is_counted]
    if len(misfit) and (scatter := median_abs_deviation(misfit, scale="normal")) > defaults.platform_sd:
        # These means say too little of a gene's own level to rescale its fold changes.
        return _regress(totals, baseline, leading, scatter, defaults)[0], fold
    levels = _regress(totals, baseline, leading, defaults.batch_sd, defaults)[0]
    # Where the model puts a gene near zero and the counts do not, its fold changes would be inflated.
    least = np.maximum(defaults.least_predicted * np.minimum(totals / baseline, 1), defaults.least_mean)
    return levels, fold / np.maximum(1 + leading @ levels, least)[:, None]


def _regress(
    totals: np.ndarray,
    expected: np.ndarray,
    fold: np.ndarray,
    batch_sd: float,
    defaults: ModuleDefaults,
    *,
    depth_known: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """The levels by iteratively reweighted least squares, and `expected` at the section's depth."""
    # The last parameter is the log of the depth.
    on_depth = 1e3 if depth_known else 1 / defaults.depth_sd
    prior = np.append(np.full(fold.shape[1], 1 / defaults.level_sd), on_depth) ** 2
    parameters = np.zeros(len(prior))
    for _ in range(defaults.level_rounds):
        baseline = np.exp(parameters[-1]) * expected
        linear = 1 + fold @ parameters[:-1]
        relative = np.maximum(linear, 0)
        size = defaults.line_error + (1 - defaults.line_error) * relative
        variance = size * (batch_sd**2 * size + 1 / baseline)
        residual = totals / baseline - linear
        # The pseudo-Huber loss, so that a few stray genes have little say.
        weight = 1 / np.sqrt(variance * (variance + residual**2))
        design = np.vstack([fold.T, relative])
        gradient = design @ (weight * residual) - prior * parameters
        step = np.linalg.solve(design * weight @ design.T + np.diag(prior), gradient)
        parameters += step / max(abs(step[-1]), 1)
    return parameters[:-1], np.exp(parameters[-1]) * expected


def _of_leading_genes(fold: np.ndarray, mean: np.ndarray, defaults: ModuleDefaults) -> np.ndarray:
    """`fold`, with zeros but for each factor's leading genes and those that load nearly as much.

    Patients differ in hundreds of genes at once. Slight loadings on those would outvote a module's own genes.
    """
    size = np.abs(fold) * np.sqrt(mean)[:, None]
    leading = np.sort(size, axis=0)[-defaults.leading_genes :]
    return np.where(size >= np.minimum(leading[0], defaults.nearly_leading * leading.mean(axis=0)), fold, 0)

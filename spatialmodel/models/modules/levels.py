"""A module's level in a section, from the section's mean counts. It makes maps comparable between sections.

Gene g's mean is taken as depth × batch effect × reference mean × (1 + Σ level · fold). A batch effect belongs
to one gene, and a level to all of a module's genes at once, which tells them apart.
"""

import numpy as np
from scipy.optimize import least_squares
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
    counting = 1 / (1 + np.maximum(totals, expected))
    # The last parameter is the log of the depth.
    on_depth = 1e3 if depth_known else 1 / defaults.depth_sd
    prior = np.append(np.full(fold.shape[1], 1 / defaults.level_sd), on_depth)

    def relative(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means over the reference, and their slope in the linear prediction."""
        linear = 1 + fold @ parameters[:-1]
        root = np.hypot(linear, 2 * defaults.bend)
        return (linear + root) / 2, (1 + linear / root) / 2

    def residuals(parameters: np.ndarray, spread: np.ndarray) -> np.ndarray:
        fitted = np.exp(parameters[-1]) * expected * relative(parameters)[0]
        return np.append(np.log((fitted + 1) / (totals + 1)) / spread, prior * parameters)

    def jacobian(parameters: np.ndarray, spread: np.ndarray) -> np.ndarray:
        ratio, slope = relative(parameters)
        baseline = np.exp(parameters[-1]) * expected
        derivatives = np.column_stack([fold * slope[:, None], ratio])
        return np.vstack(
            [derivatives * (baseline / (baseline * ratio + 1) / spread)[:, None], np.diag(prior)]
        )

    def regress(batch_sd: float) -> np.ndarray:
        spread = np.sqrt(batch_sd**2 + counting)
        start = np.zeros(len(prior))
        return least_squares(residuals, start, jacobian, loss="soft_l1", ftol=1e-12, args=[spread]).x

    best = regress(defaults.batch_sd)
    misfit = residuals(best, np.ones(len(totals)))[: len(totals)][counting < 1 / defaults.well_counted]
    if len(misfit) and (scatter := median_abs_deviation(misfit, scale="normal")) > defaults.platform_sd:
        # These means say too little of a gene's own level to rescale its fold changes.
        return regress(scatter)[:-1], fold
    # Where the model puts a gene near zero and the counts do not, its fold changes would be inflated.
    observed = totals / (np.exp(best[-1]) * expected)
    ratio = np.maximum(relative(best)[0], defaults.least_predicted * np.minimum(observed, 1))
    return best[:-1], fold / ratio[:, None]

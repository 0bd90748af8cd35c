"""Which factors are modules, and which modules to trust. The rest stay in the fit, and soak up noise."""

import numpy as np
import pandas as pd
import xarray as xr

from .defaults import ModuleDefaults


def choose_modules(factors: xr.Dataset, n_modules: int, defaults: ModuleDefaults) -> np.ndarray:
    """The positions of the factors to report. Their loadings belong to maps of unit variance."""
    loadings = factors["loading"].to_numpy().T
    members = factors["pip"].to_numpy().T > 0.5
    if not defaults.screen:
        return np.flatnonzero(members.any(axis=1))
    pvalue = factors["pvalue"].to_numpy()
    keep = (members.sum(axis=1) >= defaults.min_members) & (pvalue < defaults.alpha)
    keep &= factors["reproducibility"].to_numpy() >= defaults.least_reproducible
    if not np.any(keep & (pvalue < defaults.alpha_of_best)):
        return np.empty(0, int)
    kept = np.flatnonzero(keep)
    kept = kept[~variants(loadings[kept], members[kept], defaults)]
    # Total variance alone would prefer a faint drift in hundreds of genes to a clear programme of a few.
    squared = np.sort(loadings[kept] ** 2, axis=1)
    strength = squared.sum(axis=1) * squared[:, -defaults.leading_genes :].sum(axis=1)
    is_flagged = factors["status"].to_numpy()[kept] != "ok"
    return np.sort(kept[np.lexsort([-strength, is_flagged])[:n_modules]])


def variants(loadings: np.ndarray, members: np.ndarray, defaults: ModuleDefaults) -> np.ndarray:
    """Mark the minor factors whose gene list would mostly repeat that of a major one."""
    rank = np.argsort(np.argsort(-np.abs(loadings), axis=1), axis=1)
    n_leading = min(defaults.leading_genes, loadings.shape[1] // 4)
    variance = np.sum(loadings**2, axis=1)
    head = (rank < 2 * n_leading / 3) & members
    leading = (rank < n_leading) & members
    # Most of its first genes must repeat, and those that do must be the ones that matter.
    by_number, by_variance = (
        weights @ leading.T > weights.sum(axis=1, keepdims=True) / 2
        for weights in (1.0 * head, head * loadings**2)
    )
    repeats = by_number & by_variance
    return np.any(repeats & (variance > defaults.minor * variance[:, None]), axis=1)


def status(loading: np.ndarray, classes: np.ndarray, reproducibility: float, defaults: ModuleDefaults) -> str:
    """A module is technical if such genes hold most of its leading genes' variance. Their class is named."""
    leading = np.argsort(-np.abs(loading), kind="stable")[: defaults.leading_genes]
    by_class = pd.Series(loading[leading] ** 2).groupby(classes[leading]).sum()
    technical = by_class.drop("", errors="ignore")
    if technical.sum() > by_class.sum() / 2:
        return f"technical: {technical.idxmax()}"
    return "ok" if reproducibility >= defaults.reproducible else "not reproducible"

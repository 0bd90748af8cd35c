"""Which factors are modules, and which modules to trust. The rest stay in the fit, and soak up noise."""

import numpy as np
import pandas as pd
import xarray as xr

from .defaults import ModuleDefaults
from .expression import Expression
from .factorization import Factorization, orientation
from .kind import MEMBER


def choose_modules(factors: xr.Dataset, n_modules: int, defaults: ModuleDefaults) -> np.ndarray:
    """The positions of the factors to report. Their loadings belong to maps of unit variance."""
    loadings = factors["loading"].to_numpy().T
    members = factors["pip"].to_numpy().T > MEMBER
    if not defaults.screen:
        return np.flatnonzero(members.any(axis=1))
    pvalue = factors["pvalue"].to_numpy()
    keep = (members.sum(axis=1) >= defaults.min_members) & (pvalue < defaults.alpha)
    keep &= ~factors["redundant"].to_numpy()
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
    n_leading = min(defaults.leading_genes, int(defaults.redundancy.leading_share * loadings.shape[1]))
    variance = np.sum(loadings**2, axis=1)
    head = (rank < defaults.redundancy.head * n_leading) & members
    leading = (rank < n_leading) & members
    # Most of its first genes must repeat, and those that do must be the ones that matter.
    by_number, by_variance = (
        weights @ leading.T > weights.sum(axis=1, keepdims=True) / 2
        for weights in (1.0 * head, head * loadings**2)
    )
    repeats = by_number & by_variance
    return np.any(repeats & (variance > defaults.minor * variance[:, None]), axis=1)


def lack_baseline(state: Factorization, pip: np.ndarray) -> np.ndarray:
    """Mark the factors whose genes' rise cannot be told from a fall of the others.

    Shares of a panel's total look the same either way. Raw counts settle it only where the others are flat.
    """
    scaled, defaults, loadings = state.scaled, state.defaults, state.loadings
    sign = orientation(loadings)
    rising = (pip > MEMBER) & (sign * loadings > 0)
    lacks = (rising.mean(axis=1) >= defaults.large_module) & (pip <= MEMBER).any(axis=1)
    if not (lacks.any() and scaled.depth_is_uncertain and len(scaled.columns) < defaults.short_list):
        return np.zeros(len(pip), bool)
    maps = pd.DataFrame((sign * state.backend.numpy(state.means)).T)
    centred = (maps - maps.groupby(scaled.sections).transform("mean")).to_numpy()
    counts = scaled.counts.select(genes=scaled.columns)
    slopes = np.linalg.lstsq(centred.T @ centred, centred.T @ counts)[0] / np.maximum(counts.sum(axis=0), 1)
    for factor in np.flatnonzero(lacks):
        rise, fall = (
            np.median(slopes[factor, rising[factor]]),
            -np.median(slopes[factor, pip[factor] <= MEMBER]),
        )
        lacks[factor] = fall > defaults.rival_fall * abs(rise)
    return lacks


def status(
    loading: np.ndarray,
    classes: np.ndarray,
    reproducibility: float,
    lacks_baseline: bool,
    defaults: ModuleDefaults,
) -> str:
    if technical := technical_status(loading, classes, defaults):
        return technical
    if lacks_baseline:
        return "no baseline"
    return "ok" if reproducibility >= defaults.reproducible else "not reproducible"


def technical_status(
    loading: np.ndarray, classes: np.ndarray, defaults: ModuleDefaults, share: float = 1 / 2
) -> str:
    """If technical genes hold over a `share` of the leading genes' variance, their main class is named."""
    leading = np.argsort(-np.abs(loading), kind="stable")[: defaults.leading_genes]
    by_class = pd.Series(loading[leading] ** 2).groupby(classes[leading]).sum()
    technical = by_class.drop("", errors="ignore")
    return f"technical: {technical.idxmax()}" if technical.sum() > share * by_class.sum() else ""


def with_partly_technical(
    modules: xr.Dataset, expression: Expression, defaults: ModuleDefaults
) -> xr.Dataset:
    """Count ribosomal proteins too, and a smaller share. These may be biology, so they cost no place."""
    classes = np.where(expression.is_ribosomal_protein, "ribosomal protein", expression.classes)
    pairs = zip(modules["loading"].to_numpy().T, modules["status"].to_numpy(), strict=True)
    share = defaults.technical_share
    statuses = [technical_status(loading, classes, defaults, share) or own for loading, own in pairs]
    return modules.assign(status=("module", np.array(statuses, object)))

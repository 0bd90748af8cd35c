"""Tells another organ from another patient or platform.

Each changes the genes' levels by as much. But in the same tissue, the same genes rise and fall together.
"""

import numpy as np

from ...profiles.molecular.batches import batch_effects
from .defaults import FamiliarityDefaults


def kinship(own: np.ndarray, fitted: np.ndarray, limits: FamiliarityDefaults) -> float:
    """From about 0 for unrelated tissue to 1, given each side's counts in groups of locations."""
    sides = [_standardised(counts) for counts in (own, fitted)]
    dispersions = [_dispersion(counts) for counts in (own, fitted)]
    leading = [np.argsort(-dispersion, kind="stable")[: limits.leading_genes] for dispersion in dispersions]
    agreement = [
        _rv_coefficient(*(side[:, genes] * np.clip(1 - 1 / dispersion[genes], 0, 1) for side in sides))
        for genes, dispersion in zip(leading, dispersions, strict=True)
    ]
    ratios, spread = batch_effects(own.sum(axis=0), fitted.sum(axis=0), fitted.sum(axis=0))
    foreign = np.mean(ratios[leading[0][: limits.leading_genes // 2]] > limits.foreign * spread)
    return float(np.mean(agreement) - limits.cost_of_foreign * foreign)


def _expected(counts: np.ndarray) -> np.ndarray:
    return np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1) + 1e-9


def _dispersion(counts: np.ndarray) -> np.ndarray:
    """Each gene's variance between the groups, over Poisson's."""
    expected = _expected(counts)
    return ((counts - expected) ** 2 / expected).mean(axis=0) + 1e-9


def _standardised(counts: np.ndarray) -> np.ndarray:
    """Columns whose products are the genes' correlations, with groups weighted by their depth."""
    logs = np.log1p(counts / _expected(counts))
    weights = counts.sum(axis=1) / max(counts.sum(), 1)
    centred = np.sqrt(weights)[:, None] * (logs - weights @ logs)
    return centred / (np.linalg.norm(centred, axis=0) + 1e-9)


def _rv_coefficient(first: np.ndarray, second: np.ndarray) -> float:
    """The cosine between two matrices' products of different columns."""
    pairs = np.triu_indices(first.shape[1], 1)
    a, b = ((side.T @ side)[pairs] for side in (first, second))
    return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-12))

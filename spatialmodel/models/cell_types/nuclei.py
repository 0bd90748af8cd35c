"""What counted nuclei add: how much RNA a cell of each type has, and which types each class of nucleus is."""

import numpy as np

from .mixture import normalised

_ROUNDS = 100


def learn_yields(
    shares: np.ndarray, totals: np.ndarray, n_nuclei: np.ndarray, yields: np.ndarray, prior_nuclei: float
) -> np.ndarray:
    """Correct the types' counts per cell, by a Poisson regression of the nuclei on the cells that they imply.

    `shares` is locations × types, of the counts in `totals`.
    """
    counted = (n_nuclei > 0) & (totals > 0)
    cells = (shares * totals[:, None] / yields)[counted]
    if not counted.any():
        return yields
    cells *= n_nuclei[counted].sum() / cells.sum()
    factors = np.ones(len(yields))
    for _ in range(_ROUNDS):
        seen = factors * ((n_nuclei[counted] / (cells @ factors)) @ cells)
        factors = (seen + prior_nuclei) / (cells.sum(axis=0) + prior_nuclei)
    return yields / factors


def learn_classes(shares: np.ndarray, nuclei: np.ndarray, prior_nuclei: float) -> np.ndarray:
    """Types × classes: how often a type's nucleus gets each class. The classes' names play no part."""
    overall = normalised(nuclei.sum(axis=0) + 1, axis=0)
    chances = np.tile(overall, (shares.shape[1], 1))
    for _ in range(_ROUNDS):
        chances = normalised(chances * (shares.T @ (nuclei / (shares @ chances))) + prior_nuclei * overall)
    return chances


def with_classes(
    shares: np.ndarray, precision: np.ndarray, nuclei: np.ndarray, chances: np.ndarray
) -> np.ndarray:
    """Bayes' rule types each nucleus. Those count beside the `precision` cells that the genes are worth."""
    typed = shares * ((nuclei / (shares @ chances)) @ chances.T)
    return normalised(precision[:, None] * shares + typed)

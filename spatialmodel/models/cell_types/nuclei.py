"""What nuclei add: how many cells a location has, and which types each class of nucleus stands for."""

import numpy as np

from .mixture import normalised

_ROUNDS = 100


def of_whole_cells(shares: np.ndarray, n_cells: np.ndarray, least: float) -> np.ndarray:
    """Shrink the shares that come to less than about `least` of one cell."""
    return normalised(shares * -np.expm1(-shares * n_cells[:, None] / least))


def learn_classes(shares: np.ndarray, nuclei: np.ndarray, prior_nuclei: float) -> np.ndarray:
    """Types × classes: how often a type's nucleus gets each class. The classes' names play no part."""
    overall = normalised(nuclei.sum(axis=0) + 1, axis=0)
    chances = np.tile(overall, (shares.shape[1], 1))
    for _ in range(_ROUNDS):
        chances = normalised(chances * (shares.T @ (nuclei / (shares @ chances))) + prior_nuclei * overall)
    return chances


def with_classes(shares: np.ndarray, nuclei: np.ndarray, chances: np.ndarray, unseen: float) -> np.ndarray:
    """Bayes' rule types each nucleus. So many `unseen` cells keep the shares that the genes gave."""
    typed = shares * ((nuclei / (shares @ chances)) @ chances.T)
    return normalised(unseen * shares + typed)

"""Which factors are modules. The others stay in the fit, where they soak up what is not spatial."""

import numpy as np
from scipy import sparse
from scipy.stats import pearson3

MIN_MEMBERS = 2
ECHO_FIT = 0.5
ECHO_SHARE = 0.25


def autocorrelation_pvalues(values: np.ndarray, graph: sparse.csr_array) -> np.ndarray:
    """For each row, the chance of so high a Moran's I if its values were dealt to the locations at random.

    The tail matches the null's third moment as well. A rare programme's map is mostly zeros, and a normal
    tail would call two of its peaks significant whenever they happened to touch.
    """
    n_edges, n = graph.sum() / 2, values.shape[1]
    if n_edges == 0:
        return np.ones(len(values))
    centred = values - values.mean(axis=1, keepdims=True)
    scaled = centred / np.maximum(centred.std(axis=1, keepdims=True), np.finfo(float).tiny)
    statistic = (np.sum(scaled * (graph @ scaled.T).T, axis=1) / 2 + n_edges / (n - 1)) / np.sqrt(n_edges)
    six_triangles = (graph @ graph).multiply(graph).sum()
    skewness = (n_edges * np.mean(scaled**3, axis=1) ** 2 + six_triangles) / n_edges**1.5
    return pearson3.sf(statistic, skewness)


def echoes(maps: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """Mark the factors that only correct the linear model for two others.

    Effects that multiply, or a response that curves, leave a residual that follows the product of two maps
    or the square of one. It lies in genes that those factors already explain, and is no programme of its own.
    `maps` have unit variance.
    """
    found = np.zeros(len(maps), bool)
    squared = loadings**2
    for index, own in enumerate(squared):
        in_its_genes = squared @ own
        if in_its_genes[index] >= ECHO_SHARE * in_its_genes.sum():
            continue
        first, second = maps[[other for other in np.argsort(-in_its_genes) if other != index][:2]][[0, -1]]
        linear = np.column_stack([np.ones(len(first)), first, second])
        curved = np.column_stack([linear, first**2, first * second, second**2])
        found[index] = _unexplained(maps[index], curved) < (1 - ECHO_FIT) * _unexplained(maps[index], linear)
    return found


def _unexplained(values: np.ndarray, design: np.ndarray) -> float:
    return float(np.var(values - design @ np.linalg.lstsq(design, values)[0]))

"""Which factors are modules. The others stay in the fit, where they soak up what is not spatial."""

import numpy as np
from scipy import sparse
from scipy.stats import pearson3

from ...core.runtime import each

MIN_MEMBERS = 2
LEADING_GENES = 15
# The fit looks for smooth maps, which flatters their p-values. So one map must be spatial beyond doubt.
ALPHA, ALPHA_OF_BEST = 1e-3, 1e-6
# A factor is minor beside another that explains this many times more.
MINOR = 3
# Two factors whose loadings, or whose maps, have a cosine above this may be one programme.
ALIKE = 0.75
# An echo's map follows this many others, to within this share of its variance, on a sample of locations.
PARENTS, UNEXPLAINED, SAMPLE = 3, 0.22, 4_000


def choose_modules(loadings: np.ndarray, pip: np.ndarray, pvalue: np.ndarray, n_modules: int) -> np.ndarray:
    """The factors to report. Arrays have a row per factor, and loadings belong to maps of unit variance."""
    keep = ((pip > 0.5).sum(axis=1) >= MIN_MEMBERS) & (pvalue < ALPHA)
    if not np.any(keep & (pvalue < ALPHA_OF_BEST)):
        return np.empty(0, int)
    kept = np.flatnonzero(keep)
    kept = kept[~variants(loadings[kept], pip[kept] > 0.5)]
    # Total variance alone would prefer a faint drift in hundreds of genes to a clear programme of a few.
    squared = np.sort(loadings[kept] ** 2, axis=1)
    strength = squared.sum(axis=1) * squared[:, -LEADING_GENES:].sum(axis=1)
    return np.sort(kept[np.argsort(-strength, kind="stable")[:n_modules]])


def autocorrelation_pvalues(values: np.ndarray, graph: sparse.csr_array) -> np.ndarray:
    """For each row, the chance of so high a Moran's I if its values were dealt to the locations at random.

    The tail matches the null's third moment as well. A rare programme's map is mostly zeros, and a normal
    tail would call two of its peaks significant whenever they happened to touch.
    """
    n_edges, n = graph.nnz / 2, values.shape[1]
    if n_edges == 0:
        return np.ones(len(values))

    def describe(row: np.ndarray) -> tuple[float, float]:
        scaled = (row - row.mean()) / max(row.std(), np.finfo(float).tiny)
        return scaled @ (graph @ scaled), np.mean(scaled**2 * scaled)

    products, third_moment = np.reshape(each(describe, values), (-1, 2)).T
    statistic = (products / 2 + n_edges / (n - 1)) / np.sqrt(n_edges)
    # The triangles' part of the skewness shrinks with size, so a sample of a large graph is enough.
    rows = graph[:: 1 + n // (5 * SAMPLE)]
    six_triangles = (rows @ graph).multiply(rows).sum(dtype=float) * n / rows.shape[0]
    skewness = (n_edges * third_moment**2 + six_triangles) / n_edges**1.5
    return pearson3.sf(statistic, skewness)


def variants(loadings: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Mark the minor factors whose gene list would mostly repeat that of a major one."""
    rank = np.argsort(np.argsort(-np.abs(loadings), axis=1), axis=1)
    n_leading, variance = min(LEADING_GENES, loadings.shape[1] // 4), np.sum(loadings**2, axis=1)
    head, leading = (rank < 2 * n_leading / 3) & members, (rank < n_leading) & members
    repeats = head.astype(int) @ leading.T > head.sum(axis=1, keepdims=True) / 2
    return np.any(repeats & (variance > MINOR * variance[:, None]), axis=1)


def echoes(maps: np.ndarray, loadings: np.ndarray, pip: np.ndarray) -> np.ndarray:
    """Mark the factors that only correct the linear model for larger ones.

    Where two modules multiply their effects on shared genes, or a response curves, enough locations give
    the difference a factor of its own. Its map is then a quadratic function of theirs: almost wholly, or,
    if it is faint beside them in its own genes and so noisy, far better than any linear function does.
    A factor with much the same loadings as a stronger one holds what that one's process could not follow.
    """
    size, squared = pip.sum(axis=1), loadings**2
    faint = np.sum(squared * squared.sum(axis=0), axis=1) > (1 + MINOR) * np.sum(squared**2, axis=1)
    sample = maps[:, np.argsort(maps.sum(axis=0))[:: 1 + maps.shape[1] // SAMPLE]]
    left = [_unexplained(own, sample[size > n_genes]) for own, n_genes in zip(sample, size, strict=True)]
    by_line, by_curve = np.reshape(left, (-1, 2)).T
    curved = by_curve < by_line * np.where(faint, 0.5, 0.4)
    return (by_curve < UNEXPLAINED) | (curved & (faint | (by_curve < 0.3))) | (likeness(loadings) > ALIKE)


def likeness(rows: np.ndarray, strength: np.ndarray | None = None) -> np.ndarray:
    """Each row's largest absolute cosine with a stronger one: by default, a longer one."""
    length = np.maximum(np.linalg.norm(rows, axis=1), 1e-100)
    strength = length if strength is None else strength
    cosine = np.abs(rows @ rows.T) / np.outer(length, length)
    return np.max(cosine * (strength > strength[:, None]), axis=1, initial=0)


def _unexplained(values: np.ndarray, others: np.ndarray) -> tuple[float, float]:
    """The shares of variance left by a linear and a quadratic function of the best few of `others`."""

    def left(chosen: list[int], curved: bool = True) -> float:
        design = np.vstack([np.ones(len(values)), others[chosen]])
        if curved:
            first, second = np.triu_indices(len(design))
            design = design[first] * design[second]
        if len(values) < 2 * len(design):
            return 1.0
        fitted = np.linalg.lstsq(design @ design.T, design @ values)[0] @ design
        return np.sum((values - fitted) ** 2) / (len(values) - len(design)) / max(values.var(), 1e-12)

    parents: list[int] = []
    for _ in range(min(PARENTS, len(others))):
        parents = min(([*parents, new] for new in range(len(others)) if new not in parents), key=left)
    return (left(parents, curved=False), left(parents)) if parents else (1.0, 1.0)

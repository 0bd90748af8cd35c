"""First loadings: the leading components of locally pooled expression, in their sparsest basis."""

import numpy as np

from ...core.runtime import Runtime, each
from ...inference.backend import Array
from .frame import POOLING_CELL, Frame
from .operators import Operators
from .scaling import Scaled

POWER_STEPS, OVERSAMPLING = 6, 6
# Pooled expression brings out weak, smooth programmes. This much of the unpooled keeps the focal ones.
UNPOOLED = 2.0
# Beyond the modules asked for: components, since some will not be spatial, and single genes.
SPARE_FACTORS, SEEDS = 2, 2


def first_loadings(data: Operators, frame: Frame, n_modules: int, runtime: Runtime) -> np.ndarray:
    """Factors × genes. There are fewer factors than asked for when the genes or locations are very few."""
    scaled = data.scaled
    most = max(1, min(len(scaled.unit), len(scaled.depth)) // 2)
    if not scaled.residual:
        return _varimax(_leading_components(data, frame, min(n_modules, most), runtime)).T
    weight, depth = _weighting(scaled)
    components = _leading_components(data, frame, min(n_modules + SPARE_FACTORS, most), runtime)
    # Varimax separates programmes of like strength, but it can blend a lone strong one with noise.
    bases = [_sparsest(basis, depth) for basis in (_varimax(components), components)]
    components = min(bases, key=lambda basis: np.log(np.abs(basis).sum(axis=0)).sum())
    seeds = _unexplained_genes(data, components, min(SEEDS, most - components.shape[1]))
    return np.column_stack([components, seeds]).T / weight


def sparsest_loadings(scaled: Scaled, loadings: np.ndarray) -> np.ndarray:
    """A start from the loadings of an earlier fit."""
    weight, depth = _weighting(scaled)
    return _sparsest((loadings * weight).T, depth).T / weight


def _weighting(scaled: Scaled) -> tuple[np.ndarray, np.ndarray]:
    """Weights under which genes that vary more than their like stand out, and depth's direction in them."""
    weight = np.sqrt(scaled.common_precision)
    return weight, scaled.depth_direction.T * weight[:, None]


def _leading_components(data: Operators, frame: Frame, n: int, runtime: Runtime) -> np.ndarray:
    """Genes × `n`, by subspace iteration on the weighted matrix, at right angles to depth."""
    backend, (weight, depth), shares = data.backend, _weighting(data.scaled), frame.pooling(POOLING_CELL)
    pooling = backend.matrix(shares / np.sqrt(np.sum(shares.data**2) / shares.shape[0]))
    by_location = backend.array(np.sqrt(data.scaled.location_precision))

    def pool(scores: Array) -> None:
        scores *= by_location
        scores[:] = pooling @ (pooling.T @ scores) + UNPOOLED * scores

    away, image = np.linalg.qr(depth)[0], runtime.rng.standard_normal((len(weight), n + OVERSAMPLING))
    with runtime.progress("First loadings", POWER_STEPS) as bar:
        for _ in range(POWER_STEPS):
            basis = np.linalg.qr(np.column_stack([away, image]))[0][:, away.shape[1] :]
            scores = data.times(backend.array(basis.T * weight))[0]
            each(pool, [scores[row, :] for row in range(scores.shape[0])])
            image = weight[:, None] * backend.numpy(data.transposed_times(scores, by_location)[0])
            bar.update()
    return np.linalg.svd(image - away @ (away.T @ image), full_matrices=False)[0][:, :n]


def _unexplained_genes(data: Operators, components: np.ndarray, n: int) -> np.ndarray:
    """Genes × `n`: marks the genes with most variance left. A programme of a few genes grows from one."""
    backend, (weight, depth) = data.backend, _weighting(data.scaled)
    precision = backend.array(data.scaled.location_precision)
    scores = data.times(backend.array(np.column_stack([components, depth]).T * weight))[0]
    cross = backend.numpy(data.transposed_times(scores, precision)[0])
    moments = data.moments(scores, precision)
    explained = np.sum(cross @ np.linalg.pinv(moments, hermitian=True) * cross, axis=1) / scores.shape[1]
    genes = np.argsort((explained - data.scaled.variance) * weight**2, kind="stable")[:n]
    return np.equal.outer(np.arange(len(weight)), genes).astype(float)


def _varimax(components: np.ndarray) -> np.ndarray:
    """Rotate the columns so that the squared loadings vary most."""
    rotated = components
    for _ in range(60):
        squared = rotated**2
        left, _, right = np.linalg.svd(components.T @ (rotated * (squared - squared.mean(axis=0))))
        rotated = components @ (left @ right)
    return rotated


def _sparsest(components: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Add to each column whatever multiples of the others, and of `depth`, lower its absolute sum.

    Programmes that share genes are not orthogonal, so no rotation separates them. And total counts rise with
    a programme, which makes every other gene seem to fall, unless a multiple of depth is added back.
    """
    rows = np.vstack([components.T, depth.T])
    for _ in range(15):
        for index in range(components.shape[1]):
            row, others = rows[index], np.delete(rows, index, axis=0)
            weighted = others / np.sqrt(row**2 + (0.1 * np.abs(row).mean()) ** 2)
            row -= np.linalg.solve(weighted @ others.T, weighted @ row) @ others
    return rows[: components.shape[1]].T

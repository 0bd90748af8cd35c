"""First loadings: the leading components of locally pooled expression, in their sparsest basis."""

import numpy as np

from ...profiles.frame import POOLING_CELL, Frame
from .operators import Operators

POWER_STEPS = 6
OVERSAMPLING = 6
# Pooled expression brings out weak, smooth programmes. This much of the unpooled keeps the focal ones.
UNPOOLED = 2.0
# Beyond the modules asked for: components, since some will not be spatial, and single genes.
SPARE_FACTORS, SEEDS = 2, 2


def first_loadings(data: Operators, frame: Frame, n_modules: int, rng: np.random.Generator) -> np.ndarray:
    """Factors × genes. There are fewer factors than asked for when the genes or locations are very few."""
    scaled = data.scaled
    most = max(1, min(len(scaled.unit), len(scaled.depth)) // 2)
    if not scaled.residual:
        return varimax(
            _leading_components(data, frame, scaled.unit, scaled.depth_direction, rng, min(n_modules, most))
        ).T
    # One dispersion for all genes, so that those which vary more than their like stand out.
    weight = np.sqrt(scaled.common_precision)
    depth = scaled.depth_direction * weight
    components = _leading_components(data, frame, weight, depth, rng, min(n_modules + SPARE_FACTORS, most))
    components = sparsest(varimax(components), depth)
    seeds = _unexplained_genes(
        data, weight, np.column_stack([components, depth.T]), min(SEEDS, most - components.shape[1])
    )
    return np.column_stack([components, seeds]).T / weight


def _unexplained_genes(data: Operators, weight: np.ndarray, components: np.ndarray, n: int) -> np.ndarray:
    """Genes × `n`: indicators of the genes with most variance left. A programme of a few genes grows from one."""
    backend, precision = data.backend, data.scaled.location_precision
    scores = data.times(backend.array(weight[:, None] * components))[0]
    weighted = scores * backend.array(precision[:, None])
    cross, moments = backend.numpy(data.transposed_times(weighted)[0]), backend.numpy(scores.T @ weighted)
    explained = np.sum(cross @ np.linalg.pinv(moments, hermitian=True) * cross, axis=1) / len(precision)
    left = (data.scaled.variance - explained) * weight**2
    genes = np.argsort(-left, kind="stable")[:n]
    return np.equal.outer(np.arange(len(weight)), genes).astype(float)


def _leading_components(
    data: Operators,
    frame: Frame,
    gene_weight: np.ndarray,
    ignored: np.ndarray,
    rng: np.random.Generator,
    n: int,
) -> np.ndarray:
    """Genes × `n`, by subspace iteration on the weighted matrix, orthogonal to the rows of `ignored`."""
    backend, weights = data.backend, frame.pooling(POOLING_CELL)
    weights = weights / np.sqrt(np.sum(weights.data**2) / weights.shape[0])
    pooling = backend.matrix(weights)
    by_location = backend.array(np.sqrt(data.scaled.location_precision)[:, None])
    away = np.linalg.qr(ignored.T)[0]
    image = rng.standard_normal((len(gene_weight), n + OVERSAMPLING))
    for _ in range(POWER_STEPS):
        basis = np.linalg.qr(np.column_stack([away, image]))[0][:, away.shape[1] :]
        scores = by_location * data.times(backend.array(gene_weight[:, None] * basis))[0]
        scores = pooling @ (pooling.T @ scores) + UNPOOLED * scores
        image = gene_weight[:, None] * backend.numpy(data.transposed_times(by_location * scores)[0])
    return np.linalg.svd(image - away @ (away.T @ image), full_matrices=False)[0][:, :n]


def varimax(components: np.ndarray) -> np.ndarray:
    """Rotate the columns so that the squared loadings vary most."""
    rotation = np.eye(components.shape[1])
    for _ in range(60):
        rotated = components @ rotation
        squared = rotated**2
        left, _, right = np.linalg.svd(components.T @ (rotated * (squared - squared.mean(axis=0))))
        rotation = left @ right
    return components @ rotation


def sparsest(components: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Add to each column whatever multiples of the others, and of `free`'s rows, lower its absolute sum.

    Programmes that share genes are not orthogonal, so no rotation separates them. And total counts rise with
    a programme, which makes every other gene seem to fall, unless a multiple of depth is added back.
    """
    basis = np.column_stack([components, free.T])
    for _ in range(15):
        for index in range(components.shape[1]):
            column, others = basis[:, index], np.delete(basis, index, axis=1)
            weighted = others.T / np.hypot(column, 0.1 * np.abs(column).mean())
            column -= others @ np.linalg.solve(weighted @ others, weighted @ column)
    return basis[:, : components.shape[1]]

"""First loadings: the leading components of locally pooled expression, in their sparsest basis."""

import numpy as np

from ...profiles.frame import Frame
from .operators import Operators

POWER_STEPS = 6
OVERSAMPLING = 6
# In pitches. Pooling over about this width puts weak spatial programmes ahead of scattered ones.
POOLING_CELL = 1.49
UNPOOLED = 0.0


def first_loadings(data: Operators, frame: Frame, n_factors: int, rng: np.random.Generator) -> np.ndarray:
    """Factors × genes. There are fewer factors than asked for when the genes or locations are very few."""
    scaled, gene_weight = data.scaled, np.sqrt(data.scaled.gene_precision)
    n_factors = max(1, min(n_factors, len(gene_weight) // 2, len(scaled.depth) // 2))
    depth = scaled.depth_direction * gene_weight
    components = varimax(_leading_components(data, frame, gene_weight, depth, rng, n_factors))
    return (sparsest(components, depth) if scaled.residual else components).T / gene_weight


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

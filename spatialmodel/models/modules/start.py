"""First loadings: the leading components of locally pooled expression, in their sparsest basis."""

import numpy as np

from ...core.runtime import Runtime, each
from ...inference.backend import Array
from .defaults import ModuleDefaults, StartDefaults
from .frame import Frame
from .products import CountProducts
from .scaling import ScaledCounts


def first_loadings(
    data: CountProducts, frame: Frame, n_modules: int, defaults: ModuleDefaults, runtime: Runtime
) -> np.ndarray:
    """Factors × genes. There are fewer factors than asked for when the genes or locations are very few."""
    scaled = data.scaled
    start = defaults.start
    most = max(1, min(len(scaled.unit), len(scaled.depth)) // 2)
    room = min(n_modules + defaults.spare_factors, most)
    components, variances = _leading_components(data, frame, room, start, runtime)
    if not scaled.residual:
        return _varimax(components, start.varimax_rounds).T
    n_clear = max(_n_clear(variances, start), start.least_clear)
    components = components[:, : defaults.factors_per_component * n_clear + defaults.spare_factors]
    weight, depth = _weighting(scaled)
    # Varimax separates programmes of like strength, but it can blend a lone strong one with noise.
    bases = [
        _sparsest(basis, depth, start) for basis in (_varimax(components, start.varimax_rounds), components)
    ]
    components = min(bases, key=lambda basis: np.log(np.abs(basis).sum(axis=0)).sum())
    return components.T / weight


def sparsest_loadings(scaled: ScaledCounts, loadings: np.ndarray, start: StartDefaults) -> np.ndarray:
    """A start from the loadings of an earlier fit."""
    weight, depth = _weighting(scaled)
    return _sparsest((loadings * weight).T, depth, start).T / weight


def _weighting(scaled: ScaledCounts) -> tuple[np.ndarray, np.ndarray]:
    """Weights under which genes that vary more than their like stand out, and depth's direction in them."""
    weight = np.sqrt(scaled.common_precision)
    return weight, scaled.depth_direction.T * weight[:, None]


def _n_clear(variances: np.ndarray, start: StartDefaults) -> int:
    """How many components stand out from the straight line that the scree plot ends in."""
    tail = np.arange(len(variances) // 2, len(variances))
    if len(tail) < start.scree_tail:
        return len(variances)
    line = np.polyval(np.polyfit(tail, variances[tail], 1), np.arange(len(variances)))
    return int(np.sum(variances > start.clear * line))


def _leading_components(
    data: CountProducts, frame: Frame, n: int, start: StartDefaults, runtime: Runtime
) -> tuple[np.ndarray, np.ndarray]:
    """Genes × `n`, at right angles to depth, by subspace iteration. Also the variances of a few more."""
    backend = data.backend
    weight, depth = _weighting(data.scaled)
    shares = frame.pooling(frame.defaults.pooling_cell)
    pooling = backend.matrix(shares / np.sqrt(np.sum(shares.data**2) / shares.shape[0]))
    by_location = backend.array(np.sqrt(data.scaled.location_precision))

    def pool(scores: Array) -> None:
        scores *= by_location
        scores[:] = pooling @ (pooling.T @ scores) + start.unpooled * scores

    away = np.linalg.qr(depth)[0]
    image = runtime.rng.standard_normal((len(weight), n + start.oversampling))
    with runtime.progress("First loadings", start.power_steps) as bar:
        for _ in range(start.power_steps):
            basis = np.linalg.qr(np.column_stack([away, image]))[0][:, away.shape[1] :]
            scores = data.times(backend.array(basis.T * weight))[0]
            each(pool, [scores[row, :] for row in range(scores.shape[0])])
            image = weight[:, None] * backend.numpy(data.transposed_times(scores, by_location)[0])
            bar.update()
    components, variances, _ = np.linalg.svd(image - away @ (away.T @ image), full_matrices=False)
    return components[:, :n], variances


def _varimax(components: np.ndarray, n_rounds: int) -> np.ndarray:
    """Rotate the columns so that the squared loadings vary most."""
    rotated = components
    for _ in range(n_rounds):
        squared = rotated**2
        left, _, right = np.linalg.svd(components.T @ (rotated * (squared - squared.mean(axis=0))))
        rotated = components @ (left @ right)
    return rotated


def _sparsest(components: np.ndarray, depth: np.ndarray, start: StartDefaults) -> np.ndarray:
    """Add to each column whatever multiples of the others, and of `depth`, lower its absolute sum.

    Programmes that share genes are not orthogonal, so no rotation separates them. And total counts rise with
    a programme, which makes every other gene seem to fall, unless a multiple of depth is added back.
    """
    rows = np.ascontiguousarray(np.vstack([components.T, depth.T]))
    for _ in range(start.sparsity_rounds):
        for row, own in zip(rows, np.eye(components.shape[1], len(rows)), strict=False):
            smoothed = np.sqrt(row**2 + (start.sparsity_smoothing * np.abs(row).mean()) ** 2)
            weighted = rows * (1 / np.sqrt(smoothed))
            # Weighted least squares, among the mixtures that hold the row itself once.
            mixture = np.linalg.solve(weighted @ weighted.T, own)
            row[:] = mixture / (mixture @ own) @ rows
    return rows[: components.shape[1]].T

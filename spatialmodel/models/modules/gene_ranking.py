"""Scores that choose the genes of a factorization. Higher is better."""

import numpy as np
from scipy import sparse

from ...core.counts import Counts
from ...core.errors import InputError
from ...core.runtime import Runtime
from .frame import POOLING_CELL, Frame, indicator
from .scaling import Scaled

MAX_NODES = 5_000
# In standard deviations of Moran's I.
CLEARLY_SPATIAL = 3.0


def spatial_then_abundant(scaled: Scaled, frame: Frame, runtime: Runtime) -> np.ndarray:
    """Clearly spatial genes come first, by Moran's I. The rest follow by their mean count.

    Ranking every gene by Moran's I would fill the list with genes whose noise happens to be smooth, and on a
    small section that shared accident is enough to make a module.
    """
    moran = autocorrelation(scaled, frame, runtime)
    return np.where(moran > CLEARLY_SPATIAL, scaled.unit.max() + moran, scaled.unit)


def autocorrelation(scaled: Scaled, frame: Frame, runtime: Runtime) -> np.ndarray:
    """The z score of each gene's Moran's I. Two locations are neighbours by the nodes that they share."""
    pooling = frame.pooling(max(POOLING_CELL, frame.cell_for(MAX_NODES)))
    null_variance = 2 * ((pooling.T @ pooling).power(2).sum() - np.sum(pooling.power(2).sum(axis=1) ** 2))
    pooling = sparse.diags_array(np.sqrt(scaled.depth)) @ pooling
    own = pooling.power(2).sum(axis=1)
    by_section = indicator(scaled.sections)

    def sums(span: slice) -> tuple[sparse.csr_array, np.ndarray]:
        block = scaled.block(span)
        pooled = pooling[span].T.tocsr() @ block
        block.data *= block.data - 2 * scaled.by_entry(scaled.offsets, block, span)
        return pooled, own[span] @ block

    pooled, with_itself = (
        sparse.csr_array((pooling.shape[1], len(scaled.unit))),
        own @ by_section @ scaled.offsets**2,
    )
    for part, diagonal in runtime.threads(sums, scaled.spans, label="Ranking genes"):
        pooled, with_itself = pooled + part, with_itself + diagonal
    mass = pooling.T @ by_section
    pairs = np.bincount(pooled.indices, pooled.data**2, len(with_itself)) - with_itself
    pairs += np.sum(
        scaled.offsets * ((mass.T @ mass) @ scaled.offsets - 2 * (mass.T @ pooled).toarray()), axis=0
    )
    return pairs / np.maximum(scaled.variance, 1) / np.sqrt(max(null_variance, 1e-12))


def standardised_variance(counts: Counts, columns: np.ndarray, runtime: Runtime) -> np.ndarray:
    """Seurat's vst: the variance of counts once standardised by the mean-variance trend and capped at √n."""
    from skmisc.loess import loess

    n = counts.shape[0]
    mean, zeros = counts.margins.gene_totals[columns] / n, n - counts.margins.gene_detections[columns]

    def variance_below(cap: np.ndarray) -> np.ndarray:
        def squares(span: slice) -> np.ndarray:
            block = counts.block(span)[:, columns]
            genes = block.indices
            return np.bincount(genes, np.minimum(block.data - mean[genes], cap[genes]) ** 2, len(mean))

        return (sum(runtime.threads(squares, counts.spans)) + zeros * mean**2) / max(n - 1, 1)

    variance = variance_below(np.full(len(mean), np.inf))
    varying, expected = variance > 0, np.ones(len(mean))
    try:
        trend = loess(np.log10(mean[varying]), np.log10(variance[varying]), span=0.3, degree=2)
        trend.fit()
        expected[varying] = 10**trend.outputs.fitted_values
    except ValueError as error:
        raise InputError(
            f"The genes' means are too alike for vst to rank them. Name the genes. ({error})"
        ) from None
    return variance_below(np.sqrt(n * expected)) / expected

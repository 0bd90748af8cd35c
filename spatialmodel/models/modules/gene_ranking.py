"""Scores that choose the genes of a factorization. Higher is better."""

import numpy as np
from scipy import sparse

from ...core.errors import InputError
from ...core.runtime import Runtime
from ...data.counts import Counts
from ...spatial.layout import Layout
from ...spatial.moran import moran
from .defaults import ModuleDefaults
from .scaling import pearson_residuals


def spatial_then_abundant(
    counts: Counts, columns: np.ndarray, layout: Layout, defaults: ModuleDefaults, runtime: Runtime
) -> np.ndarray:
    """Clearly spatial genes come first, by Moran's I. The rest follow by their mean count.

    A gene may be spatial a little in every section, or clearly in one, as when few patients have a programme.
    """

    def in_section(rows: np.ndarray) -> np.ndarray:
        return autocorrelation(counts.subset(rows), columns, layout.graph[rows][:, rows], defaults, runtime)

    z = np.array([in_section(rows) for rows in layout.members])
    # The best of several sections is about this much higher by chance.
    score = np.maximum(z.sum(axis=0) / np.sqrt(len(z)), z.max(axis=0) - np.sqrt(2 * np.log(len(z))))
    abundance = counts.margins.gene_totals[columns] / counts.margins.gene_totals.max()
    return np.where(score > defaults.clearly_spatial, 1 + score, abundance)


def autocorrelation(
    counts: Counts, columns: np.ndarray, graph: sparse.csr_array, defaults: ModuleDefaults, runtime: Runtime
) -> np.ndarray:
    """The z score of Moran's I of each gene's Pearson residuals, in one section."""
    if graph.nnz == 0:
        return np.zeros(len(columns))
    scaled = pearson_residuals(counts, columns, np.zeros(counts.shape[0], np.int32), defaults, runtime)
    values = sparse.vstack(list(runtime.threads(scaled.block, scaled.spans)), format="csr")
    # With these weights on the edges, every location's noise has the same variance.
    root_depth = sparse.diags_array(np.sqrt(scaled.depth))
    weighted = sparse.csr_array(root_depth @ graph @ root_depth)
    products = moran(values, weighted).covariance * weighted.sum()
    return products / np.maximum(scaled.variance, 1) / np.sqrt(2 * graph.nnz)


def standardised_variance(
    counts: Counts, columns: np.ndarray, loess_span: float, runtime: Runtime
) -> np.ndarray:
    """Seurat's vst for highly variable genes: the variance of standardised counts, capped at √n."""
    from skmisc.loess import loess

    n = counts.shape[0]
    mean = counts.margins.gene_totals[columns] / n
    zeros = n - counts.margins.gene_detections[columns]

    def variance_below(cap: np.ndarray) -> np.ndarray:
        def squares(span: slice) -> np.ndarray:
            block = counts.block(span)[:, columns]
            genes = block.indices
            return np.bincount(genes, np.minimum(block.data - mean[genes], cap[genes]) ** 2, len(mean))

        return (sum(runtime.threads(squares, counts.spans)) + zeros * mean**2) / max(n - 1, 1)

    variance = variance_below(np.full(len(mean), np.inf))
    varying = variance > 0
    expected = np.ones(len(mean))
    try:
        trend = loess(np.log10(mean[varying]), np.log10(variance[varying]), span=loess_span, degree=2)
        trend.fit()
        expected[varying] = 10**trend.outputs.fitted_values
    except ValueError as error:
        raise InputError(
            f"The genes' means are too alike for vst to rank them. Name the genes. ({error})"
        ) from None
    return variance_below(np.sqrt(n * expected)) / expected

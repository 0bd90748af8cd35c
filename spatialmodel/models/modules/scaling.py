"""Counts scaled for a factorization, kept as a sparse matrix less one offset per section and gene."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ...core.counts import Counts
from ...core.runtime import Runtime
from .frame import indicator

# Without residuals' natural limit, a location whose chosen genes are all 0 would have no noise at all.
PRECISION_RANGE = 100
SHORT_LIST = 500


@dataclass(frozen=True)
class Scaled:
    """Y = count / `depth` × `factors` − `offsets`, the last two by section and gene, and its noise."""

    counts: Counts
    columns: np.ndarray
    sections: np.ndarray
    depth: np.ndarray
    factors: np.ndarray
    offsets: np.ndarray
    #: How far Y moves when a gene doubles, for residuals; otherwise 1.
    unit: np.ndarray
    #: Whether Y holds Pearson residuals: centred, capped, with noise by gene and a depth that may be wrong.
    residual: bool
    #: Each gene's mean square, weighted by `location_precision`.
    variance: np.ndarray
    location_precision: np.ndarray
    #: The largest Pearson residual that each gene may have.
    ceiling: np.ndarray | None = None

    @property
    def spans(self) -> list[slice]:
        return self.counts.spans

    @property
    def streamed(self) -> bool:
        return not sparse.issparse(self.counts.source)

    @property
    def gene_precision(self) -> np.ndarray:
        """The genes' noise precision before any module explains them."""
        return 1 / np.maximum(self.variance, 1) if self.residual else np.ones(len(self.columns))

    @property
    def common_precision(self) -> np.ndarray:
        """The genes' noise precision if they all had the typical dispersion."""
        if not self.residual:
            return self.gene_precision
        mean = self.unit**2
        excess = np.quantile((self.variance - 1) / mean, 0.5, weights=self.unit, method="inverted_cdf")
        return 1 / (1 + max(excess, 0) * mean)

    @property
    def precision_limit(self) -> np.ndarray:
        """The most precise that each location can be: for residuals, what counting allows."""
        return self.location_precision * (1 if self.residual else PRECISION_RANGE)

    @property
    def depth_direction(self) -> np.ndarray:
        """How an error in depth moves a row of Y: one row, or none if depth is taken as exact."""
        totals = self.counts.margins.gene_totals
        # A short list may be all one programme, whose shared rise is no error: the other genes fix the depth.
        short = len(self.columns) < SHORT_LIST and totals[self.columns].sum() < totals.sum() / 2
        return self.unit[None, :][: int(self.residual and not short)]

    def block(self, span: slice) -> sparse.csr_array:
        """The sparse part of some rows."""
        counts = self.counts.block(span)[:, self.columns]
        sizes, genes = np.diff(counts.indptr), counts.indices
        depth = np.repeat(self.depth[span], sizes)
        values = counts.data / depth * self.by_entry(self.factors, counts, span)
        if self.ceiling is not None:
            # One count at a shallow location, or one spike, must not outweigh the rest of its gene.
            values = np.minimum(values, self.unit[genes] + self.ceiling[genes] / np.sqrt(depth))
        return sparse.csr_array((values, genes, counts.indptr), counts.shape)

    def by_entry(self, table: np.ndarray, block: sparse.csr_array, span: slice) -> np.ndarray:
        """Look a sections × genes table up for each stored entry of a block."""
        if len(table) == 1:
            return table[0][block.indices]
        return table[np.repeat(self.sections[span], np.diff(block.indptr)), block.indices]


def section_totals(counts: Counts, sections: np.ndarray, runtime: Runtime) -> np.ndarray:
    """Sections × all genes."""
    by_section = indicator(sections)
    if by_section.shape[1] == 1:
        return counts.margins.gene_totals[None, :]
    parts = runtime.threads(lambda span: by_section[span].T.tocsr() @ counts.block(span), counts.spans)
    return sparse.csr_array(sum(parts)).toarray()


def pearson_residuals(counts: Counts, columns: np.ndarray, sections: np.ndarray, runtime: Runtime) -> Scaled:
    """Departures from depth × the gene's mean in its section, scaled so that counting noise is 1 / depth."""
    depth = counts.margins.location_totals / counts.margins.location_totals.mean()
    by_section = indicator(sections)
    unit = np.sqrt(counts.margins.gene_totals[columns] / len(depth))
    mean = section_totals(counts, sections, runtime)[:, columns] / (depth @ by_section)[:, None]
    factors = np.divide(unit, mean, out=np.zeros_like(mean), where=mean > 0)
    scaled = Scaled(counts, columns, sections, depth, factors, np.zeros_like(mean), unit, True, unit, depth)

    spread = np.sqrt(np.maximum(_centred(scaled, by_section, runtime).variance, 1))
    # The fewer locations a gene is seen in, the less one of them may say. A count of 1 is always allowed.
    ceiling = np.maximum(spread * np.sqrt(9 + counts.margins.gene_detections[columns] / 2), 1 / unit)
    return _centred(replace(scaled, ceiling=ceiling), by_section, runtime)


def _centred(scaled: Scaled, by_section: sparse.csr_array, runtime: Runtime) -> Scaled:
    weights = sparse.diags_array(scaled.depth) @ by_section

    def moments(span: slice) -> np.ndarray:
        block, here = scaled.block(span), weights[span].toarray()
        first = block.T @ here
        block.data **= 2
        return np.stack([first.T, (block.T @ here).T])

    first, second = np.sum(list(runtime.threads(moments, scaled.spans)), axis=0)
    offsets = first / weights.sum(axis=0)[:, None]
    variance = (second - first * offsets).sum(axis=0) / len(scaled.depth)
    return replace(scaled, offsets=offsets, variance=np.maximum(variance, 0))


def per_ten_thousand(counts: Counts, columns: np.ndarray, sections: np.ndarray, runtime: Runtime) -> Scaled:
    """Counts per 10,000, neither logged nor centred."""
    depth, ones = counts.margins.location_totals / 1e4, np.ones((sections.max() + 1, len(columns)))
    scaled = Scaled(counts, columns, sections, depth, ones, 0 * ones, ones[0], False, ones[0], depth)
    squares = sum(runtime.threads(lambda span: scaled.block(span).power(2).sum(axis=0), counts.spans))
    # Counting noise has variance Y / depth.
    precision = np.full(len(depth), np.median(depth) * len(columns) / 1e4)
    return replace(
        scaled, variance=np.asarray(squares) * precision[0] / len(depth), location_precision=precision
    )

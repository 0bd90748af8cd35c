"""Counts scaled for a factorization, kept as a sparse matrix less one offset per section and gene."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ...core.runtime import Runtime
from ...data.counts import Counts
from ...spatial.patches import indicator
from .defaults import ModuleDefaults

# A gene that a section never shows counts as seen this often there, so that nothing is divided by zero.
UNSEEN = 1e-3


@dataclass(frozen=True)
class ScaledCounts:
    """Y = count / `depth` × `factors` − `offsets`, the last two by section and gene, and its noise."""

    counts: Counts
    columns: np.ndarray
    sections: np.ndarray
    #: Each location's library size, over the mean or over 10,000.
    depth: np.ndarray
    factors: np.ndarray
    offsets: np.ndarray
    #: How far Y moves when a gene doubles, for residuals; otherwise 1.
    unit: np.ndarray
    #: Whether Y holds Pearson residuals: centred, capped, and with noise by gene.
    residual: bool
    #: Whether an error in a location's depth is allowed for.
    depth_is_uncertain: bool
    #: Each gene's mean square, weighted by `location_precision`.
    variance: np.ndarray
    location_precision: np.ndarray
    #: The most precise that each location can be: for residuals, what counting allows.
    precision_limit: np.ndarray
    #: The largest Pearson residual that each gene may have.
    ceiling: np.ndarray | None = None
    #: Sections × genes: the response to a fold change, relative to `unit`.
    response: np.ndarray | None = None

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
    def depth_direction(self) -> np.ndarray:
        """How an error in depth moves a row of Y: one row, or none if depth is taken as exact."""
        return self.unit[None, :][: int(self.depth_is_uncertain)]

    def block(self, span: slice) -> sparse.csr_array:
        """The sparse part of some rows."""
        counts = self.counts.block(span)[:, self.columns]
        lengths = np.diff(counts.indptr)
        entries = self.entries(counts, span)
        values = counts.data / np.repeat(self.depth[span], lengths)
        values *= self.factors.take(entries)
        if self.ceiling is not None and self.response is not None:
            # One count at a shallow location, or one spike, must not outweigh the rest of its gene.
            limit = np.broadcast_to(self.ceiling, self.factors.shape).take(entries)
            limit /= np.repeat(np.sqrt(self.depth[span]), lengths)
            limit += (self.response * self.unit).take(entries)
            np.minimum(values, limit, out=values)
        return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)

    def entries(self, block: sparse.csr_array, span: slice) -> np.ndarray:
        """Each stored entry's place in a flattened table of sections × genes."""
        places = np.repeat(self.sections[span].astype(np.intp) * block.shape[1], np.diff(block.indptr))
        places += block.indices
        return places


def scale_counts(
    counts: Counts, columns: np.ndarray, sections: np.ndarray, defaults: ModuleDefaults, runtime: Runtime
) -> ScaledCounts:
    """Scale some columns as `defaults` say."""
    if defaults.scaling == "pearson":
        return pearson_residuals(counts, columns, sections, defaults, runtime)
    return per_ten_thousand(counts, columns, sections, defaults, runtime)


def pearson_residuals(
    counts: Counts, columns: np.ndarray, sections: np.ndarray, defaults: ModuleDefaults, runtime: Runtime
) -> ScaledCounts:
    """Departures from depth × the gene's mean in its section, scaled so that counting noise is 1 / depth.

    A fold change counts the same in sections whose means are alike. Where they are far apart it cannot:
    a section with a stray count of a gene would drown those that express it.
    """
    margins = counts.margins
    depth = margins.location_totals / margins.location_totals.mean()
    by_section = indicator(sections)
    n_sections = by_section.shape[1]
    totals = counts.totals_by(sections, n_sections) if n_sections > 1 else margins.gene_totals[None, :]
    totals = np.maximum(totals[:, columns], UNSEEN)
    overall_mean = totals.sum(axis=0) / len(depth)
    section_mean = totals / (depth @ by_section)[:, None]
    ratio = section_mean / overall_mean
    response = np.sqrt(ratio / np.clip(ratio, 1 / defaults.batch_fold, defaults.batch_fold))
    unit = np.sqrt(overall_mean)
    is_short = defaults.is_short(len(columns), totals.sum(), margins.gene_totals.sum())
    scaled = ScaledCounts(
        counts,
        columns,
        sections,
        depth,
        factors=response * unit / section_mean,
        offsets=np.zeros_like(totals),
        unit=unit,
        residual=True,
        depth_is_uncertain=not is_short,
        variance=unit,
        location_precision=depth,
        precision_limit=depth,
        response=response,
    )
    spread = np.sqrt(np.maximum(_centred(scaled, by_section, runtime).variance, 1))
    least, per_location = defaults.squared_cap
    # A count of 1 is always allowed.
    ceiling = np.maximum(spread * np.sqrt(least + per_location * margins.gene_detections[columns]), 1 / unit)
    return _centred(replace(scaled, ceiling=ceiling), by_section, runtime)


def _centred(scaled: ScaledCounts, by_section: sparse.csr_array, runtime: Runtime) -> ScaledCounts:
    weights = sparse.diags_array(scaled.depth) @ by_section

    def moments(span: slice) -> np.ndarray:
        block = scaled.block(span)
        here = weights[span].T.tocsr()
        first = (here @ block).toarray()
        block.data **= 2
        return np.stack([first, (here @ block).toarray()])

    first, second = np.sum(list(runtime.threads(moments, scaled.spans)), axis=0)
    offsets = first / weights.sum(axis=0)[:, None]
    variance = (second - first * offsets).sum(axis=0) / len(scaled.depth)
    return replace(scaled, offsets=offsets, variance=np.maximum(variance, 0))


def per_ten_thousand(
    counts: Counts, columns: np.ndarray, sections: np.ndarray, defaults: ModuleDefaults, runtime: Runtime
) -> ScaledCounts:
    """Counts per 10,000, neither logged nor centred."""
    depth = counts.margins.location_totals / 1e4
    ones = np.ones((sections.max() + 1, len(columns)))
    scaled = ScaledCounts(
        counts,
        columns,
        sections,
        depth,
        factors=ones,
        offsets=np.zeros_like(ones),
        unit=ones[0],
        residual=False,
        depth_is_uncertain=False,
        variance=ones[0],
        location_precision=depth,
        precision_limit=depth,
    )
    squares = sum(runtime.threads(lambda span: scaled.block(span).power(2).sum(axis=0), counts.spans))
    # Counting noise has variance Y / depth.
    precision = np.full(len(depth), np.median(depth) * len(columns) / 1e4)
    return replace(
        scaled,
        variance=np.asarray(squares) * precision[0] / len(depth),
        location_precision=precision,
        precision_limit=precision * defaults.precision_range,
    )

"""Maximum likelihood for one negative-binomial regression and many genes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from . import newton
from .defaults import DEFAULTS
from .regression import Regression

_NEWTON = DEFAULTS.solver
#: A gene with a count this large is not fitted: single precision no longer holds it exactly.
_MAX_COUNT = 2**24
_MAX_POOLED = 2**21


class Solution(NamedTuple):
    """By gene. The variance and the deviance belong to the last coefficient."""

    coefficients: np.ndarray
    dispersion: np.ndarray
    #: NaN where there is no estimate, and infinite where the counts say nothing about the coefficient.
    variance: np.ndarray
    #: What the coefficient explains at the fitted dispersion.
    deviance: np.ndarray
    #: The sign of a maximum at infinity, or 0. The estimate is then that after `_half_counts` were added.
    separated: np.ndarray
    #: The coefficients of the fit without the last one.
    null: np.ndarray


class Pooled(NamedTuple):
    """Genes × rows, and how many of each gene's counts exceed 0, 1, 2, …, from its `tally_start` on."""

    counts: np.ndarray
    tally_start: np.ndarray
    above: np.ndarray

    @property
    def is_too_large(self) -> np.ndarray:
        return np.diff(self.tally_start) == _MAX_COUNT


def pool_if_small(counts: sp.csc_array, regression: Regression) -> Pooled | None:
    """All the genes' pooled counts, unless they would take too much memory."""
    return _pool(counts, regression) if counts.shape[1] * len(regression.size) <= _MAX_POOLED else None


def solve(counts: sp.csc_array | Pooled, regression: Regression, *, test: bool) -> Solution:
    """Fit each gene. Without `test`, only the coefficients and the dispersion mean anything."""
    if isinstance(counts, Pooled):
        return _solve(counts, regression, test)
    parts = [_solve(pooled, regression, test) for _, pooled in pooled_chunks(counts, regression)]
    return Solution(*map(np.concatenate, zip(*parts, strict=True)))


def pooled_chunks(counts: sp.csc_array, regression: Regression) -> Iterator[tuple[sp.csc_array, Pooled]]:
    """Consecutive genes and their pooled counts, as many at a time as take little memory."""
    step = max(1, _MAX_POOLED // len(regression.size))
    for first in range(0, counts.shape[1], step):
        chunk = counts if counts.shape[1] <= step else counts[:, first : first + step]
        yield chunk, _pool(chunk, regression)


def _solve(data: Pooled, regression: Regression, test: bool) -> Solution:
    baselines = regression.baseline_cells
    by_cell = regression.by_cell(data.counts)
    totals = np.maximum(baselines @ by_cell.T, 1e-12).T
    intercepts = np.log(totals / (baselines @ regression.by_cell(regression.weight * regression.size)))
    beta = np.ascontiguousarray(np.pad(intercepts, ((0, 0), (0, regression.design.shape[1]))))
    alpha = np.zeros(len(data.counts))
    null = beta[:, :-1].copy()
    _climb(regression, data, beta, alpha, roughly=_NEWTON.start_tolerance)
    alpha = _moment_dispersion(regression, data, beta)
    variance = _climb(regression, data, beta, alpha, learn=True)
    variance[data.is_too_large] = np.nan
    separated = variance > _NEWTON.separated
    deviance = np.zeros(len(beta))
    direction = np.sign(beta[:, -1]) * separated
    if test:
        _climb(regression, data, null, alpha, roughly=_NEWTON.null_tolerance)
        deviance = _deviance(regression, data, by_cell, beta, null, alpha)
        halves = _half_counts(regression, null[separated], direction[separated] > 0)
        padded = data._replace(counts=data.counts[separated] + halves)
        finite = np.pad(null[separated], ((0, 0), (0, 1)))
        variance[separated] = _climb(regression, padded, finite, alpha[separated])
        beta[separated] = finite
        # Even half a count did not help: the gene is seen only where the covariates decide the side.
        variance[variance > _NEWTON.separated] = np.inf
    return Solution(beta, alpha, variance, deviance, direction, null)


def null_score(counts: sp.csc_array | Pooled, regression: Regression, solution: Solution) -> np.ndarray:
    """The slope of each gene's profile log likelihood where the tested coefficient is 0."""
    chunks = [counts] if isinstance(counts, Pooled) else (own for _, own in pooled_chunks(counts, regression))
    tested = regression.design[regression.row_cell, -1]
    scores = []
    first = 0
    for pooled in chunks:
        genes = slice(first, first := first + len(pooled.counts))
        mean = _means(regression, solution.null[genes])
        shrink = 1 / (1 + solution.dispersion[genes, None] * mean)
        scores.append((pooled.counts - regression.weight * mean) * shrink @ tested)
    return np.concatenate(scores)


def _pool(counts: sp.csc_array, regression: Regression) -> Pooled:
    largest = np.ones(counts.shape[1])
    present = np.diff(counts.indptr) > 0
    largest[present] = np.maximum.reduceat(counts.data, counts.indptr[:-1][present])
    tally_start = np.r_[0, np.cumsum(np.minimum(largest, _MAX_COUNT))].astype(np.int64)
    pooled = np.zeros((len(largest), len(regression.size)))
    above = np.zeros(tally_start[-1])
    matrix = counts.indptr, counts.indices, counts.data
    newton.pool(matrix, regression.first_row, regression.shares, tally_start, pooled, above)
    return Pooled(pooled, tally_start, above)


def _climb(
    regression: Regression,
    data: Pooled,
    beta: np.ndarray,
    alpha: np.ndarray,
    *,
    learn: bool = False,
    roughly: float | None = None,
) -> np.ndarray:
    """Maximise in place over as many leading coefficients as `beta` has. Return the last one's variance.

    `roughly` is the tolerance of a fit that needs no variance.
    """
    rows = regression.baseline, regression.design, regression.cell_start, regression.size, regression.weight
    width = beta.shape[1]
    variance = np.full(0 if roughly else len(beta), np.nan)
    tolerance = roughly or _NEWTON.tolerance
    work = np.empty(width), np.empty((width, 1 + width - regression.n_baselines))
    settings = learn, tolerance, _NEWTON.max_steps, _NEWTON.longest_step, _NEWTON.dispersion_bounds
    newton.climb(rows, tuple(data), settings, work, (beta, alpha, variance))
    return variance


def _log_rates(regression: Regression, beta: np.ndarray) -> np.ndarray:
    """Genes × cells. The bounds matter only for a gene whose fit failed."""
    slopes = beta[:, regression.n_baselines :]
    return np.clip(
        beta[:, regression.baseline] + slopes @ regression.design[:, : slopes.shape[1]].T, -100, 100
    )


def _means(regression: Regression, beta: np.ndarray) -> np.ndarray:
    """Genes × rows: the fitted mean of one location."""
    return (
        np.repeat(np.exp(_log_rates(regression, beta)), np.diff(regression.cell_start), axis=1)
        * regression.size
    )


def _moment_dispersion(regression: Regression, data: Pooled, beta: np.ndarray) -> np.ndarray:
    """Σ((y − μ)² − y) / Σμ², or 0. Its sign is that of the likelihood's slope at α = 0."""
    mean = _means(regression, beta)
    starts = data.tally_start[:-1]
    j = np.arange(len(data.above)) - np.repeat(starts, np.diff(data.tally_start))
    excess = 2 * np.add.reduceat(j * data.above, starts) - 2 * np.einsum("ij,ij->i", data.counts, mean)
    return np.clip(1 + excess / (mean**2 @ regression.weight), 0, _NEWTON.dispersion_bounds[1])


def _deviance(
    regression: Regression,
    data: Pooled,
    by_cell: np.ndarray,
    beta: np.ndarray,
    null: np.ndarray,
    alpha: np.ndarray,
) -> np.ndarray:
    """Twice the log likelihood that `beta` gains over `null`. `by_cell` has the counts' sums."""
    alpha = np.maximum(alpha, 1e-30)[:, None]
    before = _log_rates(regression, null)
    change = _log_rates(regression, beta) - before
    gain = by_cell * change
    # (1 + αμ) / (1 + αμ₀) − 1, in place: with many sections, these are the largest arrays.
    growth = np.repeat(alpha * np.exp(before), np.diff(regression.cell_start), axis=1)
    growth *= regression.size
    growth /= 1 + growth
    growth *= np.repeat(np.expm1(change), np.diff(regression.cell_start), axis=1)
    loss = np.log1p(np.maximum(growth, -1 + 1e-16, out=growth), out=growth)
    return 2 * (
        gain.sum(axis=1) - np.einsum("ij,ij->i", loss, data.counts) - loss @ regression.weight / alpha[:, 0]
    )


def _half_counts(regression: Regression, null: np.ndarray, raised: np.ndarray) -> np.ndarray:
    """Half a count for the empty side, or half of what the null fit expects there if that is less.

    The effect then has the sign of the true maximum, however rare the gene.
    """
    empty = regression.design[regression.row_cell, -1] != raised[:, None]
    expected = _means(regression, null) * regression.weight * empty
    return 0.5 * expected / np.maximum(expected.sum(axis=1, keepdims=True), 1)

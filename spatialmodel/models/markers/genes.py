"""Fits one block of genes against every contrast."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...core.compiled import compiled
from ...inference.reference import Solver
from .defaults import DEFAULTS
from .regression import Regression
from .solver import Pooled, null_score, pool_if_small, solve
from .spatial import Geometry, spatial_errors, spectrum_sums
from .support import Partition, autocorrelation
from .table import Status, tested

#: By name, genes × contrasts; some have genes only, and some a third axis.
Fits = dict[str, np.ndarray]
#: What a test without an estimate holds, to keep the later arithmetic finite. It is not reported.
_PLACEHOLDERS = {"effect": 0.0, "variance": 1.0, "deviance": 0.0, "dispersion": 0.0}
#: A smaller deviance is too near its rounding error to be divided by.
FLAT = 1e-2


class Comparison(NamedTuple):
    """One contrast, ready to fit. If it cannot be tested, `status` says why.

    It then has no regression, but for a small group in a part of a cohort.
    """

    #: 1 for the locations inside, 0 for those outside and -1 for the others; and how many are on each side.
    side: np.ndarray
    n_inside: int
    n_outside: int
    regression: Regression | None
    status: Status
    #: Sums the pooled counts of the model with every group into the regression's, which saves reading them.
    merging: sp.csr_array | None = None


class Shared(NamedTuple):
    """What every block of genes needs. There is no `geometry` for independent errors."""

    comparisons: list[Comparison]
    #: The model with every group.
    full: Regression
    #: Each location's group, and each comparison's side of each group.
    groups: np.ndarray
    group_sides: np.ndarray
    sizes: np.ndarray
    sections: np.ndarray
    graph: sp.csr_array
    geometry: Geometry | None
    #: Only for labels that were fitted to these counts.
    partition: Partition | None
    #: Whether the table is a part of a cohort, which keeps what `parts.part_sums` needs.
    is_part: bool


def joined(blocks: list[Fits]) -> Fits:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def fit_block(counts: sp.csc_array, shared: Shared, solver: Solver | None = None) -> Fits:
    """Fit every gene of a block. A `solver` replaces each estimate that has a finite maximum."""
    detections, coverage, spread = describe(counts, shared.groups, shared.sections, shared.sizes)
    pooled = pool_if_small(counts, shared.full)
    columns = [
        _compare(counts, pooled, comparison, detections @ (sides >= 0), shared, solver)
        for comparison, sides in zip(shared.comparisons, shared.group_sides, strict=True)
    ]
    fits = {name: np.stack([column[name] for column in columns], axis=1) for name in columns[0]}
    fits |= {"ratio": ratio_variance(fits), "detections": detections}
    fits |= autocorrelation(counts, shared.sizes, shared.graph, shared.sections, shared.partition)
    if shared.geometry is not None:
        full = solve(pooled or counts, shared.full, test=False)
        fitted = shared.partition is not None
        sums = spectrum_sums(counts, full, shared.geometry)
        errors = spatial_errors(
            sums, fits["effect"], fits["ratio"], shared.geometry.candidates, coverage, fitted=fitted
        )
        fits |= errors._asdict() | {"spread": spread}
        if shared.is_part:
            fits |= {"spectrum": sums, "coverage": coverage}
    return fits


def ratio_variance(fits: Fits) -> np.ndarray:
    """The variance at which Wald's test would agree with the likelihood ratio.

    Unlike Wald's own, it stays right where one side has few counts or none.
    """
    deviance = fits["deviance"]
    return np.divide(fits["effect"] ** 2, deviance, out=fits["variance"].copy(), where=deviance > FLAT)


def reportable(fit: Fits, status: np.ndarray) -> Fits:
    """The estimates of the tests that have a p-value, and the statuses of all."""
    done = tested(status)
    estimates = {name: np.where(done, fit.get(name, blank), blank) for name, blank in _PLACEHOLDERS.items()}
    return estimates | {"status": status}


def status_of(
    separated: np.ndarray, variance: np.ndarray, is_constant: np.ndarray, n_seen: np.ndarray
) -> np.ndarray:
    """By the fields of a `Solution`, and the number of locations with a count."""
    status = np.where(separated > 0, Status.ONLY_INSIDE, Status.OK)
    status[separated < 0] = Status.ONLY_OUTSIDE
    status[np.isinf(variance)] = Status.CONFOUNDED
    status[np.isnan(variance)] = Status.NOT_CONVERGED
    status[is_constant] = Status.CONSTANT
    status[n_seen < DEFAULTS.min_locations] = Status.TOO_SPARSE
    status[n_seen == 0] = Status.NO_COUNTS
    return status


class Description(NamedTuple):
    """By gene."""

    #: The number of locations with a count, in each group.
    detections: np.ndarray
    #: The share of the locations that lie in sections with a count; 1 if there are none.
    coverage: np.ndarray
    #: The standard deviation of (count − size · mean) / √size.
    spread: np.ndarray


def describe(
    counts: sp.csc_array, groups: np.ndarray, sections: np.ndarray, sizes: np.ndarray
) -> Description:
    """Read a block of genes once. The sizes' mean is 1."""
    n, n_genes = counts.shape
    detections = np.zeros((n_genes, groups.max() + 1), np.int64)
    seen = np.zeros((n_genes, sections.max() + 1), bool)
    moments = np.zeros((2, n_genes))
    _describe(counts.indptr, counts.indices, counts.data, groups, sections, sizes, detections, seen, moments)
    mean, square = moments / n
    coverage = np.where(seen.any(axis=1), seen @ np.bincount(sections) / n, 1)
    return Description(detections, coverage, np.sqrt(np.maximum(square - mean**2, 0)))


@compiled
def _describe(
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    groups: np.ndarray,
    sections: np.ndarray,
    sizes: np.ndarray,
    detections: np.ndarray,
    seen: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Fill in each gene's detections by group, its sections, and its sums of count and of count² / size."""
    for gene in range(len(detections)):
        total = square = 0.0
        for entry in range(starts[gene], starts[gene + 1]):
            i = rows[entry]
            value = np.float64(values[entry])
            seen[gene, sections[i]] = True
            detections[gene, groups[i]] += 1
            total += value
            square += value * value / sizes[i]
        moments[0, gene] = total
        moments[1, gene] = square


class Local(NamedTuple):
    """What a part of a cohort found in each test, however few its locations. All is 0 without a count."""

    effect: np.ndarray
    variance: np.ndarray
    deviance: np.ndarray
    dispersion: np.ndarray
    separated: np.ndarray
    #: From `null_score`.
    score: np.ndarray
    is_constant: np.ndarray


def _compare(
    counts: sp.csc_array,
    pooled: Pooled | None,
    comparison: Comparison,
    n_seen: np.ndarray,
    shared: Shared,
    solver: Solver | None,
) -> Fits:
    """`pooled` is by the rows of the full model. `n_seen` has each gene's detections on both sides."""
    fit: Fits = {}
    status = np.full(counts.shape[1], comparison.status)
    local = np.zeros((counts.shape[1], len(Local._fields)))
    if (regression := comparison.regression) is not None:
        data: sp.csc_array | Pooled = counts
        if pooled and comparison.merging is not None:
            data = pooled._replace(counts=np.ascontiguousarray(pooled.counts @ comparison.merging))
        solution = solve(data, regression, test=True)
        fit = solution._asdict() | {"effect": solution.coefficients[:, -1]}
        is_constant = _is_constant(counts, comparison, n_seen)
        if comparison.status == Status.OK:
            status = status_of(solution.separated, solution.variance, is_constant, n_seen)
        if shared.is_part:
            fit |= {"score": null_score(data, regression, solution), "is_constant": is_constant}
            local[n_seen > 0] = np.column_stack([fit[name] for name in Local._fields])[n_seen > 0]
        if solver is not None:
            _solve_again(counts, regression, shared.sizes, solver, fit, status)
    return reportable(fit, status) | ({"local": local} if shared.is_part else {})


def _is_constant(counts: sp.csc_array, comparison: Comparison, n_seen: np.ndarray) -> np.ndarray:
    constant = n_seen == comparison.n_inside + comparison.n_outside
    for gene in np.flatnonzero(constant):
        span = slice(*counts.indptr[gene : gene + 2])
        constant[gene] = np.ptp(counts.data[span][comparison.side[counts.indices[span]] >= 0]) == 0
    return constant


def _solve_again(
    counts: sp.csc_array,
    regression: Regression,
    sizes: np.ndarray,
    solver: Solver,
    fit: Fits,
    status: np.ndarray,
) -> None:
    used = regression.cell >= 0
    intercepts = np.eye(regression.n_baselines)[regression.baseline]
    intercepts[:, 0] = 1
    design = np.column_stack([intercepts, regression.design])[regression.cell[used]]
    offset = np.log(sizes[used])
    for gene in np.flatnonzero(status == Status.OK):
        estimate = solver(counts[:, [gene]].toarray()[used, 0].astype(float), design, offset)
        for name in _PLACEHOLDERS:
            fit[name][gene] = getattr(estimate, name)
        if not estimate.converged:
            status[gene] = Status.NOT_CONVERGED

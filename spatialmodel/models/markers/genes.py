"""Fits one block of genes against every contrast."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...core.compiled import compiled
from ...inference.reference import Solver
from .defaults import DEFAULTS
from .regression import Regression
from .solver import Pooled, Solution, pool_if_small, solve
from .spatial import Geometry, spatial_errors, spectrum_sums
from .support import Partition, autocorrelation
from .table import Status, tested

#: By name, genes × contrasts; some have genes only, and some a third axis.
Fits = dict[str, np.ndarray]
#: What a test without an estimate holds, to keep the later arithmetic finite. It is not reported.
_PLACEHOLDERS = {"effect": 0.0, "variance": 1.0, "deviance": 0.0, "dispersion": 0.0}


class Comparison(NamedTuple):
    """One contrast, ready to fit. If it cannot be tested, `status` says why and there is no regression."""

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


def fit_block(counts: sp.csc_array, shared: Shared, solver: Solver | None = None) -> Fits:
    """Fit every gene of a block. A `solver` replaces each estimate that has a finite maximum."""
    detections, coverage, spread = describe(counts, shared.groups, shared.sections, shared.sizes)
    pooled = pool_if_small(counts, shared.full)
    columns = [
        _compare(counts, pooled, comparison, (sides == [[1], [0]]) @ detections.T, shared.sizes, solver)
        for comparison, sides in zip(shared.comparisons, shared.group_sides, strict=True)
    ]
    fits = {name: np.column_stack([column[name] for column in columns]) for name in columns[0]}
    # The variance at which Wald's test would agree with the likelihood ratio. Unlike Wald's own, it stays
    # right where one side has few counts or none.
    fits["ratio"] = np.divide(
        fits["effect"] ** 2, fits["deviance"], out=fits["variance"].copy(), where=fits["deviance"] > 1e-2
    )
    fits |= autocorrelation(counts, shared.sizes, shared.graph, shared.sections, shared.partition)
    if shared.geometry is not None:
        full = solve(pooled or counts, shared.full, test=False)
        fitted = shared.partition is not None
        sums = spectrum_sums(counts, full, shared.geometry)
        errors = spatial_errors(
            sums, fits["effect"], fits["ratio"], shared.geometry.candidates, coverage, fitted=fitted
        )
        fits |= errors._asdict() | {"spread": spread}
    return fits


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


def _compare(
    counts: sp.csc_array,
    pooled: Pooled | None,
    comparison: Comparison,
    detections: np.ndarray,
    sizes: np.ndarray,
    solver: Solver | None,
) -> Fits:
    """`pooled` is by the rows of the full model. `detections` has each gene's, inside and outside."""
    inside, outside = detections
    fit = {}
    status = np.full(counts.shape[1], comparison.status)
    if comparison.regression is not None:
        merged = None
        if pooled and comparison.merging is not None:
            merged = pooled._replace(counts=np.ascontiguousarray(pooled.counts @ comparison.merging))
        solution = solve(merged or counts, comparison.regression, test=True)
        fit = solution._asdict() | {"effect": solution.coefficients[:, -1]}
        status = _status(counts, comparison, solution, inside + outside)
        if solver is not None:
            _solve_again(counts, comparison.regression, sizes, solver, fit, status)
    return {
        **{
            name: np.where(tested(status), fit.get(name, blank), blank)
            for name, blank in _PLACEHOLDERS.items()
        },
        "status": status,
        "share_inside": inside / (comparison.n_inside or np.nan),
        "share_outside": outside / (comparison.n_outside or np.nan),
    }


def _status(counts: sp.csc_array, comparison: Comparison, solution: Solution, seen: np.ndarray) -> np.ndarray:
    constant = seen == comparison.n_inside + comparison.n_outside
    for gene in np.flatnonzero(constant):
        span = slice(*counts.indptr[gene : gene + 2])
        constant[gene] = np.ptp(counts.data[span][comparison.side[counts.indices[span]] >= 0]) == 0
    status = np.where(solution.separated > 0, Status.ONLY_INSIDE, Status.OK)
    status[solution.separated < 0] = Status.ONLY_OUTSIDE
    status[np.isinf(solution.variance)] = Status.CONFOUNDED
    status[np.isnan(solution.variance)] = Status.NOT_CONVERGED
    status[constant] = Status.CONSTANT
    status[seen < DEFAULTS.min_locations] = Status.TOO_SPARSE
    status[seen == 0] = Status.NO_COUNTS
    return status


def _solve_again(
    counts: sp.csc_array,
    regression: Regression,
    sizes: np.ndarray,
    solver: Solver,
    fit: Fits,
    status: np.ndarray,
) -> None:
    used = regression.cell >= 0
    design = regression.design[regression.cell[used]]
    offset = np.log(sizes[used])
    for gene in np.flatnonzero(status == Status.OK):
        estimate = solver(counts[:, [gene]].toarray()[used, 0].astype(float), design, offset)
        for name in _PLACEHOLDERS:
            fit[name][gene] = getattr(estimate, name)
        if not estimate.converged:
            status[gene] = Status.NOT_CONVERGED

"""Compiled Newton iterations for negative-binomial regressions on pooled rows.

With dispersion α, and rows that stand for N locations of mean μ and summed count Y, the log likelihood is

    Σ_j above_j · log(1 + αj)  +  Σ_rows Y log μ − (Y + N/α) log(1 + αμ)

up to a constant, where above_j is the number of counts greater than j.

No two intercepts share a location, so their block of the information is diagonal. Its lower triangle is
therefore kept as coefficients × (1 + slopes): an intercept's diagonal entry, and the entries with each slope.
"""

from typing import Any

import numpy as np

from ...core.compiled import compiled

#: Helpers that Python never calls compile faster without wrappers.
_helper = compiled(no_cpython_wrapper=True, fastmath={"reassoc", "contract", "arcp"})


@compiled
def pool(
    counts: Any,
    first_row: np.ndarray,
    shares: np.ndarray,
    tally_start: np.ndarray,
    pooled: np.ndarray,
    above: np.ndarray,
) -> None:
    """Add each gene's Y to `pooled`, and its `above` from `tally_start` on. Only non-zero counts are read."""
    indptr, indices, data = counts
    for gene in range(len(pooled)):
        first = tally_start[gene]
        last = tally_start[gene + 1] - 1
        for k in range(indptr[gene], indptr[gene + 1]):
            i = indices[k]
            if first_row[i] >= 0:
                for node in range(shares.shape[1]):
                    pooled[gene, first_row[i] + node] += data[k] * shares[i, node]
                above[min(first + int(data[k]) - 1, last)] += 1
        for j in range(last, first, -1):
            above[j - 1] += above[j]


@compiled
def climb(rows: Any, data: Any, settings: Any, work: Any, estimates: Any) -> None:
    """Move each gene's coefficients, and its dispersion if asked, from where they are to the maximum.

    Unless `variance` is empty, one more pass fills in the last coefficient's, where the steps settled.
    """
    pooled, tally_start, above = data
    learn, tolerance, max_steps, longest_step, bounds = settings
    score, information = work
    beta, alpha, variance = estimates
    first = len(score) - (information.shape[1] - 1)
    for gene in range(len(pooled)):
        own = pooled[gene]
        tally = above[tally_start[gene] : tally_start[gene + 1]]
        remaining = np.inf
        for _ in range(max_steps):
            settled = remaining < tolerance
            if settled and len(variance) == 0:
                break
            _derivatives(rows, own, beta[gene], alpha[gene], remaining, tolerance, score, information)
            remaining = _solve(information, score)
            if settled:
                variance[gene] = 1 / (information[-1, -1] * information[-1, -1])
                break
            limit = 1.0
            for a in range(len(score)):
                limit = max(limit, abs(score[a]) / longest_step)
            for a in range(len(score)):
                beta[gene, a] += score[a] / limit
            if learn and alpha[gene] > 0 and limit == 1:
                alpha[gene], gain = _dispersion_step(rows, own, tally, beta[gene], first, alpha[gene], bounds)
                remaining += gain


@_helper
def _rate(baseline: np.ndarray, design: np.ndarray, cell: int, beta: np.ndarray, first: int) -> float:
    """`first` is the place of the first slope in `beta`."""
    eta = beta[baseline[cell]]
    for a in range(len(beta) - first):
        eta += design[cell, a] * beta[first + a]
    return np.exp(eta)


@_helper
def _derivatives(
    rows: Any,
    pooled: np.ndarray,
    beta: np.ndarray,
    alpha: float,
    remaining: float,
    tolerance: float,
    score: np.ndarray,
    information: np.ndarray,
) -> None:
    """Fill in the score and the lower triangle of the information."""
    baseline, design, cell_start, size, weight = rows
    n_slopes = information.shape[1] - 1
    first = len(score) - n_slopes
    for a in range(len(score)):
        score[a] = 0
        for b in range(n_slopes + 1):
            information[a, b] = 0
    for cell in range(len(design)):
        rate = _rate(baseline, design, cell, beta, first)
        slope = 0.0
        observed = 0.0
        expected = 0.0
        for row in range(cell_start[cell], cell_start[cell + 1]):
            mean = rate * size[row]
            shrink = 1 / (1 + alpha * mean)
            slope += (pooled[row] - weight[row] * mean) * shrink
            observed += (weight[row] + alpha * pooled[row]) * mean * shrink * shrink
            expected += weight[row] * mean * shrink
        # Far from the top the larger curvature cannot overshoot. Standard errors use the expected one.
        curvature = (
            expected if remaining < tolerance else observed if remaining < 1 else max(observed, expected)
        )
        own = baseline[cell]
        score[own] += slope
        information[own, 0] += curvature
        for a in range(n_slopes):
            if design[cell, a] != 0:
                score[first + a] += slope * design[cell, a]
                information[own, 1 + a] += curvature * design[cell, a]
                for b in range(a + 1):
                    information[first + a, 1 + b] += curvature * design[cell, a] * design[cell, b]


@_helper
def _solve(matrix: np.ndarray, vector: np.ndarray) -> float:
    """Overwrite the information with its Cholesky factor and `vector` with A⁻¹v. Return vᵀA⁻¹v."""
    n_slopes = matrix.shape[1] - 1
    first = len(vector) - n_slopes
    norm = 0.0
    for k in range(first):
        # The floors hold a level without counts still, once its rate has all but vanished.
        matrix[k, 0] = np.sqrt(max(matrix[k, 0], 1e-9))
        for a in range(n_slopes):
            matrix[k, 1 + a] /= matrix[k, 0]
        vector[k] /= matrix[k, 0]
        norm += vector[k] * vector[k]
    for a in range(n_slopes):
        row = first + a
        for b in range(a + 1):
            rest = matrix[row, 1 + b]
            for k in range(first):
                rest -= matrix[k, 1 + a] * matrix[k, 1 + b]
            for c in range(b):
                rest -= matrix[row, 1 + c] * matrix[first + b, 1 + c]
            if b < a:
                matrix[row, 1 + b] = rest / matrix[first + b, 1 + b]
            else:
                matrix[row, 1 + a] = np.sqrt(max(rest, 1e-13 * matrix[row, 1 + a] + 1e-9))
        for k in range(first):
            vector[row] -= matrix[k, 1 + a] * vector[k]
        for b in range(a):
            vector[row] -= matrix[row, 1 + b] * vector[first + b]
        vector[row] /= matrix[row, 1 + a]
        norm += vector[row] * vector[row]
    for a in range(n_slopes - 1, -1, -1):
        for b in range(a + 1, n_slopes):
            vector[first + a] -= matrix[first + b, 1 + a] * vector[first + b]
        vector[first + a] /= matrix[first + a, 1 + a]
    for k in range(first):
        for a in range(n_slopes):
            vector[k] -= matrix[k, 1 + a] * vector[first + a]
        vector[k] /= matrix[k, 0]
    return norm


@_helper
def _dispersion_step(
    rows: Any,
    pooled: np.ndarray,
    above: np.ndarray,
    beta: np.ndarray,
    first: int,
    alpha: float,
    bounds: tuple[float, float],
) -> tuple[float, float]:
    """Take a Newton step in log α. Return the new α and the step's squared length in standard errors."""
    baseline, design, cell_start, size, weight = rows
    slope = bend = 0.0
    for j in range(len(above)):
        share = alpha * j / (1 + alpha * j)
        slope += above[j] * share
        bend += above[j] * share * (1 - share)
    for cell in range(len(design)):
        rate = _rate(baseline, design, cell, beta, first)
        for row in range(cell_start[cell], cell_start[cell + 1]):
            x = alpha * rate * size[row]
            share = x / (1 + x)
            gap = np.log(1 + x) - share if x > 1e-3 else x * x * (1 / 2 - x * (2 / 3 - 3 / 4 * x))
            slope += weight[row] * gap / alpha - pooled[row] * share
            bend += weight[row] * (share * share - gap) / alpha - pooled[row] * share * (1 - share)
    step = slope / max(-bend, abs(slope) + 1e-100)
    moved = min(max(alpha * np.exp(step), bounds[0]), bounds[1])
    return moved, slope * np.log(moved / alpha)

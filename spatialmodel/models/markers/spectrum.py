"""The compiled loops of the spatial errors."""

import math
from typing import Any

import numpy as np

from ...core.compiled import compiled

#: Candidates whose variances differ by under this share are taken together, as one class.
_CLASS_WIDTH = 0.05
_N_CLASSES = 256


@compiled
def band_sums(counts: Any, leaf_rows: Any, tree: Any, layout: Any, fit: Any, sums: np.ndarray) -> None:
    """By gene and band, sum w·d², w and w² over the patches that are cut in two.

    d is the standardised difference between the halves' residuals, and w the patch's mean μ / (1 + αμ).
    With that weight, patches where a gene is absent do not dilute its spectrum.
    """
    indptr, indices, data = counts
    row_start, row_index, row_weight = leaf_rows
    child, leaf, n_locations, band = tree
    baseline, design, cell, sizes, row_cell, row_size = layout
    coefficients, dispersion = fit
    observed = np.empty(len(child))
    expected = np.empty(len(child))
    rate = np.empty(len(design))
    by_row = np.empty(len(row_cell))
    for gene in range(len(dispersion)):
        for each in range(len(design)):
            eta = coefficients[gene, baseline[each]]
            for a in range(design.shape[1]):
                eta += design[each, a] * coefficients[gene, a - design.shape[1]]
            rate[each] = np.exp(min(eta, 50.0))
        for row in range(len(by_row)):
            mean = rate[row_cell[row]] * row_size[row]
            by_row[row] = mean / (1 + dispersion[gene] * mean)
        for patch in range(len(child)):
            observed[patch] = 0
            total = 1e-100
            for k in range(row_start[patch], row_start[patch + 1]):
                total += row_weight[k] * by_row[row_index[k]]
            expected[patch] = total
        for k in range(indptr[gene], indptr[gene + 1]):
            i = indices[k]
            observed[leaf[i]] += data[k] / (1 + dispersion[gene] * rate[cell[i]] * sizes[i])
        for patch in range(len(child) - 1, -1, -1):
            a = child[patch]
            b = a + 1
            if a >= 0:
                observed[patch] = observed[a] + observed[b]
                expected[patch] = expected[a] + expected[b]
                gap = observed[a] * expected[b] - observed[b] * expected[a]
                precision = expected[patch] / n_locations[patch]
                sums[0, gene, band[patch]] += gap * gap / (expected[a] * expected[b] * n_locations[patch])
                sums[1, gene, band[patch]] += precision
                sums[2, gene, band[patch]] += precision * precision


@compiled
def log_tails(
    candidates: Any, genes: Any, effect: np.ndarray, independent: np.ndarray, log_p: np.ndarray
) -> None:
    """Fill in the log of each effect's one-sided tail probability, averaged over the plausible candidates.

    `effect` is genes × contrasts × sizes to try.
    """
    posterior, nuggets, variances, least_probability = candidates
    precision, df = genes
    masses = np.empty(_N_CLASSES)
    weighted = np.empty(_N_CLASSES)
    for gene in range(len(effect)):
        nu = max(df[gene], 1.0)
        for k in range(effect.shape[1]):
            for level in range(_N_CLASSES):
                masses[level] = 0
                weighted[level] = 0
            for each in range(len(variances)):
                mass = posterior[gene, each]
                if mass > least_probability:
                    relative = 1 + variances[each, k] / (precision[gene] * independent[gene, k])
                    inflation = max(nuggets[gene, each] * relative, 1.0)
                    position = np.log(inflation) / _CLASS_WIDTH
                    level = int(position) if position < _N_CLASSES else _N_CLASSES - 1
                    masses[level] += mass
                    weighted[level] += mass * inflation
            for trial in range(effect.shape[2]):
                squared = effect[gene, k, trial] ** 2 / (independent[gene, k] * nu)
                tail = mass = square = 0.0
                for level in range(_N_CLASSES):
                    if masses[level] > 0:
                        # Wallace's normal deviate of a Student t, since the nugget is estimated too.
                        square = (nu - 0.5) * np.log(1 + squared * masses[level] / weighted[level])
                        tail += masses[level] * math.erfc(np.sqrt(square / 2)) / 2
                        mass += masses[level]
                log_p[gene, k, trial] = np.log(tail / mass) if tail > 0 else -square / 2

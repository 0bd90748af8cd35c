"""Fits the expected profiles to the section.

Type k's rate of gene g is its expected rate, times the platform's factor for g, times a deviation of its own.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from .defaults import CellTypeDefaults
from .expectations import Expectations
from .mixture import Mixture, mean_shares, normalised, split

#: Gamma priors hold the factors and deviations of genes with fewer counts than this near one.
_PRIOR_COUNTS = 2.0
#: Rounds for the shares before the first update of the profiles.
_WARM_UP = 5


def learn(
    sample: sp.csr_array,
    expected: Expectations,
    unknown: np.ndarray,
    defaults: CellTypeDefaults,
    on_update: Callable[[], object] = lambda: None,
) -> tuple[Mixture, np.ndarray]:
    """`expected` has only the sample's genes, and `unknown` the counts of populations that are no type.

    Returns the mixture, whose last columns are those populations, and each column's relative counts per cell.
    """
    molecules = defaults.marker_molecules if expected.counts is None else defaults.reference_molecules
    totals = sample.sum(axis=0).astype(np.float64)
    n_types = len(expected.types)
    rates = expected.rates
    factors = np.ones((len(rates), 1))
    deviations = np.ones_like(rates)
    others = normalised(unknown + normalised(totals, axis=0)[:, None], axis=0)
    background = defaults.background * normalised(totals, axis=0)
    abundance = normalised(np.ones(n_types + others.shape[1]), axis=0)
    by_location = None
    for _ in range(defaults.n_updates):
        own = rates * factors * deviations
        coverage = own.sum(axis=0)
        mixture = Mixture(
            np.hstack([own / coverage, others]), background, defaults.concentration * abundance, molecules
        )
        rounds = _WARM_UP if by_location is None else defaults.rounds_per_update
        by_location, by_gene, unexplained = split(sample, mixture, rounds, by_location)
        abundance = normalised(by_gene.sum(axis=0) + 1, axis=0)
        background = (unexplained + 1e-3) / (totals.sum() + 1)

        made = by_gene[:, :n_types]
        due = rates * (made.sum(axis=0) + 1e-3) / coverage
        factors = _ratio(made.sum(axis=1, keepdims=True), due.sum(axis=1, keepdims=True))
        deviations = _ratio(made, due * factors) ** defaults.refinement
        factors /= _shared_part(factors, due, expected.counts, defaults)
        on_update()
    yields = coverage * expected.sizes
    typical = np.average(yields, weights=abundance[:n_types])
    return mixture, np.r_[yields, np.full(others.shape[1], typical)]


def gene_weights(totals: np.ndarray, limit: float) -> np.ndarray:
    """No gene outweighs the others, as the antibodies of a few plasma cells would.

    It counts at most as one with `limit` times the upper quartile of these totals.
    """
    return np.minimum(1, limit * upper_quartile(totals) / totals.clip(1))


def upper_quartile(totals: np.ndarray) -> float:
    return float(np.quantile(totals[totals > 0], 0.75))


def are_single_cells(sample: sp.csr_array, mixture: Mixture, defaults: CellTypeDefaults) -> bool:
    """Whether one type for each location gains much of the likelihood that mixtures gain over the mean."""
    sample = sample[:: max(1, sample.shape[0] // 1_000)]
    gains = mixture.rates / normalised(sample.sum(axis=0) + 1e-9, axis=0)[:, None]
    pure = (sample @ np.log(gains)).max(axis=1).sum()
    mixed = sample.multiply(np.log(mean_shares(sample, mixture, defaults.final_rounds) @ gains.T)).sum()
    return bool(pure > defaults.least_purity * mixed)


def _ratio(found: np.ndarray, due: np.ndarray) -> np.ndarray:
    return (found + _PRIOR_COUNTS) / (due + _PRIOR_COUNTS)


def _shared_part(
    factors: np.ndarray, due: np.ndarray, reference: np.ndarray | None, defaults: CellTypeDefaults
) -> np.ndarray:
    """The part of the platform's factors that each type's genes have in common.

    Twice the cells, or twice the factor for all their genes, give nearly the same counts. A platform has no
    reason to favour a type, so what the factors share is taken to be its abundance.
    """
    parts = normalised(due)
    seen = due.sum(axis=1) * factors[:, 0]
    weights = seen / (seen + defaults.section_half_counts)
    if reference is not None:
        behind = (parts * reference).sum(axis=1) + 0.1
        weights *= behind / (behind + defaults.reference_half_counts)
    # A probe that fails has no lower limit, and must not decide.
    logs = np.log((factors[:, 0] + 0.1) / 1.1)
    mean = np.average(logs, weights=weights)
    weighted = parts * weights[:, None]
    ridge = 0.3 * np.eye(parts.shape[1])
    by_type = mean + np.linalg.solve(weighted.T @ parts + ridge, weighted.T @ (logs - mean))
    return (parts @ np.exp(defaults.scale_step * by_type))[:, None]

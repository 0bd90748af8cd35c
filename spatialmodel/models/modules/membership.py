"""The probability that a gene belongs to a module, once the maps are known."""

import numpy as np
from scipy.special import expit, logit

from .defaults import SLAB
from .factorization import Factorization
from .priors import LoadingPrior


def inclusion_probabilities(state: Factorization, prior: LoadingPrior, inflation: np.ndarray) -> np.ndarray:
    """Factors × genes. The fit's own probabilities are too bold in three ways, each of which is undone here.

    - It takes the residuals as independent, and the maps as given. Each loading's variance is widened.
    - It measures a change against the bulk of the genes. Where a module takes a large share of the counts, a
      gene can differ from the bulk and keep its share of the total. The smaller of the two changes counts.
    - It learns each module's prior by itself, so that with many modules every gene would join one by chance.

    They are too timid in two: a rare gene's loading is expected to be small, and most members rise together.
    """
    cross, _, moments = state.sums_by_gene()
    n_factors = len(state.rows)
    depth = state.scaled.depth_direction
    energy = np.diag(moments)[:n_factors, None]
    unexplained = (cross.T - moments @ state.loadings_with_depth)[:n_factors] / energy
    against_bulk = state.loadings + unexplained
    follows_depth = np.linalg.lstsq(moments[:n_factors, :n_factors], moments[:n_factors, n_factors:])[0]
    against_total = state.visible + unexplained + follows_depth @ depth
    # The value nearest to zero between the two.
    estimates = np.median([against_bulk, against_total, np.zeros_like(against_bulk)], axis=0)
    defaults = state.defaults
    widening = 1 + defaults.field_margin * (inflation - 1)
    widening *= 1 + defaults.locations_per_map * n_factors / state.means.shape[1]
    precisions = state.gene_precision * energy / widening
    size = state.scaled.unit**defaults.loading_growth
    pip = np.array(
        [
            prior.posterior(estimate / size, precision * size**2).pip
            for estimate, precision in zip(estimates, precisions, strict=True)
        ]
    )
    learnt_share = np.clip(pip.mean(axis=1, keepdims=True), 1e-9, SLAB.largest_share)
    share = np.minimum(learnt_share, defaults.memberships / n_factors)
    return _by_direction(logit(pip) + logit(share) - logit(learnt_share), estimates > 0)


def _by_direction(log_odds: np.ndarray, rises: np.ndarray) -> np.ndarray:
    """The probabilities once each module has learnt what share of its members rise with it."""
    pip = expit(log_odds)
    rising = (np.sum(pip * rises, axis=1, keepdims=True) + 1) / (pip.sum(axis=1, keepdims=True) + 2)
    return expit(log_odds + np.log(2 * np.where(rises, rising, 1 - rising)))

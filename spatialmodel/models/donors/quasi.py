"""Moderated quasi-likelihood tests for a few samples of deep counts.

A count's variance is φ(μ + αμ²). One α serves all genes. Each gene's φ is drawn towards those of the
others by empirical Bayes (Smyth 2004; Lund et al. 2012), and the test allows for its uncertainty.
"""

import numpy as np
from scipy import optimize, stats
from scipy.special import digamma, polygamma, xlogy

from ..markers.design import padding
from ..markers.table import TAIL
from .defaults import DEFAULTS

_TUNING = DEFAULTS.pseudobulk


def quasi_tests(counts: np.ndarray, design: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
    """Test the last column of `design`. `counts` is samples × genes, and `sizes` are the size factors."""
    counts = counts.T
    residual_df = len(design) - design.shape[1]
    padded = counts + padding(design[:, -1], sizes)
    alpha = _TUNING.first_dispersion
    for _ in range(_TUNING.dispersion_rounds):
        means = _regress(padded, design, sizes, alpha)[1]
        excess = ((padded - means) ** 2).sum(axis=1) * len(design) / residual_df - means.sum(axis=1)
        alpha = max(np.median(excess / (means**2).sum(axis=1)), 1e-6)
    effect, means, variance = _regress(padded, design, sizes, alpha)
    deviance = _deviance(padded, means, alpha)
    gain = _deviance(padded, _regress(padded, design[:, :-1], sizes, alpha)[1], alpha) - deviance
    scale, usual_df = _moderate(np.maximum(deviance / residual_df, 1e-6), residual_df, means.mean(axis=1))
    # Samples that lack a gene fit perfectly, and say nothing of its spread (Lun and Smyth 2017).
    unexplained = 1 - np.einsum("ij,ji->i", design, np.linalg.pinv(design))
    informative = np.clip(
        (means >= _TUNING.least_mean) @ unexplained / residual_df, _TUNING.least_df_share, 1
    )
    own_df = residual_df * informative
    # A gene without one degree of freedom of its own, as in a single pair, is unlike those that would lend.
    df = np.where(own_df > 0.99, usual_df * informative, own_df)
    se = np.sqrt(scale * variance)
    statistic = np.sign(effect) * np.sqrt(np.maximum(gain, 0) / scale)
    # The interval leaves out zero exactly when the test rejects it.
    spread = np.divide(effect, statistic, out=se.copy(), where=np.abs(statistic) > 0.01)
    return {
        "effect": effect,
        "se": se,
        "half_width": spread * _critical(df, own_df),
        "statistic": statistic,
        "pvalue": _pvalue(np.abs(statistic), df, own_df),
        "dispersion": np.maximum(scale * alpha + (scale - 1) / means.mean(axis=1), 0),
    }


def _pvalue(statistic: np.ndarray, df: np.ndarray, own_df: np.ndarray) -> np.ndarray:
    """Two tails of a mixture, since other genes lend no degrees of freedom to an unruly one.

    With few donors, that keeps a handful of such genes from being called alone, and costs the others little.
    """
    usual = stats.t.sf(statistic, df)
    unruly = stats.t.sf(statistic, own_df)
    return 2 * ((1 - _TUNING.unruly_share) * usual + _TUNING.unruly_share * unruly)


def _critical(df: np.ndarray, own_df: np.ndarray) -> np.ndarray:
    """The statistic whose `_pvalue` is 0.05."""
    unruly = stats.t.sf(stats.t.isf(TAIL, df), own_df)
    return stats.t.isf((TAIL - _TUNING.unruly_share * unruly) / (1 - _TUNING.unruly_share), df)


def size_factors(counts: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """Median ratios, so that a few strong changes do not move every other gene; totals for a thin sample."""
    everywhere = counts[:, counts.min(axis=0) >= _TUNING.ratio_counts]
    if everywhere.shape[1] < _TUNING.ratio_genes:
        return counts.sum(axis=1)
    logs = np.log(everywhere)
    logs -= logs.mean(axis=0)
    # What donors and covariates explain has its own median, so that it does not blur the one that matters.
    explained = covariates @ np.linalg.lstsq(covariates, logs)[0]
    return np.exp(np.median(explained, axis=1) + np.median(logs - explained, axis=1))


def _regress(
    counts: np.ndarray, design: np.ndarray, sizes: np.ndarray, alpha: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fisher scoring for all genes at once. Return the last coefficient, the means and its variance."""
    products = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    means = (counts + sizes * counts.sum(axis=1, keepdims=True) / sizes.sum()) / 2
    for _ in range(_TUNING.max_steps):
        weights = means / (1 + alpha * means)
        information = (weights @ products).reshape(len(counts), design.shape[1], -1)
        working = np.log(means / sizes) + np.minimum(counts / means - 1, _TUNING.longest_step)
        coefficients = np.linalg.solve(information, ((weights * working) @ design)[..., None])[..., 0]
        previous = means
        means = sizes * np.exp(coefficients @ design.T)
        if np.allclose(means, previous, rtol=_TUNING.tolerance, atol=0):
            break
    return coefficients[:, -1], means, np.linalg.inv(information)[:, -1, -1]


def _deviance(counts: np.ndarray, means: np.ndarray, alpha: float) -> np.ndarray:
    shrunk = (counts + 1 / alpha) * (np.log1p(alpha * counts) - np.log1p(alpha * means))
    return 2 * (xlogy(counts, counts / means) - shrunk).sum(axis=1)


def _moderate(scales: np.ndarray, df: int, abundance: np.ndarray) -> tuple[np.ndarray, float]:
    """Match a scaled inverse χ² prior, with a trend in abundance, to the moments of the log scales."""
    logs = np.log(scales) - digamma(df / 2) + np.log(df / 2)
    n_coefficients = int(np.clip(len(logs) // _TUNING.genes_per_coefficient, 1, _TUNING.max_coefficients))
    powers = np.vander(np.log(abundance) - np.log(abundance).mean(), n_coefficients)
    trend = powers @ np.linalg.lstsq(powers, logs)[0]
    most_df = min(_TUNING.prior_df_per_gene * len(logs), _TUNING.max_prior_df)
    spread = max(np.var(logs - trend) - polygamma(1, df / 2), polygamma(1, most_df / 2))
    half = optimize.brentq(lambda half: polygamma(1, half) - spread, 1e-3, 100)
    prior = np.exp(trend + digamma(half) - np.log(half))
    prior_df = 2 * half
    return (prior_df * prior + df * scales) / (prior_df + df), prior_df + df

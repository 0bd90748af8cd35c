"""Regressions of one number for each donor: a share of its tissue, or a level."""

import numpy as np
from scipy import stats
from scipy.special import expit, logit, rel_entr

from ..markers.design import padding
from ..markers.table import TAIL
from .defaults import DEFAULTS

_SHARES = DEFAULTS.shares


def compare_shares(counts: np.ndarray, design: np.ndarray) -> dict[str, np.ndarray]:
    """Test the last column of `design` on the shares of each part. `counts` is samples × parts.

    When one part grows, the shares of all others fall. So the clearest change is set aside, and the others
    are tested again among themselves, for as long as a change is found. A part's `pvalue` is the larger of
    that test's and of its own share's, `pvalue_share`.
    """
    tests = _share_tests(counts, design)
    among_others = tests["pvalue"].copy()
    remaining = np.flatnonzero(counts.any(axis=0))
    while len(remaining) > 2 and among_others[remaining].min() < _SHARES.set_aside:
        remaining = np.delete(remaining, among_others[remaining].argmin())
        among_others[remaining] = _share_tests(counts[:, remaining], design)["pvalue"]
    return {**tests, "pvalue_share": tests["pvalue"], "pvalue": np.maximum(tests["pvalue"], among_others)}


def compare_levels(levels: np.ndarray, design: np.ndarray) -> dict[str, np.ndarray]:
    """Test the last column of `design` on each column of `levels`, by least squares.

    Donors may vary more in one condition, so errors are the HC2 sandwich's, with the degrees of freedom of
    Bell and McCaffrey (2002). For two equal groups that is Student's test, and for pairs the paired one.
    """
    inverse = np.linalg.pinv(design)
    to_residuals = np.eye(len(design)) - design @ inverse
    slack = to_residuals.diagonal()
    weights = np.divide(inverse[-1] ** 2, slack, out=np.zeros(len(design)), where=slack > 1e-9)
    form = to_residuals * weights @ to_residuals
    df = np.trace(form) ** 2 / (form**2).sum()
    effect = inverse[-1] @ levels
    se = np.sqrt(weights @ (to_residuals @ levels) ** 2).clip(1e-300)
    return _t_test(effect, se, np.abs(effect) / se, df)


def _t_test(effect: np.ndarray, se: np.ndarray, statistic: np.ndarray, df: float) -> dict[str, np.ndarray]:
    half_width = se * stats.t.isf(TAIL, df)
    pvalue = 2 * stats.t.sf(statistic, df)
    return {"effect": effect, "lower": effect - half_width, "upper": effect + half_width, "pvalue": pvalue}


def _share_tests(counts: np.ndarray, design: np.ndarray) -> dict[str, np.ndarray]:
    """A logistic regression of each part against the rest, with a quasi-likelihood F test.

    A share of n locations has the beta-binomial's variance, p(1 - p)(ρ + (1 - ρ)/n), with ρ found by
    moments (Williams 1982). So a large section counts as one donor, and a small one as less.
    """
    totals = counts.sum(axis=1) + 1e-9
    df = len(design) - design.shape[1]
    added = padding(design[:, -1], totals)
    shares = (counts.T + added) / (totals + 2 * added)

    weights = np.ones_like(shares) * totals / totals.max()
    correlation = np.zeros((len(shares), 1))
    for _ in range(_SHARES.dispersion_rounds):
        means = expit(_regress(shares, design, weights) @ design.T)
        squares = (shares - means) ** 2 / (means * (1 - means))
        excess = (weights * (squares * len(design) / df - 1 / totals)).sum(axis=1)
        room = (weights * (1 - 1 / totals)).sum(axis=1).clip(1e-9)
        correlation[:, 0] = np.clip(excess / room, 0, _SHARES.max_correlation)
        weights = totals / (1 + correlation * (totals - 1))

    coefficients = _regress(shares, design, weights)
    deviance = _deviance(shares, coefficients @ design.T, weights)
    without = _deviance(shares, _regress(shares, design[:, :-1], weights) @ design[:, :-1].T, weights)
    statistic = np.sqrt((without - deviance).clip(1e-18) / (deviance / df).clip(1))

    # The mean share if every donor had the condition, over that if none had.
    baseline = coefficients[:, :-1] @ design[:, :-1].T
    effect = np.log2(expit(baseline + coefficients[:, -1:]).mean(axis=1) / expit(baseline).mean(axis=1))
    mean = shares.mean(axis=1)
    wald = np.sqrt(np.linalg.pinv(_information(weights, design))[:, -1, -1] * (1 - mean) / mean) / np.log(2)
    return _t_test(effect, np.where(statistic > 1e-3, np.abs(effect) / statistic, wald), statistic, df)


def _regress(shares: np.ndarray, design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Parts × coefficients, by Fisher scoring for all parts at once."""
    start = logit((shares + shares.mean(axis=1, keepdims=True)) / 2)
    coefficients = start @ np.linalg.pinv(design).T
    for _ in range(_SHARES.max_steps):
        means = expit(coefficients @ design.T)
        inverse = np.linalg.pinv(_information(weights * means * (1 - means), design), hermitian=True)
        step = (inverse @ ((weights * (shares - means)) @ design)[..., None])[..., 0]
        longest = np.abs(step @ design.T).max(axis=1, keepdims=True)
        coefficients += step / longest.clip(min=_SHARES.longest_step) * _SHARES.longest_step
        if longest.max() < _SHARES.tolerance:
            break
    return coefficients


def _information(weights: np.ndarray, design: np.ndarray) -> np.ndarray:
    return (weights[:, None] * design.T) @ design


def _deviance(shares: np.ndarray, logits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return 2 * (weights * (rel_entr(shares, expit(logits)) + rel_entr(1 - shares, expit(-logits)))).sum(
        axis=1
    )

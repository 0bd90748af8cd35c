"""Rank-normalised split R-hat and bulk effective sample size (Vehtari et al. 2021)."""

from functools import partial

import numpy as np
import xarray as xr
from scipy import fft, special

from ..core.runtime import together


def diagnose(draws: xr.Dataset) -> xr.Dataset:
    """The largest R-hat and the smallest effective sample size among each variable's elements."""
    worst = np.full((2, len(draws.data_vars)), np.nan)
    for column, variable in zip(worst.T, draws.data_vars.values(), strict=True):
        values = variable.to_numpy().reshape(*variable.shape[:2], -1).astype(float)
        values = values[..., np.ptp(values, axis=(0, 1)) > 0]
        if values.size and values.shape[1] >= 4:
            ratios, sizes = together(partial(r_hat, values), partial(effective_size, values))
            column[:] = ratios.max(), sizes.min()
    names = np.array(list(draws.data_vars), dtype=object)
    return xr.Dataset(
        {"r_hat": ("parameter", worst[0]), "ess": ("parameter", worst[1])}, {"parameter": names}
    )


def r_hat(draws: np.ndarray) -> np.ndarray:
    """R-hat of chains × draws × elements: the worse of those for location and for spread."""
    halves = _split(draws)
    folded = np.abs(halves - np.median(halves, axis=(0, 1)))
    ratios = [np.divide(*_variances(_normal_scores(values))) for values in (halves, folded)]
    return np.sqrt(np.maximum(*ratios))


def effective_size(draws: np.ndarray) -> np.ndarray:
    """Bulk effective sample size of chains × draws × elements, by Geyer's initial monotone sequence."""
    scores = _normal_scores(_split(draws))
    chains, n = scores.shape[:2]
    spectrum = fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * n, axis=1)
    covariance = fft.irfft((np.abs(spectrum) ** 2).mean(axis=0), axis=0)[: n - n % 2] / n
    total, within = _variances(scores)
    correlation = 1 - (within - covariance) / total
    correlation[0] = 1
    pairs = np.maximum(np.minimum.accumulate(correlation[::2] + correlation[1::2]), 0)
    return chains * n / np.maximum(2 * pairs.sum(axis=0) - 1, 1 / np.log10(chains * n))


def _split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """The normal quantile of each draw's rank. SciPy's `rankdata` sorts stably, which is much slower."""
    rows = np.ascontiguousarray(draws.reshape(-1, draws.shape[2]).T)
    n = rows.shape[1]
    order = (rows.argsort(axis=1) + n * np.arange(len(rows))[:, None]).ravel()
    ordered = rows.ravel()[order]
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    is_new[::n] = True
    starts = np.flatnonzero(is_new)
    n_tied = np.diff(starts, append=rows.size)
    # Ties share their mean rank, which is a multiple of a half.
    quantiles = special.ndtri((np.arange(2, 2 * n + 1) / 2 - 3 / 8) / (n + 1 / 4))
    scores = np.empty(rows.size)
    scores[order] = quantiles[2 * (starts % n) + n_tied - 1].repeat(n_tied)
    return scores.reshape(rows.shape).T.reshape(draws.shape)


def _variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pooled and the within-chain variance."""
    n = draws.shape[1]
    within = draws.var(axis=1, ddof=1).mean(axis=0) + 1e-12
    return within * (n - 1) / n + draws.mean(axis=1).var(axis=0, ddof=1), within

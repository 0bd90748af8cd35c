"""The sums of a part of a cohort, and the tests of markers in all parts together.

A part's likelihood of an effect is matched by a binomial one, which is exact for Poisson counts in one
section. Those are pooled as in the Mantel-Haenszel estimator. Unlike a mean of the parts' effects, that has
no bias where a gene is rare or a group small.
"""

import numpy as np
import xarray as xr
from scipy.special import expit, xlog1py

from ...core.runtime import each
from .genes import FLAT, Fits, Local, Shared, joined, ratio_variance, reportable, status_of
from .spatial import Ladder, spatial_errors
from .summary import by_side, contrast_statuses
from .table import Status

_BLOCK_GENES = 256
#: The inside's share of a binomial is sought within this logit, in so many halvings.
_WIDEST_LOGIT = 30.0
_HALVINGS = 24


def part_sums(fits: Fits, shared: Shared, information: np.ndarray) -> xr.Dataset:
    """What a part adds to the tests. `information` is each contrast's weight in it."""
    local = Local(*np.moveaxis(fits["local"], -1, 0))
    by_test = _binomial(local)
    # What counts say about a dispersion grows with the square of what they say about a mean.
    sizes = np.array([(own.n_inside, own.n_outside) for own in shared.comparisons])
    weight = by_test["for_deviance"] ** 2 * np.sum(1 / np.maximum(sizes, 1), axis=1)
    by_test |= {"dispersion": np.where(weight > 0, weight * local.dispersion, 0), "for_dispersion": weight}
    sums = xr.Dataset({name: (("examined", "contrast"), values) for name, values in by_test.items()})
    if shared.geometry is None or (ladder := shared.geometry.ladder) is None:
        return sums
    is_seen = fits["detections"].sum(axis=1) > 0
    spectrum = np.nan_to_num(ladder.by_octave(fits["spectrum"])) * is_seen[:, None, None]
    sums["spectrum"] = ("examined", "moment", "octave"), spectrum
    sums["n_covered"] = "examined", is_seen * fits["coverage"] * len(shared.sizes)
    return sums.merge(ladder.sums(information, "contrast"))


def joint_fits(total: xr.Dataset) -> Fits:
    """Estimate every effect and its errors by the sums of all parts."""
    sums = {str(name): values.to_numpy() for name, values in total.items()}
    n_seen = by_side(total, "n_detected").sum(axis=0)
    fit = _pooled(sums)
    is_constant = (n_seen == by_side(total, "n_locations").sum(axis=0)) & (sums["n_varying"] == 0)
    status = status_of(
        np.sign(sums["raised"]) - np.sign(sums["lowered"]), fit["variance"], is_constant, n_seen
    )
    untestable = contrast_statuses(total)
    fits = reportable(fit, np.where(untestable == Status.OK, status, untestable))
    fits["ratio"] = ratio_variance(fits)
    if "spectrum" not in sums:
        return fits
    ladder = Ladder.of(total)
    candidates = ladder.candidates()
    is_fitted = bool(sums["fitted"].any())
    coverage = np.where(sums["n_covered"] > 0, sums["n_covered"] / sums["n_locations"].sum(), 1)

    def errors(first: int) -> Fits:
        genes = slice(first, first + _BLOCK_GENES)
        spectrum = sums["spectrum"][genes][:, :, ladder.octaves]
        tests = fits["effect"][genes], fits["ratio"][genes]
        return spatial_errors(spectrum, *tests, candidates, coverage[genes], fitted=is_fitted)._asdict()

    return fits | joined(each(errors, range(0, len(status), _BLOCK_GENES)))


def _binomial(local: Local) -> Fits:
    """The binomial likelihood with a part's score and maximum, as sums.

    If a share p of the counts is expected inside, `raised` is (1 - p) times those inside, and `lowered` p
    times those outside. Their difference is the score, and their ratio the fold change. The information at no
    effect depends on p, which is chosen once to give the part's deviance and once to give its variance.
    """
    has_maximum = np.isfinite(local.variance) & (local.variance > 0)
    is_separated = has_maximum & (local.separated != 0)
    effect, score, deviance = (
        np.where(has_maximum, own, 0) for own in (local.effect, local.score, local.deviance)
    )
    variance = np.where(has_maximum, local.variance, np.inf)
    is_sloped = (deviance > FLAT) & (score * effect > 0)
    lowered = np.divide(score, np.expm1(effect), out=np.exp(-effect / 2) / variance, where=is_sloped)
    raised = np.where(is_separated, np.maximum(score, 0), lowered * np.exp(effect))
    lowered = np.where(is_separated, np.maximum(-score, 0), lowered)

    # The deviance falls as p rises if the effect is positive, and rises otherwise.
    logit = np.zeros(effect.shape)
    for step in _WIDEST_LOGIT / 2.0 ** np.arange(1, _HALVINGS + 1):
        logit += step * np.sign((_deviance(raised, lowered, logit) - deviance) * (raised - lowered))
    information = raised * expit(logit) + lowered * expit(-logit)
    is_finite = has_maximum & ~is_separated
    return {
        "raised": raised,
        "lowered": lowered,
        "for_deviance": information,
        "for_variance": np.where(is_finite, raised * lowered * np.where(is_finite, variance, 0), information),
        "n_failed": np.isnan(local.variance).astype(np.int32),
        "n_varying": ((local.variance != 0) & (local.is_constant == 0)).astype(np.int32),
    }


def _pooled(sums: Fits) -> Fits:
    """The effect, variance, deviance and dispersion of the binomial likelihood that has these sums."""
    raised = sums["raised"]
    lowered = sums["lowered"]
    gap = raised - lowered
    share = np.divide(sums["for_deviance"] - lowered, gap, out=np.full(gap.shape, 0.5), where=gap != 0)
    share = share.clip(expit(-_WIDEST_LOGIT / 2), expit(_WIDEST_LOGIT / 2))
    # As in one table, an empty side gets half a count, or half of what is expected there if that is less.
    inside = raised / (1 - share)
    outside = lowered / share
    padded_inside = np.where(raised > 0, inside, 0.5 * np.minimum(outside * share, 1)).clip(1e-100)
    padded_outside = np.where(lowered > 0, outside, 0.5 * np.minimum(inside * (1 - share), 1)).clip(1e-100)
    variance = np.divide(
        sums["for_variance"],
        raised * lowered,
        out=1 / padded_inside + 1 / padded_outside,
        where=raised * lowered > 0,
    )
    is_empty = raised + lowered == 0
    variance[is_empty] = np.where(sums["n_failed"][is_empty] > 0, np.nan, np.inf)
    logit = np.log(share / (1 - share))
    return {
        "effect": np.log(padded_inside / padded_outside) - logit,
        "variance": variance,
        "deviance": _deviance(raised, lowered, logit),
        "dispersion": sums["dispersion"] / np.maximum(sums["for_dispersion"], 1e-100),
    }


def _deviance(raised: np.ndarray, lowered: np.ndarray, logit: np.ndarray) -> np.ndarray:
    """Of a binomial whose expected share inside has this logit."""
    share = expit(logit)
    rest = expit(-logit)
    information = np.maximum(raised * share + lowered * rest, 1e-100)
    gap = (raised - lowered) / information
    # Each side's count over its expectation, less 1, is its part of the gap.
    return 2 * (xlog1py(raised / rest, rest * gap) + xlog1py(lowered / share, -share * gap))

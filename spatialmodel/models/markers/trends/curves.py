"""Each gene's curve, as a kernel-smoothed ratio of observed to expected counts, and what it looks like."""

from typing import NamedTuple

import numpy as np

from ..table import CRITICAL
from .defaults import DEFAULTS
from .scores import Shapes

SHAPES = ("rising", "falling", "peaked", "dipped")


class Binned(NamedTuple):
    """What a curve needs of the `Sums`."""

    #: Genes × bins.
    observed: np.ndarray
    third: np.ndarray
    #: Genes × sections × bins.
    expected: np.ndarray
    #: Genes × sections: what was observed.
    by_section: np.ndarray


def curves(
    sums: Binned, place: np.ndarray, shapes: Shapes, inflation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Genes × bins: the natural log of the rate relative to the gene's mean, and its standard error.

    A wide kernel smooths what a straight line leaves, since alone it would flatten a slope at both ends. Each
    gene takes the widest kernel that predicts left-out bins about as well as the best one.
    `inflation`, genes × shapes, is the spatial variance over the independent one.
    """
    observed = sums.observed
    expected = _expected_given_trend(sums, _kernel(place, DEFAULTS.baseline_width))
    line, slope_variance = _line(observed, expected, place)
    narrowest = DEFAULTS.narrowest_kernel / max(len(place), DEFAULTS.min_bins)
    widths = np.geomspace(DEFAULTS.widest_kernel, narrowest, DEFAULTS.n_kernels)
    fits = []
    for width in widths:
        tilt = np.exp(line) if width > DEFAULTS.wide else 1
        rate = tilt * _rate(observed, tilt * expected, _kernel(place, width) - np.eye(len(place)))
        fits.append(np.sum(observed * np.log(rate) - expected * rate, axis=1))
    chosen = np.argmax(fits >= np.max(fits, axis=0) - DEFAULTS.tolerance, axis=0)

    # The share of a count's variance that grows with the square of its mean.
    quadratic = np.clip(sums.third / np.maximum(sums.expected.sum(axis=1), 1e-100) - 1, 0, 1)
    logs, errors = np.empty((2, *observed.shape))
    for index, width in enumerate(widths):
        genes = chosen == index
        kernel = _kernel(place, width)
        tilt = np.exp(line[genes]) if width > DEFAULTS.wide else 1
        rate = tilt * _rate(observed[genes], tilt * expected[genes], kernel)
        by_bin = expected[genes] * rate * (1 + quadratic[genes] * (rate - 1))
        variance = by_bin @ kernel**2 + DEFAULTS.pseudocount
        variance /= (observed[genes] @ kernel + DEFAULTS.pseudocount) ** 2
        if width > DEFAULTS.wide:
            lever = place - place @ kernel / kernel.sum(axis=0)
            variance += np.outer(slope_variance[genes], lever**2)
        gap = np.abs(np.log(shapes.width / width))
        spatial = inflation[genes][:, gap == gap.min()].mean(axis=1, keepdims=True)
        logs[genes] = np.log(rate)
        errors[genes] = np.sqrt(spatial * variance)
    return logs, errors


def describe_curves(logs: np.ndarray, errors: np.ndarray, centre: np.ndarray) -> dict[str, np.ndarray]:
    """Each curve's `range`, its `peak` in the column's units, and its `shape` as an index into `SHAPES`."""
    genes = np.arange(len(logs))
    top = logs.argmax(axis=1)
    height = logs[genes, top]
    # The vertex of a parabola through the highest bin and its two neighbours.
    padded = np.pad(logs, ((0, 0), (1, 1)), mode="reflect")
    before = height - padded[genes, top]
    after = height - padded[genes, top + 2]
    vertex = top + (before - after) / np.maximum(2 * (before + after), 1e-12)

    ends = logs[:, [0, -1]]
    fall = 1 - np.exp(ends - height[:, None])
    is_deep = fall > DEFAULTS.peak_fall * (1 - np.exp(logs.min(axis=1) - height))[:, None]
    is_below = height[:, None] - logs > CRITICAL * errors
    is_before = np.arange(logs.shape[1]) < top[:, None]
    is_clear = (is_below & is_before).any(axis=1) & (is_below & ~is_before).any(axis=1)
    shape = np.where(ends[:, 1] > ends[:, 0], SHAPES.index("rising"), SHAPES.index("falling"))
    shape[_is_dipped(logs, errors)] = SHAPES.index("dipped")
    shape[is_deep.all(axis=1) & is_clear] = SHAPES.index("peaked")
    peak = np.interp(vertex, np.arange(len(centre)), centre)
    return {"range": -_floor(-logs, errors) - _floor(logs, errors), "peak": peak, "shape": shape}


def _line(observed: np.ndarray, expected: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Genes × bins: the log rate of a Poisson regression on `place`. Also the variance of its slope."""
    total = observed.sum(axis=1)
    expected = expected + 1e-100
    slope = np.zeros(len(observed))
    for _ in range(DEFAULTS.slope_steps):
        tilted = expected * np.exp(np.outer(slope, place))
        scale = tilted.sum(axis=1)
        mean = tilted @ place / scale
        line = np.outer(slope, place) - np.log(scale / expected.sum(axis=1))[:, None]
        information = total * (tilted @ place**2 / scale - mean**2) + DEFAULTS.slope_precision
        step = (observed @ place - total * mean - DEFAULTS.slope_precision * slope) / information
        slope += step.clip(-DEFAULTS.longest_step, DEFAULTS.longest_step)
    return line, 1 / information


def _floor(logs: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The mean of the bins that cannot be told from the lowest. That one alone is low partly by chance."""
    lowest = np.take_along_axis(logs, (logs + errors).argmin(axis=1, keepdims=True), axis=1)
    return np.average(logs, axis=1, weights=(logs - lowest < errors) / errors**2)


def _is_dipped(logs: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Whether a curve rises clearly on both sides of its lowest stretch, and stays high up to both ends."""
    genes = np.arange(len(logs))
    bottom = (logs + errors).argmin(axis=1)
    rise = logs - logs[genes, bottom][:, None]
    is_high = rise[:, [0, -1]] > DEFAULTS.peak_fall * rise.max(axis=1, keepdims=True)
    is_above = rise > CRITICAL * np.hypot(errors, errors[genes, bottom][:, None])
    is_before = np.arange(logs.shape[1]) < bottom[:, None]
    return is_high.all(axis=1) & (is_above & is_before).any(axis=1) & (is_above & ~is_before).any(axis=1)


def _kernel(place: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((place[:, None] - place) / width) ** 2)


def _rate(observed: np.ndarray, expected: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return (observed @ kernel + DEFAULTS.pseudocount) / (expected @ kernel + DEFAULTS.pseudocount)


def _expected_given_trend(sums: Binned, kernel: np.ndarray) -> np.ndarray:
    """Sum over sections. One that covers only part of the range must not take the trend for its baseline."""
    expected = sums.expected.sum(axis=1)
    for _ in range(DEFAULTS.baseline_rounds if sums.expected.shape[1] > 1 else 0):
        fitted = np.einsum("gsb,gb->gs", sums.expected, _rate(sums.observed, expected, kernel))
        baseline = sums.by_section / np.maximum(fitted, 1e-100)
        expected = np.einsum("gsb,gs->gb", sums.expected, baseline)
    return expected

"""The variance of an effect when a gene's residuals are correlated in space.

Residuals are a nugget plus a stationary field, whose covariance is a sum of Gaussian kernels. The squared
differences between the two halves of each patch, averaged in bands of like size, are the gene's spectrum.
No patch crosses a group's border, so the groups' own differences stay out of it. Each candidate covariance
predicts a spectrum and a p-value for every contrast; the p-values are averaged by posterior probability.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import xarray as xr
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtri_exp

from ...core.runtime import each
from ...spatial.patches import indicator
from .defaults import DEFAULTS
from .design import crossed
from .patches import Patches
from .regression import Regression
from .solver import Solution
from .spectrum import band_sums, log_tails

_COVARIANCE = DEFAULTS.covariance
#: Tables that are to be combined share these length scales, and number their bands by octave of size.
_LADDER = _COVARIANCE.finest * 2.0 ** np.arange(12)
N_OCTAVES = 32


class Candidates(NamedTuple):
    """By candidate, as multiples of the nugget: spectrum, each contrast's variance, the field's variance."""

    spectra: np.ndarray
    variances: np.ndarray
    amplitude: np.ndarray
    log_prior: np.ndarray

    @classmethod
    def of(cls, spectra: np.ndarray, variances: np.ndarray) -> "Candidates":
        """Take the spectrum and the variances of a unit field of each length scale."""
        peaks, log_prior = _candidates()
        amplitudes = peaks / np.maximum(np.max(spectra, axis=1), 1e-3)
        return cls(1 + amplitudes @ spectra, amplitudes @ variances, amplitudes.sum(axis=1), log_prior)


class Ladder(NamedTuple):
    """What unit fields of fixed length scales give, from which several tables' `Candidates` follow."""

    #: Scales × octaves: the sum of the patches' responses. And each octave's number of patches.
    responses: np.ndarray
    n_patches: np.ndarray
    #: Scales × contrasts.
    variances: np.ndarray
    #: The smallest patch and the largest section, which set the candidates' scales.
    leaf_size: int
    radius: float

    @property
    def octaves(self) -> np.ndarray:
        """Those that are bands of the spectrum."""
        return np.flatnonzero(self.n_patches) if self.n_patches.any() else np.zeros(1, int)

    @property
    def spectra(self) -> np.ndarray:
        return (self.responses / np.maximum(self.n_patches, 1))[:, self.octaves]

    def by_octave(self, by_band: np.ndarray) -> np.ndarray:
        """Spread the last axis over all octaves, which every table numbers alike."""
        spread = np.zeros((*by_band.shape[:-1], N_OCTAVES))
        spread[..., self.octaves] = by_band
        return spread

    def sums(self, information: np.ndarray, dim: str) -> xr.Dataset:
        """In a form that adds up over independent tables, whose effects are averaged by `information`."""
        return xr.Dataset(
            {
                "responses": (("scale", "octave"), self.responses),
                "n_patches": ("octave", self.n_patches),
                "variances": (("scale", dim), self.variances * information**2),
                "information": (dim, information),
                "leaf_size": self.leaf_size,
                "radius": self.radius,
            }
        )

    @classmethod
    def of(cls, sums: xr.Dataset) -> "Ladder":
        variances = sums["variances"] / np.maximum(sums["information"], 1e-12) ** 2
        extent = int(sums["leaf_size"]), float(sums["radius"])
        return cls(sums["responses"].to_numpy(), sums["n_patches"].to_numpy(), variances.to_numpy(), *extent)

    def candidates(self) -> Candidates:
        """Interpolate to the scales that one table of all the sections would have had."""
        scales = np.log(_length_scales(self.leaf_size, self.radius).clip(_LADDER[0], _LADDER[-1]))
        # Both follow power laws. A high root straightens those nearly as a logarithm does, and bears zeros.
        roots = (PchipInterpolator(np.log(_LADDER), own ** (1 / 8)) for own in (self.spectra, self.variances))
        return Candidates.of(*(root(scales) ** 8 for root in roots))


class Geometry(NamedTuple):
    """What all genes share."""

    patches: Patches
    #: Each location's piece: its pair of section and group, and the root of a tree of patches.
    piece: np.ndarray
    #: The model with every group; each location's cell and size factor; and patches × its rows.
    regression: Regression
    cell: np.ndarray
    sizes: np.ndarray
    leaf_rows: sp.csr_array
    #: Each patch's number of locations and band.
    n_locations: np.ndarray
    band: np.ndarray
    candidates: Candidates
    #: Only for a table that is to be combined with others.
    ladder: Ladder | None


class SpatialErrors(NamedTuple):
    """By gene and contrast. An effect's variance is `nugget` × the independent one + `field`."""

    nugget: np.ndarray
    field: np.ndarray
    #: The test's `Deviates`.
    trial_effects: np.ndarray
    trial_deviates: np.ndarray
    #: The share of the gene's residual variance that is smooth.
    smooth_share: np.ndarray


class Deviates(NamedTuple):
    """The normal deviate that has a test's p-value, as a function of the effect's size.

    It is known at a few sizes, on the last axis, and linear between them. The function is concave, so these
    chords err on the safe side. Tests and intervals both read it, and so they always agree.
    """

    effects: np.ndarray
    deviates: np.ndarray

    def of(self, effect: np.ndarray) -> np.ndarray:
        return _interpolate(effect, self.effects, self.deviates)

    def effect_at(self, deviate: float) -> np.ndarray:
        return _interpolate(np.full(self.effects.shape[:-1], deviate), self.deviates, self.effects)


def _interpolate(x: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Follow rising points from the origin on, and past the last one the line from the origin through it."""
    y = x * ys[..., -1] / np.maximum(xs[..., -1], 1e-100)
    for k in reversed(range(xs.shape[-1])):
        x0 = xs[..., k - 1] if k else 0
        y0 = ys[..., k - 1] if k else 0
        slope = (ys[..., k] - y0) / np.maximum(xs[..., k] - x0, 1e-100)
        y = np.where(x <= xs[..., k], y0 + (x - x0) * slope, y)
    return y


def geometry(
    points: np.ndarray,
    sections: np.ndarray,
    groups: np.ndarray,
    ties: np.ndarray,
    regression: Regression,
    sizes: np.ndarray,
    influences: Iterable[np.ndarray],
    *,
    with_ladder: bool = False,
) -> Geometry:
    """Work out what each candidate predicts. `points` are in pitches; `ties`, in [0, 1), break symmetries."""
    root, section = crossed(sections, groups)
    leaf_size = np.maximum(1, np.bincount(sections) // DEFAULTS.max_patches)
    weights = precision_weights(sizes)
    patches = Patches.of(points, root, weights * (1 + _COVARIANCE.tie_break * ties), leaf_size[section])
    n_locations = patches.totals(np.ones(len(points)))
    totals = np.column_stack([patches.totals(weights), *map(patches.totals, influences)])

    root_pairs = np.column_stack(sp.triu(indicator(section) @ indicator(section).T, 1).nonzero())
    cut = np.flatnonzero(patches.child >= 0)
    band = np.zeros(len(n_locations), np.int64)
    octave = np.log2(n_locations[cut] + 0.5).astype(int)
    band[cut] = np.unique(octave, return_inverse=True)[1]

    def unit_field(scale: float) -> tuple[np.ndarray, np.ndarray]:
        within, between = patches.kernel_sums(totals, scale, root_pairs)
        response = _response(cut, patches.child[cut], within[:, 0], totals[:, 0], n_locations)
        variance = within[: len(section), 1:].sum(axis=0) + 2 * between[:, 1:].sum(axis=0)
        return np.bincount(octave, response, N_OCTAVES), np.maximum(variance, 0)

    def at(scales: np.ndarray) -> Ladder:
        responses, variances = map(np.array, zip(*each(unit_field, scales), strict=True))
        return Ladder(responses, np.bincount(octave, minlength=N_OCTAVES), variances, smallest, radius)

    smallest = int(leaf_size.min())
    radius = _radius(points, sections)
    own = at(_length_scales(smallest, radius))
    ladder = at(_LADDER) if with_ladder else None
    leaf_rows = regression.rows_of(patches.leaf, len(n_locations))
    candidates = Candidates.of(own.spectra, own.variances)
    return Geometry(
        patches, root, regression, regression.cell, sizes, leaf_rows, n_locations, band, candidates, ladder
    )


def precision_weights(sizes: np.ndarray) -> np.ndarray:
    """One weighting for all genes: rare ones weigh a location by its depth, and abundant ones equally."""
    return np.sqrt(sizes)


def spectrum_sums(counts: sp.csc_array, full: Solution, shape: Geometry) -> np.ndarray:
    """Genes × 3 × bands: the `band_sums` of the residuals of `full`, the fit of `shape.regression`."""
    rows = shape.leaf_rows
    patches = shape.patches
    regression = shape.regression
    sums = np.zeros((3, counts.shape[1], shape.candidates.spectra.shape[1]))
    band_sums(
        (counts.indptr, counts.indices, counts.data),
        (rows.indptr, rows.indices, rows.data),
        (patches.child, patches.leaf, shape.n_locations, shape.band),
        (
            regression.baseline,
            regression.design,
            shape.cell,
            shape.sizes,
            regression.row_cell,
            regression.size,
        ),
        (full.coefficients, full.dispersion),
        sums,
    )
    return sums.swapaxes(0, 1)


def spatial_errors(
    sums: np.ndarray,
    effect: np.ndarray,
    variance: np.ndarray,
    shape: Candidates,
    coverage: np.ndarray,
    *,
    fitted: bool,
    intervals: bool = True,
) -> SpatialErrors:
    """Take the genes' `spectrum_sums`, and the effects with their independent variances.

    `coverage` is each gene's share of the locations that lie in sections where it is seen: only their fields
    average out. The p-value is exact at the effect; for `fitted` labels at a part of it too; and, with
    `intervals`, near 0.05.
    """
    squares, first, second = sums.swapaxes(0, 1) + 1e-150
    energy = squares / first
    df = first**2 / second  # Each band's degrees of freedom, by Satterthwaite's rule.
    precision = coverage * second.sum(axis=1) / first.sum(axis=1)
    df /= 1 + df / DEFAULTS.max_band_df
    total = df.sum(axis=1, keepdims=True)
    # The nugget is integrated out under a prior that is flat in its logarithm.
    nuggets = np.maximum((df * energy) @ (1 / shape.spectra.T) / np.maximum(total, 1e-9), 1e-12)
    posterior = shape.log_prior - 0.5 * (df @ np.log(shape.spectra.T) + total * np.log(nuggets))
    posterior = np.exp(posterior - posterior.max(axis=1, keepdims=True))
    posterior /= posterior.sum(axis=1, keepdims=True)

    weighted = posterior * nuggets
    field = weighted @ shape.variances / precision[:, None]
    nugget = weighted.sum(axis=1, keepdims=True)
    nugget = np.maximum(nugget, 1 - field / variance)  # Never more certain than with independent errors.
    parts = (_COVARIANCE.shrunk_effect, 1) if fitted else (1,)
    sizes = [part * np.abs(effect) for part in parts]
    if intervals:
        sizes.append(_COVARIANCE.near_critical * np.sqrt(nugget * variance + field))
    trials = np.sort(np.stack(sizes, axis=-1))
    log_p = np.empty(trials.shape)
    candidates = posterior, nuggets, shape.variances, _COVARIANCE.plausible
    log_tails(candidates, (precision, total.ravel()), trials, variance, log_p)
    deviates = np.maximum.accumulate(np.maximum(-ndtri_exp(log_p), 0), axis=-1)
    smooth_share = posterior @ (shape.amplitude / (1 + shape.amplitude))
    return SpatialErrors(nugget, field, trials, deviates, smooth_share)


def _length_scales(leaf_size: int, radius: float) -> np.ndarray:
    finest = _COVARIANCE.finest * np.sqrt(leaf_size)
    at_least = max(min(radius, _COVARIANCE.longest_if_small), _COVARIANCE.least_range * finest)
    return np.geomspace(finest, max(_COVARIANCE.longest * radius, at_least), DEFAULTS.n_scales)


def _radius(points: np.ndarray, sections: np.ndarray) -> float:
    """The largest root-mean-square radius of a section."""
    n = np.bincount(sections)
    squares = sum((axis - (np.bincount(sections, axis) / n)[sections]) ** 2 for axis in points.T)
    return float(np.sqrt(np.max(np.bincount(sections, squares) / n)))


def _response(
    parent: np.ndarray, left: np.ndarray, within: np.ndarray, weight: np.ndarray, n: np.ndarray
) -> np.ndarray:
    """The variance of the difference between two halves under a unit field, relative to unit noise."""
    right = left + 1
    across = (within[parent] - within[left] - within[right]) / (weight[left] * weight[right])
    variance = within[left] / weight[left] ** 2 + within[right] / weight[right] ** 2 - across
    return np.maximum(variance, 0) * n[left] * n[right] / n[parent]


@cache
def _candidates() -> tuple[np.ndarray, np.ndarray]:
    """Return each kernel's peak in the spectrum (candidates × scales), and the log prior.

    The prior is split between no field, one scale, two scales, and a power law that ends at some scale.
    Within each, the scales and the logarithms of the peaks are uniform.
    """
    unit = np.eye(DEFAULTS.n_scales)
    index = np.arange(DEFAULTS.n_scales)
    fine = np.geomspace(*_COVARIANCE.peaks)
    coarse = np.geomspace(*_COVARIANCE.paired_peaks)
    one = [peak * unit[a] for a in index for peak in fine]
    two = [
        short * unit[a] + ratio * short * unit[b]
        for b in index[1::2]
        for a in index[: b - 1 : 2]
        for short in coarse
        for ratio in _COVARIANCE.pair_ratios
    ]
    tails = [
        peak * np.where(index <= end, growth ** (index - end), 0)
        for end in index[1:]
        for growth in _COVARIANCE.growths
        for peak in fine
    ]
    families = list(zip([[np.zeros(len(index))], one, two, tails], DEFAULTS.covariance_prior, strict=True))
    prior = np.concatenate([np.full(len(members), share / len(members)) for members, share in families])
    return np.vstack([members for members, _ in families]), np.log(prior)

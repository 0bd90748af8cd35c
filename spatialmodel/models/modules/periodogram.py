"""A map's length scale, smooth variance and nugget, from its periodogram (the debiased Whittle likelihood).

The periodogram of the weighted map is compared with its exact expectation under each length scale,
which allows for the tissue's outline and holes. After the tables are built, a fit costs one transform.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace
from scipy import fft, sparse

from ...inference.backend import Array, Backend
from ...spatial.patches import indicator
from .defaults import ModuleDefaults
from .frame import Frame, half_spectrum_weights, lag_lengths

Correlation = Callable[[np.ndarray, float], np.ndarray]


@dataclass(frozen=True)
class GaussianProcess:
    """A map's prior: covariance `smooth` · kernel(distance, `length_scale`) + `nugget` · identity."""

    length_scale: float
    smooth: float
    #: The grid solver refines the nugget, and keeps it on its device as an array of no dimensions.
    nugget: Array


class Periodogram:
    """Fits a `GaussianProcess` to noisy maps that share one frame and one set of weights."""

    def __init__(
        self,
        frame: Frame,
        weights: np.ndarray,
        kernel: Correlation,
        backend: Backend,
        defaults: ModuleDefaults,
    ) -> None:
        self.nugget = defaults.nugget
        self.defaults = own = defaults.process
        cell = frame.cell
        weights = weights * frame.on_grid
        nodes, self.shape = frame.nearest(cell, gap=int(own.gap / cell) + 1)
        weights = weights / np.linalg.norm(weights)
        flat = np.ravel_multi_index(nodes.T, self.shape)
        binning = sparse.diags_array(weights) @ indicator(flat, int(np.prod(self.shape)))
        bands, size = _bands(self.shape, own.highest_frequency * cell, own.bands_per_octave)
        self.binning = backend.matrix(binning)
        self.bands = backend.matrix(bands)
        self.squared_weights = backend.array(weights**2)
        # Each band's degrees of freedom. There cannot be more in all than locations.
        self.df = size * min(1.0, 1 / np.sum(weights**4) / size.sum())
        shortest = own.shortest if self.nugget else own.shortest_without_nugget
        self.scales = _ladder(kernel, frame, shortest, own.scales_per_octave)
        self.expected = _expected(binning.sum(axis=0).reshape(self.shape), bands, cell, kernel, self.scales)

    def power(self, observed: Array, noise: Array) -> Array:
        """A map's power in each band, and last the power of independent errors of variance `noise`."""
        xp = array_namespace(observed)
        coefficients = xp.fft.rfftn(xp.reshape(self.binning.T @ observed, self.shape))
        by_band = self.bands @ xp.reshape(xp.real(coefficients * xp.conj(coefficients)), (-1,))
        return xp.concat([by_band, xp.sum(self.squared_weights * noise, axis=0, keepdims=True)])

    def fit(self, powers: np.ndarray, previous: Sequence[GaussianProcess] = ()) -> list[GaussianProcess]:
        """The best process for each map, given a row of `power` for each."""
        floor = powers[:, -1:]
        smooth, white, score = self._maximise(powers[:, :-1], floor)
        for row, process in zip(score, previous, strict=False):
            row += self.defaults.stickiness * (self.scales == process.length_scale)
        nugget = white - floor
        return [
            GaussianProcess(float(self.scales[best]), float(smooth[row, best]), float(nugget[row, best]))
            for row, best in enumerate(np.argmax(score, axis=1))
        ]

    def _maximise(self, power: np.ndarray, floor: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Maps × length scales: the two variances by Fisher scoring, and their log likelihood."""
        defaults = self.defaults
        fall = defaults.steepest_fall
        shapes = self.expected
        smallest = 1e-9 * floor
        level = np.maximum(np.average(power, axis=1, weights=self.df, keepdims=True), floor)
        largest = (defaults.largest if self.nugget else defaults.largest_without_nugget) * level
        smooth = np.tile(level / 2, len(shapes))
        white = np.tile(np.maximum(level / 2, floor) if self.nugget else floor, len(shapes))
        # The normal equations, in s for the smooth part, w for the white part and p for the power.
        ones = np.ones((len(power), *shapes.shape))
        observed = power[:, None, :]
        terms = self.df * np.stack(
            [ones, ones * shapes, ones * shapes**2, ones * observed, shapes * observed]
        )
        for _ in range(defaults.scoring_steps):
            weight = 1 / (smooth[..., None] * shapes + white[..., None]) ** 2
            ww, sw, ss, wp, sp = np.vecdot(terms, weight)
            if self.nugget:
                step = (ss * wp - sw * sp) / np.maximum(ss * ww - sw**2, 1e-12 * ss * ww)
                white = np.maximum(np.clip(step, white / fall, wp / ww), floor)
            smooth = np.clip((sp - sw * white) / ss, np.maximum(smooth / fall, smallest), largest)
        mean = smooth[..., None] * shapes + white[..., None]
        return smooth, white, -0.5 * (np.log(mean) + observed / mean) @ self.df


def half_distance(kernel: Correlation, length_scale: float) -> float:
    """Where the correlation first falls to a half: a measure of range that suits any kernel."""
    distance = length_scale * np.geomspace(1e-3, 1e3, 1000)
    return float(distance[np.argmax(np.append(kernel(distance[:-1], length_scale) < 0.5, True))])


def _ladder(kernel: Correlation, frame: Frame, shortest: float, per_octave: int) -> np.ndarray:
    """Length scales whose half distances run from `shortest` pitches to half the tissue's width."""
    longest = max(np.abs(frame.points[frame.on_grid]).max(), 2 * shortest)
    first, last = per_octave * np.log2(np.array([shortest, longest]) / half_distance(kernel, 1.0))
    return 2 ** (np.arange(np.ceil(first), last) / per_octave)


def _bands(shape: tuple[int, ...], highest: float, per_octave: int) -> tuple[sparse.csr_array, np.ndarray]:
    """The matrix that averages a real transform's power over rings of frequency, and the rings' sizes."""
    axes = [*map(np.fft.fftfreq, shape[:-1]), np.fft.rfftfreq(shape[-1])]
    radius = np.sqrt(sum(axis**2 for axis in np.meshgrid(*axes, indexing="ij", sparse=True)))
    weight = np.broadcast_to(half_spectrum_weights(shape[-1]), radius.shape).ravel()
    # Maps are centred, so the constant term says nothing, unless it is all there is.
    columns = np.flatnonzero(radius.ravel() <= highest)
    columns = columns[int(len(columns) > 1) :]
    octaves = np.log2(radius.ravel()[columns] + 1e-12)
    band = np.unique(np.rint(per_octave * octaves), return_inverse=True)[1]
    size = np.bincount(band, weight[columns])
    return sparse.csr_array((weight[columns] / size[band], (band, columns)), (len(size), radius.size)), size


def _expected(
    mask: np.ndarray, bands: sparse.csr_array, cell: float, kernel: Correlation, scales: np.ndarray
) -> np.ndarray:
    """Scales × bands: the expected power of a map with unit variance and no nugget."""
    doubled = tuple(2 * size for size in mask.shape)
    overlap = fft.irfftn(np.abs(fft.rfftn(mask, doubled)) ** 2, doubled).ravel()
    # Lags that differ by the grid's size have the same phase, and the kernel needs only distinct lengths.
    folded = np.tile(np.arange(mask.size).reshape(mask.shape), (2,) * mask.ndim).ravel()
    length = np.rint(512 * np.log1p(lag_lengths(doubled).ravel())).astype(np.int32)
    pairs = sparse.coo_array((overlap, (folded, length)))
    distance = cell * np.expm1(np.arange(pairs.shape[1]) / 512)
    rows = [
        bands @ fft.rfftn((pairs @ kernel(distance, scale)).reshape(mask.shape)).real.ravel()
        for scale in scales
    ]
    return np.maximum(rows, 1e-12)

"""A stationary Gaussian process on a padded grid, where its covariance is a product in Fourier space."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace
from scipy import fft

from ...core.limits import require_memory
from ...inference.backend import Array, Backend, fetch
from .defaults import GridDefaults
from .frame import Frame, half_spectrum_weights, interpolation, lag_lengths
from .periodogram import Correlation, half_distance

BYTES_PER_NODE = 150
TINY = 1e-300


class Field(NamedTuple):
    """A smooth map, as a grid's coefficients and as its values at the locations."""

    coefficients: Array
    values: Array


class Grid:
    """One length scale's grid. A map is interpolation · inverse transform · (√spectrum · coefficients)."""

    def __init__(
        self,
        frame: Frame,
        kernel: Correlation,
        scale: float,
        finest: float,
        n_measured: int,
        backend: Backend,
    ) -> None:
        self.defaults = defaults = frame.defaults
        half = half_distance(kernel, scale)
        cell = max(finest, half / defaults.cells_per_half_distance)

        def correlation(cells: np.ndarray) -> np.ndarray:
            return _faded(kernel, cells * cell, scale, defaults.horizon * half)

        steps = np.arange(4 * defaults.horizon * half / cell + 1)
        cutoff = int(np.flatnonzero(np.abs(correlation(steps)) > defaults.negligible)[-1]) + 2
        lower, fraction = frame.corners(cell, gap=cutoff)
        self.shape = tuple(
            fft.next_fast_len(int(max(top + 1, cutoff) + cutoff), True) for top in lower.max(axis=0)
        )
        require_memory(BYTES_PER_NODE * np.prod(self.shape, dtype=float), "The grid for a module's map")
        table = correlation(lag_lengths(self.shape))
        spectrum = np.maximum(fft.rfftn(table).real, 0)
        weights = interpolation(lower, fraction, self.shape, frame.on_grid)
        self.unresolved = _unresolved(fraction[:n_measured][frame.on_grid[:n_measured]], table)
        # The weight of the locations in range of a node, relative to a grid with one location at each node.
        window = fft.rfftn(table**2 / np.sum(table**2))
        density = fft.irfftn(window * fft.rfftn(weights.sum(axis=0).reshape(self.shape)), self.shape).ravel()
        self.density = float(np.mean(weights @ density))
        self.backend = backend
        self.weights = backend.matrix(weights)
        self.window = backend.array(window.real.copy())
        multiplicity = half_spectrum_weights(self.shape[-1])
        self.spectrum = backend.array(spectrum.ravel())
        # A coefficient is scaled by how many it stands for, so that inner products are plain ones.
        self.synthesis = backend.array(np.sqrt(spectrum / multiplicity))
        self.analysis = backend.array(np.sqrt(spectrum * multiplicity))
        self.xp = array_namespace(self.spectrum)
        self.levels, self.shares = map(backend.array, _histogram(spectrum, multiplicity))

    def condition(
        self, observed: Array, weight: Array, variance: float, start: Field | None, n_steps: int | None
    ) -> tuple[Field, Array]:
        """The posterior mean by conjugate gradients, and how far it lowers the misfit.

        A given number of steps never waits for the device. None goes on until the system is solved.
        """
        coefficients, values = start or (0.0, 0.0)
        # The system would be diagonal if the weights were spread evenly over the grid.
        inverse = 1 / (1 / variance + self.density * self.xp.mean(weight) * self.spectrum)
        direction = size = goal = 0.0
        if n_steps is None:
            target = self._adjoint(weight * observed)
            goal = self.defaults.tolerance**2 * self._dot(target, inverse * target)
        for step in range(n_steps or self.defaults.max_steps):
            gradient = self._adjoint(weight * (observed - values)) - coefficients * (1 / variance)
            scaled = inverse * gradient
            size, last_size = self._dot(gradient, scaled), size
            if n_steps is None and step and step % self.defaults.steps_between_checks == 0 and size <= goal:
                break
            direction = scaled + size / (last_size + TINY) * direction if step else scaled
            change = self._values(direction)
            curvature = self._dot(direction, direction) / variance + weight @ change**2
            # `size` would do in exact arithmetic, but diverges once only rounding is left to fit.
            length = self._dot(gradient, direction) / (curvature + TINY)
            coefficients = coefficients + length * direction
            values = values + length * change
        gain = weight @ (values * (2 * observed - values)) - self._dot(coefficients, coefficients) / variance
        return Field(coefficients, values), gain

    def spread(self, weight: Array, variance: float, *, local: bool) -> tuple[Array, Array]:
        """Posterior variance and log determinant, as if the data around each location went on for ever."""
        xp = self.xp
        density = self.density * xp.mean(weight)
        prior = variance * self.levels
        log_determinant = weight.shape[0] / self.density * (self.shares @ xp.log1p(density * prior))
        resolved = prior * (1 - self.unresolved)
        if not local:
            return self.shares @ (resolved / (1 + density * prior)), log_determinant
        nodes = xp.fft.rfftn(xp.reshape(self.weights.T @ weight, self.shape))
        nodes = xp.fft.irfftn(self.window * nodes, s=self.shape, axes=tuple(range(len(self.shape))))
        around = self.backend.numpy(self.weights @ xp.reshape(nodes, (-1,)))
        knots = density * self.backend.array(np.geomspace(1e-6, 1e3, 200))
        table = (resolved / (1 + knots[:, None] * prior)) @ self.shares
        knots, table = fetch(self.backend, knots, table)
        return self.backend.array(np.interp(around, knots, table)), log_determinant

    def _values(self, coefficients: Array) -> Array:
        xp = self.xp
        spectrum = self.synthesis * xp.reshape(coefficients, self.synthesis.shape)
        nodes = xp.fft.irfftn(spectrum, s=self.shape, axes=tuple(range(len(self.shape))), norm="ortho")
        return self.weights @ xp.reshape(nodes, (-1,))

    def _adjoint(self, values: Array) -> Array:
        xp = self.xp
        spectrum = xp.fft.rfftn(xp.reshape(self.weights.T @ values, self.shape), norm="ortho")
        return xp.reshape(self.analysis * spectrum, (-1,))

    def _dot(self, left: Array, right: Array) -> Array:
        return self.xp.real(self.xp.vecdot(left, right))


def effective_range(kernel: Correlation, scale: float, defaults: GridDefaults) -> float:
    """The distance beyond which a grid takes two locations as independent."""
    horizon = defaults.horizon * half_distance(kernel, scale)
    distance = np.linspace(0, 4 * horizon, 2_000)
    return float(distance[np.abs(_faded(kernel, distance, scale, horizon)) > defaults.negligible][-1])


def _faded(kernel: Correlation, distance: np.ndarray, scale: float, horizon: float) -> np.ndarray:
    return kernel(distance, scale) * np.exp(-0.5 * (distance / horizon) ** 2)


def _unresolved(fraction: np.ndarray, table: np.ndarray) -> float:
    """The mean share of a location's prior variance that interpolation between the nodes loses."""
    apart = 2 * fraction * (1 - fraction)
    kept = sum(
        table[lag] * np.prod(np.where(lag, apart, 1 - apart), axis=1).mean()
        for lag in product((0, 1), repeat=table.ndim)
    )
    return max(1 - float(kept), 0.0)


def _histogram(spectrum: np.ndarray, multiplicity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The spectrum's values in narrow classes, and each class's share of the frequencies."""
    weight = np.broadcast_to(multiplicity, spectrum.shape).ravel()
    level = np.rint(-8 * np.log(spectrum.ravel() / spectrum.max() + 1e-14)).astype(np.intp)
    size = np.bincount(level, weight)
    total = np.bincount(level, weight * spectrum.ravel())
    return total[size > 0] / size[size > 0], size[size > 0] / size.sum()

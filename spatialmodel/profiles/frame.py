"""Locations on regular grids, in a frame that does not depend on how the section was turned."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse

CELL_STEP = 2**0.5
# In pitches. No simple fraction, so that a lattice's points never fall halfway between two nodes.
FINEST_CELL = 0.371
# Pooling over this cell joins a location to its nearest few neighbours.
POOLING_CELL = 1.49


@dataclass(frozen=True)
class Frame:
    """Coordinates in pitches, each section centred on the origin and turned to fit a small box."""

    points: np.ndarray
    section: np.ndarray

    @classmethod
    def build(cls, points: np.ndarray, section: np.ndarray, mass: np.ndarray) -> Frame:
        """`mass`, such as depth, breaks the ties that a symmetric outline leaves in the choice of axes."""
        framed = np.empty(points.shape, order="F")
        for code in np.unique(section):
            rows = section == code
            framed[rows] = _frame(points[rows], mass[rows])
        return cls(framed, section)

    def cell_for(self, n_nodes: float) -> float:
        """The finest cell whose grid has at most `n_nodes` nodes, or cannot get any smaller."""
        cell, extent = FINEST_CELL, np.abs(self.points).max()
        while (
            cell < extent
            and np.prod([steps.sum() + 1.0 for steps in self._steps(cell, np.rint, 2)]) > n_nodes
        ):
            cell *= CELL_STEP
        return cell

    def nearest(self, cell: float, gap: int) -> tuple[np.ndarray, tuple[int, ...]]:
        """Each location's nearest node along each axis, and the grid's shape."""
        nodes = self._nodes(cell, np.rint, gap)
        return nodes, tuple(int(top) + 1 for top in nodes.max(axis=0))

    def corners(self, cell: float, gap: int) -> tuple[np.ndarray, np.ndarray]:
        """Each location's lower node along each axis, and how far it lies toward the next."""
        scaled = self.points / cell
        return self._nodes(cell, np.floor, gap), scaled - np.floor(scaled)

    def pooling(self, cell: float) -> sparse.csr_array:
        """Locations × occupied nodes: the weights that share each location among the nodes around it."""
        lower, fraction = self.corners(cell, gap=2)
        weights = interpolation(lower, fraction, tuple(lower.max(axis=0) + 2))
        used = np.bincount(weights.indices) > 0
        columns = (np.cumsum(used, dtype=np.int32) - 1)[weights.indices]
        return sparse.csr_array((weights.data, columns, weights.indptr), (len(lower), used.sum()))

    @cached_property
    def _sorted(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The locations' order and coordinates along each axis. On the first, sections lie in a row."""
        first, *rest = self.points.T
        orders = [np.lexsort([first, self.section]), *map(np.argsort, rest)]
        return [(order, axis[order]) for order, axis in zip(orders, self.points.T, strict=True)]

    def _steps(self, cell: float, rounding: np.ufunc, gap: int) -> list[np.ndarray]:
        """The nodes from each location to the next in order. No empty stretch counts for more than `gap`."""
        steps = [np.minimum(np.diff(rounding(values / cell)), gap) for _, values in self._sorted]
        steps[0][np.cumsum(np.bincount(self.section))[:-1] - 1] = gap
        return steps

    def _nodes(self, cell: float, rounding: np.ufunc, gap: int) -> np.ndarray:
        nodes = np.zeros(self.points.shape[::-1], np.intp)
        for along, (order, _), steps in zip(
            nodes, self._sorted, self._steps(cell, rounding, gap), strict=True
        ):
            along[order[1:]] = np.cumsum(steps)
        return nodes.T


def indicator(codes: np.ndarray, n_columns: int | None = None) -> sparse.csr_array:
    """A matrix with a row for each code, and a 1 in that code's column."""
    n = len(codes)
    return sparse.csr_array((np.ones(n), codes, np.arange(n + 1)), (n, n_columns or codes.max() + 1))


def interpolation(lower: np.ndarray, fraction: np.ndarray, shape: tuple[int, ...]) -> sparse.csr_array:
    """Locations × nodes: multilinear interpolation from a grid."""
    n, n_axes = lower.shape
    offsets = np.array(list(product((0, 1), repeat=n_axes)))
    columns = np.ravel_multi_index(lower.T, shape)[:, None] + np.ravel_multi_index(offsets.T, shape)
    weights = np.ones(columns.shape)
    for axis in range(n_axes):
        along = fraction[:, axis, None]
        weights *= np.where(offsets[:, axis], along, 1 - along)
    starts = np.arange(n + 1, dtype=np.int32) * len(offsets)
    return sparse.csr_array(
        (weights.ravel(), columns.ravel().astype(np.int32), starts), (n, int(np.prod(shape)))
    )


def lag_lengths(shape: tuple[int, ...]) -> np.ndarray:
    """The distance, in cells, from the first node of a periodic grid to each node."""
    axes = np.meshgrid(*(np.fft.fftfreq(size, 1 / size) for size in shape), indexing="ij", sparse=True)
    return np.sqrt(sum(axis**2 for axis in axes))


def half_spectrum_weights(size: int) -> np.ndarray:
    """How many coefficients of a full transform each one along a real transform's last axis stands for."""
    frequency = np.arange(size // 2 + 1)
    return np.where((frequency == 0) | (2 * frequency == size), 1.0, 2.0)


def _frame(points: np.ndarray, mass: np.ndarray) -> np.ndarray:
    centred = points - points.mean(axis=0)
    turned = centred @ np.linalg.eigh((centred.T * mass) @ centred)[1][:, ::-1]
    plane = turned[:, 0] + 1j * turned[:, 1]
    candidates = np.exp(0.5j * np.pi * np.arange(16) / 16)
    areas = [np.ptp((plane * turn).real) * np.ptp((plane * turn).imag) for turn in candidates]
    plane = plane * candidates[np.argmin(areas)]
    turned[:, 0], turned[:, 1] = plane.real, plane.imag
    return turned - (turned.max(axis=0) + turned.min(axis=0)) / 2

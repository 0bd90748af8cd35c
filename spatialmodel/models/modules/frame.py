"""Locations on regular grids, in a frame that does not depend on how the section was turned."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from .defaults import GridDefaults


@dataclass(frozen=True)
class Frame:
    """Coordinates in pitches, each section centred on the origin and turned to fit a small box."""

    points: np.ndarray
    section: np.ndarray
    #: False for strays, such as debris between biopsies. Each would add a row and a column to every grid,
    #: which would then be too coarse for the tissue. They have no weight at any node.
    on_grid: np.ndarray
    defaults: GridDefaults

    @classmethod
    def build(
        cls, points: np.ndarray, section: np.ndarray, mass: np.ndarray, defaults: GridDefaults
    ) -> Frame:
        """`mass`, such as depth, breaks the ties that a symmetric outline leaves in the choice of axes."""
        framed = np.empty(points.shape, order="F")
        for code in np.unique(section):
            rows = section == code
            framed[rows] = turned(points[rows], mass[rows], defaults.n_turns)
        whole = cls(framed, section, np.ones(len(points), bool), defaults)
        if whole.cell <= defaults.fine_enough:
            return whole
        tidy = cls(framed, section, ~_strays(framed, section, defaults), defaults)
        return tidy if tidy.cell < whole.cell else whole

    @cached_property
    def cell(self) -> float:
        """The cell of the periodogram's grid."""
        return self.cell_for(*self.defaults.periodogram_nodes)

    @cached_property
    def placed(self) -> np.ndarray:
        """The points, with each stray moved onto another location of its section."""
        if self.on_grid.all():
            return self.points
        rows = np.flatnonzero(self.on_grid)
        stand_in = np.zeros(self.section.max() + 1, np.intp)
        stand_in[self.section[rows]] = rows
        return np.where(self.on_grid[:, None], self.points, self.points[stand_in[self.section]])

    def cell_for(self, per_location: int, besides: int) -> float:
        """The finest cell whose grid has at most so many nodes, or cannot get any smaller."""
        n_nodes = per_location * len(self.points) + besides
        cell = self.defaults.finest_cell
        extent = np.abs(self.placed).max()
        while (
            cell < extent
            and np.prod([steps.sum() + 1.0 for steps in self._steps(cell, np.rint, 2)]) > n_nodes
        ):
            cell *= self.defaults.cell_step
        return cell

    def nearest(self, cell: float, gap: int) -> tuple[np.ndarray, tuple[int, ...]]:
        """Each location's nearest node along each axis, and the grid's shape."""
        nodes = self._nodes(cell, np.rint, gap)
        return nodes, tuple(int(top) + 1 for top in nodes.max(axis=0))

    def corners(self, cell: float, gap: int) -> tuple[np.ndarray, np.ndarray]:
        """Each location's lower node along each axis, and how far it lies toward the next."""
        scaled = self.placed / cell
        return self._nodes(cell, np.floor, gap), scaled - np.floor(scaled)

    def pooling(self, cell: float) -> sparse.csr_array:
        """Locations × occupied nodes: the weights that share each location among the nodes around it."""
        lower, fraction = self.corners(cell, gap=2)
        weights = interpolation(lower, fraction, tuple(lower.max(axis=0) + 2), self.on_grid)
        used = np.bincount(weights.indices) > 0
        columns = (np.cumsum(used, dtype=np.int32) - 1)[weights.indices]
        return sparse.csr_array((weights.data, columns, weights.indptr), (len(lower), used.sum()))

    @cached_property
    def _sorted(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The locations' order and coordinates along each axis. On the first, sections lie in a row."""
        first, *rest = self.placed.T
        orders = [np.lexsort([first, self.section]), *map(np.argsort, rest)]
        return [(order, axis[order]) for order, axis in zip(orders, self.placed.T, strict=True)]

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


def interpolation(
    lower: np.ndarray, fraction: np.ndarray, shape: tuple[int, ...], on_grid: np.ndarray
) -> sparse.csr_array:
    """Locations × nodes: multilinear interpolation from a grid."""
    n, n_axes = lower.shape
    offsets = np.array(list(product((0, 1), repeat=n_axes)))
    columns = np.ravel_multi_index(lower.T, shape)[:, None] + np.ravel_multi_index(offsets.T, shape)
    weights = np.ones(columns.shape) * on_grid[:, None]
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


def turned(points: np.ndarray, mass: np.ndarray, n_turns: int) -> np.ndarray:
    """Centre and turn one section. Points without `mass` move with the others, and have no say."""
    own = slice(None) if mass.all() else mass > 0
    centred = points - points[own].mean(axis=0)
    result = centred @ np.linalg.eigh((centred.T * mass) @ centred)[1][:, ::-1]
    plane = result[:, 0] + 1j * result[:, 1]
    candidates = np.exp(0.5j * np.pi * np.arange(n_turns) / n_turns)
    areas = [np.ptp((plane[own] * turn).real) * np.ptp((plane[own] * turn).imag) for turn in candidates]
    plane = plane * candidates[np.argmin(areas)]
    result[:, 0] = plane.real
    result[:, 1] = plane.imag
    return result - (result[own].max(axis=0) + result[own].min(axis=0)) / 2


def _strays(points: np.ndarray, section: np.ndarray, defaults: GridDefaults) -> np.ndarray:
    # Sections lie two steps apart along an axis of their own, so that none touches another.
    bins = pd.DataFrame(np.column_stack([2 * section, np.rint(points / defaults.stray_bin)]).astype(np.int64))
    index = bins.groupby(list(bins)).ngroup().to_numpy()
    sizes = np.bincount(index)
    occupied = np.empty((index.max() + 1, bins.shape[1]))
    occupied[index] = bins
    pairs = KDTree(occupied).query_pairs(1.01, p=np.inf, output_type="ndarray")
    company = pd.Series(
        (sizes + np.bincount(pairs.ravel(), sizes[pairs[:, ::-1]].ravel(), len(sizes)))[index]
    )
    return (company < defaults.stray_share * company.groupby(section).transform("median")).to_numpy()

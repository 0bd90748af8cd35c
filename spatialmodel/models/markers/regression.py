"""Pools the locations of a regression into a few rows, so that zeros cost nothing.

Locations with the same covariates form a cell. Within one, the likelihood is a smooth function of the log
size factor, so each location is shared among the four nearest nodes of a grid by cubic interpolation.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...spatial.patches import summing
from .defaults import DEFAULTS

#: Of cubic interpolation.
_NODES = 4


class Grid(NamedTuple):
    """Each location's size factor, first node, and share in that node and the next three."""

    sizes: np.ndarray
    step: float
    first_node: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, sizes: np.ndarray, n_strata: int) -> "Grid":
        step = DEFAULTS.solver.grid_step * (2 if n_strata > DEFAULTS.solver.many_strata else 1)
        node, t = np.divmod(np.log(sizes) / step, 1)
        a = t + 1
        b = t
        c = t - 1
        d = t - 2
        shares = np.column_stack([-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6])
        return cls(sizes, step, node.astype(np.int64) - 1, shares)


class Regression(NamedTuple):
    """A design on pooled rows, which are sorted by cell."""

    #: Each cell's intercept, and cells × the other coefficients, of which the last is the one tested.
    #: The intercepts come first among a gene's coefficients. Kept apart, hundreds of them cost little.
    baseline: np.ndarray
    design: np.ndarray
    cell_start: np.ndarray
    row_cell: np.ndarray
    #: Each row's size factor, and the number of locations that it stands for.
    size: np.ndarray
    weight: np.ndarray
    #: Each location's first row (-1: left out), and its shares in the rows from there on.
    first_row: np.ndarray
    shares: np.ndarray
    #: Baselines × cells, 0 or 1.
    baseline_cells: sp.csr_array

    @classmethod
    def of(cls, baseline: np.ndarray, design: np.ndarray, cell: np.ndarray, grid: Grid) -> "Regression":
        """`cell` gives each location's row of `design`, or -1. Every cell has a location."""
        used = np.flatnonzero(cell >= 0)
        own = cell[used]
        node = grid.first_node[used]
        low = np.full(len(design), node.max())
        high = np.full(len(design), node.min())
        np.minimum.at(low, own, node)
        np.maximum.at(high, own, node)
        n_rows = high - low + _NODES
        exact = n_rows.sum() >= len(used)  # A continuous covariate leaves nothing to pool.
        if exact:
            n_rows = np.bincount(own)
        cell_start = np.r_[0, np.cumsum(n_rows)]
        row_cell = np.repeat(np.arange(len(design)), n_rows)
        first_row = np.full(len(cell), -1, np.int32)
        if exact:
            order = used[np.argsort(own, kind="stable")]
            first_row[order] = np.arange(len(used))
            size = grid.sizes[order]
            shares = np.ones((len(cell), 1))
        else:
            offset = cell_start[:-1] - low
            first_row[used] = offset[own] + node
            size = np.exp(grid.step * (np.arange(len(row_cell)) - offset[row_cell]))
            shares = grid.shares
        weight = np.zeros(len(size))
        for k in range(shares.shape[1]):
            weight += np.bincount(first_row[used] + k, shares[used, k], len(size))
        design = np.ascontiguousarray(design)
        return cls(baseline, design, cell_start, row_cell, size, weight, first_row, shares, summing(baseline))

    @property
    def n_baselines(self) -> int:
        return self.baseline_cells.shape[0]

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        """Sum the last axis, of rows, within each cell."""
        return np.add.reduceat(values, self.cell_start[:-1], axis=-1)

    @property
    def cell(self) -> np.ndarray:
        """Each location's cell, or -1."""
        return np.where(self.first_row >= 0, self.row_cell[self.first_row], -1)

    def merging(self, finer: "Regression") -> sp.csr_array | None:
        """`finer`'s rows × these: sums its pooled counts into this one's. Its cells lie within these.

        None unless both pool every location.
        """
        if min(self.shares.shape[1], finer.shares.shape[1]) < _NODES or self.first_row.min() < 0:
            return None
        target = np.full(len(finer.size), -1)
        target[finer.first_row] = self.first_row
        first = np.flatnonzero(target >= 0)
        for node in range(1, _NODES):
            target[first + node] = target[first] + node
        rows = np.flatnonzero(target >= 0)
        return sp.csr_array((np.ones(len(rows)), (rows, target[rows])), (len(target), len(self.size)))

    def rows_of(self, owner: np.ndarray, n_owners: int) -> sp.csr_array:
        """Owners × rows: how many of each owner's locations a row stands for. All locations must be in."""
        nodes = np.arange(self.shares.shape[1], dtype=np.int32)
        entries = np.repeat(owner, len(nodes)), (self.first_row[:, None] + nodes).ravel()
        return sp.csr_array((self.shares.ravel(), entries), shape=(n_owners, len(self.size)))

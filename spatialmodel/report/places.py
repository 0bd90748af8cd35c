"""The points on which the page draws a map: the locations, or squares that merge them to fit a budget."""

from dataclasses import dataclass

import numpy as np

from ..spatial.graph import Spacing
from .packing import deflated, planes

# In pitches: far enough to close the gaps that jitter leaves between spots, and chance between cells.
_REACH = {"hexagonal": 0.66, "square": 0.85, "irregular": 1.9}
_LARGEST_STEP = 2**16 - 1
#: Past this many places, positions are kept to a sixteenth of their spacing, which halves their bytes.
_MANY = 50_000


@dataclass(frozen=True)
class Places:
    """Points in reading order, measured from the panel's top left corner."""

    points: np.ndarray
    #: How far from its point a place is drawn.
    reach: float
    #: Each location's place.
    of_location: np.ndarray
    #: The side of the squares, or None if each location is a place.
    side: float | None = None

    def __len__(self) -> int:
        return len(self.points)

    @classmethod
    def of(cls, points: np.ndarray, spacing: Spacing, most: float) -> "Places":
        """A place for each point, or else for each square of the finest grid that has at most `most`."""
        if len(points) <= most:
            return cls.each(points, _REACH[spacing.lattice] * spacing.pitch)
        side = spacing.pitch * np.sqrt(len(points) / most)
        while True:
            column, row = (points // side).astype(np.int64).T
            n_columns = column.max() + 1
            squares, of_location = np.unique(row * n_columns + column, return_inverse=True)
            if len(squares) <= max(most, 1):
                centres = (np.column_stack([squares % n_columns, squares // n_columns]) + 0.5) * side
                return cls(centres, 0.72 * side, of_location, float(side))
            side *= 1.03 * np.sqrt(len(squares) / most)

    @classmethod
    def each(cls, points: np.ndarray, reach: float) -> "Places":
        """A place for each point."""
        x, y = points.T
        order = np.argsort(y // reach * (np.ptp(x) + reach) + x, kind="stable")
        of_location = np.empty_like(order)
        of_location[order] = np.arange(len(order))
        return cls(points[order], reach, of_location)

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.of_location, values, len(self))

    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean at each place, leaving out missing values."""
        known = np.isfinite(values)
        counts = self.sums(known)
        return self.sums(np.where(known, values, 0)) / np.where(counts > 0, counts, np.nan)

    def labels(self, codes: np.ndarray) -> np.ndarray:
        """The label of one location of each place. Unlike a vote, this keeps scattered labels in view."""
        chosen = np.empty(len(self), codes.dtype)
        chosen[self.of_location] = codes
        return chosen

    def packed(self) -> bytes:
        """The step and the reach as float64, then the steps from each point to the next in x and in y."""
        step = self.side / 2 if self.side else self.reach / (16 if len(self) > _MANY else 256)
        step = max(step, self.points.max() / _LARGEST_STEP)
        whole = np.rint(self.points.T / step).astype(np.uint16)
        moves = np.diff(whole, prepend=np.uint16(0))
        return deflated(np.array([step, self.reach], "<f8"), planes(moves, "<u2"))

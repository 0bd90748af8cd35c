"""The part of a slide on which maps are drawn, and the smoothing that they need there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy import ndimage
from scipy.signal import fftconvolve
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from ...core.errors import InputError
from ...core.runtime import Runtime
from ...histology.appearance import Grid, Scaling, averaging, centres, encode
from ...histology.encoder import SQUARE, Encoder
from ...histology.slide import Window
from ...histology.stains import seems_reversed
from .defaults import UpsamplingDefaults


@dataclass(frozen=True)
class Spots:
    """The spots of one section, in squares."""

    #: Their rows in the table.
    rows: np.ndarray
    points: np.ndarray
    pitch: float
    radius: float


@dataclass(frozen=True)
class Canvas:
    """Some squares of a slide, and what they look like."""

    grid: Grid
    #: Rows × columns: the squares that are drawn on.
    squares: np.ndarray
    #: Rows × columns: where the image shows tissue.
    tissue: np.ndarray
    #: Drawn squares × features, as the encoder gave them, and the scaling that standardises them.
    features: np.ndarray
    scaling: Scaling
    #: None on a slide with no table.
    spots: Spots | None
    defaults: UpsamplingDefaults

    @classmethod
    def of(
        cls, grid: Grid, spots: Spots | None, encoder: Encoder, defaults: UpsamplingDefaults, runtime: Runtime
    ) -> "Canvas":
        """Cover the spots and what lies between them, or else all tissue."""
        tissue = grid.tissue()
        if spots is None:
            if not tissue.any():
                raise InputError("The image shows no tissue.")
            squares = tissue
        else:
            squares = grid.near(spots.points, max(defaults.reach * spots.pitch, spots.radius + 1.5))
            # The gap that one missing spot leaves is filled.
            squares |= ndimage.binary_fill_holes(squares) & grid.near(
                spots.points, defaults.hole_reach * spots.pitch
            )
        features = encode(grid, squares, encoder, runtime)
        return cls(grid, squares, tissue, features, Scaling.of(features), spots, defaults)

    @cached_property
    def over_spots(self) -> sp.csr_array:
        """Spots × squares: the weights of the mean over each spot."""
        assert self.spots is not None
        return averaging(self.spots.points, self.squares, self.spots.radius)

    def spot_means(self, maps: np.ndarray) -> np.ndarray:
        """Spots × maps, from squares × maps. A spot that mostly has no value has none."""
        covered = self.over_spots @ np.isfinite(maps).astype(np.float32)
        return self.over_spots @ np.nan_to_num(maps) / np.where(covered > 0.5, covered, np.nan)

    @cached_property
    def on_glass(self) -> np.ndarray:
        """Mark the drawn squares that lie on bare glass, and under no spot."""
        if self.spots is None:
            return np.zeros(len(self.features), bool)
        glass = ndimage.binary_opening(~self.tissue, iterations=self.defaults.widest_gap // 2, border_value=1)
        glass = glass[self.squares]
        on_spots = self.over_spots @ glass.astype(np.float32) > 0.5
        # Pale tissue can pass for glass. Where that happens to the spots themselves, only the rim is cut.
        nearest = KDTree(self.spots.points).query(centres(self.squares))[1]
        rim = (
            ndimage.distance_transform_edt(self.squares)[self.squares]
            <= self.defaults.reach * self.spots.pitch
        )
        return glass & (rim | ~on_spots[nearest]) & (self.over_spots.sum(axis=0) == 0)

    def seems_reversed(self) -> bool:
        """Whether the image looks like H&E in OpenCV's order of channels."""
        middles = centres(self.squares)[:: 1 + len(self.features) // 8].astype(int).tolist()
        around = (Window(x, y, x + 1, y + 1).grown(8, self.squares.shape[::-1]) for x, y in middles)
        return seems_reversed([self.grid.read(window) for window in around], SQUARE / self.grid.side)

    def blurred(self, values: np.ndarray, sigma: float) -> np.ndarray:
        """Smooth squares × maps with a Gaussian."""
        impulse = np.pad([[1.0]], int(3 * sigma) + 1)
        return self._filtered(values, ndimage.gaussian_filter(impulse, sigma))

    def surroundings(self, values: np.ndarray, radius: float) -> np.ndarray:
        """Average squares × maps over a disc around each square."""
        offsets = np.arange(-int(radius) - 1, int(radius) + 2)
        return self._filtered(values, (radius + 0.5 - np.hypot(offsets[:, None], offsets)).clip(0, 1))

    def interpolated(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Smooth maps whose mean over each known spot is its value."""
        assert self.spots is not None
        width = self.defaults.spread * self.spots.pitch
        spots = KDTree(self.spots.points[known])
        n_nearest = min(self.defaults.n_neighbours, spots.n)
        distance, nearest = spots.query(centres(self.squares), list(range(1, n_nearest + 1)))
        weights = np.exp(-(distance**2 - distance[:, :1] ** 2) / (2 * width**2))
        weights /= weights.sum(axis=1, keepdims=True)
        starts = np.arange(len(weights) + 1) * weights.shape[1]
        spread = sp.csr_array((weights.ravel(), nearest.ravel(), starts), (len(weights), spots.n))
        means = self.over_spots[np.flatnonzero(known)] @ spread
        # Least squares, since spots that coincide cannot each keep their own value.
        normal = sp.csc_array(means.T @ means + 1e-4 * sp.eye_array(spots.n))
        return spread @ (values + splu(normal).solve(means.T @ (values - means @ values)))

    def raster(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Maps × rows × columns with NaN off the tissue, and the matrix from there to the image's pixels."""
        top, left = np.argwhere(self.squares).min(axis=0)
        box = self._box
        pixels = np.full((values.shape[1], *box.shape), np.nan, np.float32)
        pixels[:, box] = np.where(self.on_glass, np.nan, values.T)
        return pixels, self.grid.to_pixels @ [[1, 0, left], [0, 1, top], [0, 0, 1]]

    @cached_property
    def _box(self) -> np.ndarray:
        return self.squares[ndimage.find_objects(self.squares.astype(np.int8))[0]]

    def _filtered(self, values: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        """A weighted mean over the drawn squares only, so that glass does not bleed in."""
        box = self._box
        image = np.zeros(self._box.shape)
        total = fftconvolve(box.astype(np.float64), kernel, mode="same")[box]
        filtered = np.empty(values.shape, np.float32)
        for column in range(values.shape[1]):
            image[box] = values[:, column]
            filtered[:, column] = fftconvolve(image, kernel, mode="same")[box] / total
        return filtered

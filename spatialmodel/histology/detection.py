"""Finds nuclei as round or long blobs of haematoxylin. Lengths are in µm unless they say pixels."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from .defaults import DEFAULTS
from .segmentation import centroids, non_maximum_suppression
from .stains import Staining, optical_density, purple, unmix

_DETECTION = DEFAULTS.detection
_ANGLES = np.arange(_DETECTION.n_directions) * np.pi / _DETECTION.n_directions
#: The filters' standard deviations along and across, and their angle: the round ones, and then the long one.
SHAPES = np.array(
    [(sigma, sigma, 0) for sigma in _DETECTION.round_sigmas]
    + [(*_DETECTION.long_sigmas, angle) for angle in _ANGLES]
)


class Blobs(NamedTuple):
    #: Blobs × (x, y), in pixels.
    points: np.ndarray
    #: Haematoxylin above the surroundings.
    contrast: np.ndarray
    #: Blobs × the row of `SHAPES` that fits best, with its lengths in pixels.
    shapes: np.ndarray


@dataclass(frozen=True)
class Tile:
    """One tile, and the maps that detection and measurement share."""

    rgb: np.ndarray
    microns_per_pixel: float
    staining: Staining

    @cached_property
    def density(self) -> np.ndarray:
        return optical_density(self.rgb, self.staining.white)

    @property
    def intensity(self) -> float:
        """The haematoxylin density that features are relative to."""
        return max(self.staining.intensity, DEFAULTS.morphology.min_intensity)

    @cached_property
    def haematoxylin(self) -> np.ndarray:
        return unmix(self.density)

    @cached_property
    def smooth(self) -> np.ndarray:
        """Haematoxylin without the chromatin's texture."""
        return self.blur(self.haematoxylin, _DETECTION.smoothing)

    @cached_property
    def responses(self) -> np.ndarray:
        """Shapes × height × width: each elliptical Laplacian of Gaussian of the haematoxylin."""
        pad = round(_DETECTION.padding / self.microns_per_pixel)
        height, width = self.rgb.shape[:2]
        padded = _padded(self.haematoxylin, pad, _DETECTION.mirror_smoothing / self.microns_per_pixel)
        size = tuple(fft.next_fast_len(side, real=True) for side in padded.shape)
        spectrum = fft.rfft2(padded, size)
        filtered = (fft.irfft2(spectrum * gain, size) for gain in _gains(size, self.microns_per_pixel))
        return np.stack([image[pad : pad + height, pad : pad + width] for image in filtered])

    def blur(self, image: np.ndarray, sigma: float) -> np.ndarray:
        return ndimage.gaussian_filter(image, sigma / self.microns_per_pixel, truncate=3)

    def blurred_at(self, image: np.ndarray, sigma: float, points: np.ndarray) -> np.ndarray:
        """The blurred image at some points. A wide blur needs few pixels, so it is made on a halved grid."""
        width = sigma / self.microns_per_pixel
        place = points.T[::-1]
        for _ in range(3):  # Tiles start on multiples of 8 pixels, so the grid is the same in all.
            if width > 2.4:
                even = np.pad(image, [(0, side % 2) for side in image.shape], mode="edge")
                rows = even[::2] + even[1::2]
                image = (rows[:, ::2] + rows[:, 1::2]) / 4
                width = width / 2
                place = place / 2
        blurred = ndimage.gaussian_filter(image, width, truncate=3)
        return ndimage.map_coordinates(blurred, place - 0.5, order=1, mode="nearest")

    def pixels_of(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The row and column under each point."""
        column, row = np.clip(points, 0, np.subtract(self.rgb.shape[1::-1], 1)).astype(np.int64).T
        return row, column

    def blobs_at(self, points: np.ndarray) -> Blobs:
        responses = self.responses[:, *self.pixels_of(points)]
        shapes = SHAPES[responses.argmax(axis=0)] / [self.microns_per_pixel, self.microns_per_pixel, 1]
        return Blobs(points, responses.max(axis=0).astype(np.float64).clip(0.01), shapes)


def detect(tile: Tile, sensitivity: float = 1.0) -> np.ndarray:
    """Return the nuclei's centres, nuclei × (x, y) in pixels."""
    least = _DETECTION.threshold * (tile.staining.intensity + _DETECTION.intensity_offset) / sensitivity
    best = tile.responses.max(axis=0)
    is_peak = (best > _DETECTION.candidate_share * least) & (best == _neighbourhood_maximum(best))
    row, column = np.nonzero(is_peak)
    order = np.argsort(-best[row, column], kind="stable")
    blobs = tile.blobs_at(np.column_stack([column, row])[order] + 0.5)
    blobs = _take(blobs, non_maximum_suppression(blobs.points, blobs.shapes, _DETECTION.peak_distance))
    bonus = np.exp(_DETECTION.blueness_weight * _blueness(tile, blobs.points))
    blobs = _take(blobs, blobs.contrast * bonus > least)
    blobs = _take(blobs, purple(_darkest(tile, blobs.points)) > tile.staining.min_purple)
    # Two peaks in one nucleus with a pale middle slide to the same centre, where one gives way.
    levels = tile.smooth[tile.pixels_of(blobs.points)] - blobs.contrast
    caps = _DETECTION.centroid_cap * blobs.contrast
    radius = _DETECTION.centroid_radius / tile.microns_per_pixel
    centres = centroids(tile.smooth, blobs.points, levels, caps, radius)
    return centres[non_maximum_suppression(centres, blobs.shapes, _DETECTION.centroid_distance)]


def _take(blobs: Blobs, rows: np.ndarray) -> Blobs:
    return Blobs(*(values[rows] for values in blobs))


def _colours(tile: Tile, points: np.ndarray) -> np.ndarray:
    """Channels × points × 25: the optical density around each point."""
    steps = _DETECTION.colour_radius * np.linspace(-1, 1, 5)
    offsets = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    around = points[:, None] + offsets / tile.microns_per_pixel
    return tile.density[:, *tile.pixels_of(around.reshape(-1, 2))].reshape(3, len(points), len(offsets))


def _darkest(tile: Tile, points: np.ndarray) -> np.ndarray:
    """The optical density of what makes each blob dark, without the tissue that shows between granules."""
    colours = _colours(tile, points)
    darkest = colours.sum(axis=0).argsort()[None, :, -_DETECTION.n_darkest :]
    return np.take_along_axis(colours, darkest, axis=2).mean(axis=2)


def _blueness(tile: Tile, points: np.ndarray) -> np.ndarray:
    """How much more red than blue is absorbed around each point, as a share of all that is."""
    red, green, blue = _colours(tile, points).mean(axis=2)
    grey = np.maximum(red + green + blue, 0) / 3
    return ((red - blue) / (grey + _DETECTION.blueness_offset)).clip(max=_DETECTION.max_blueness)


def _neighbourhood_maximum(image: np.ndarray) -> np.ndarray:
    padded = np.pad(image, 1, mode="edge")
    rows = np.maximum(np.maximum(padded[:-2], padded[1:-1]), padded[2:])
    return np.maximum(np.maximum(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])


def _padded(image: np.ndarray, pad: int, radius: float) -> np.ndarray:
    """Mirror the image, but not its nuclei: one near the edge would merge with its own reflection."""
    padded = np.pad(image, pad, mode="symmetric")
    padded = np.minimum(padded, ndimage.uniform_filter(padded, 2 * round(radius) + 1))
    padded[pad:-pad, pad:-pad] = image
    return padded


@lru_cache(maxsize=4)
def _gains(size: tuple[int, int], microns_per_pixel: float) -> list[np.ndarray]:
    """The filters in the frequency domain. Each answers alike to a blob of its own shape."""
    fy = 2 * np.pi * fft.fftfreq(size[0], microns_per_pixel).astype(np.float32)[:, None]
    fx = 2 * np.pi * fft.rfftfreq(size[1], microns_per_pixel).astype(np.float32)
    gains = []
    for along, across, angle in SHAPES.astype(np.float32):
        cos = np.cos(angle)
        sin = np.sin(angle)
        radius = (along * (fx * cos + fy * sin)) ** 2 + (across * (fy * cos - fx * sin)) ** 2
        gains.append(radius * np.exp(-np.minimum(radius, 60) / 2))
    return gains

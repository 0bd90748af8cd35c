"""Runs an encoder over a whole image, and gathers its squares around each location."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

from ..core.cluster import computed
from ..core.errors import InputError
from ..core.limits import require_memory
from ..core.runtime import Runtime
from ..data.elements import apply_affine
from .defaults import DEFAULTS
from .encoder import SQUARE, Encoder
from .overview import Overview, overview_of
from .scans import Scan
from .slide import Slide, Window, as_rgb, full_scale, windows
from .tissue_detection import find_tissue, remove_small_objects

_APPEARANCE = DEFAULTS.appearance
# A tile's side without its overlap, in pixels and at the least in squares.
_TILE = 768
_FEWEST_SQUARES = 16
_THUMBNAIL = 1_024


@dataclass(frozen=True)
class Grid:
    """The 16 µm squares of one image."""

    slide: Slide
    #: The side of a square, in the slide's pixels.
    side: int
    #: From (x, y, 1) in squares to the image's finest pixels.
    to_pixels: np.ndarray
    #: The same, to the table's coordinates.
    affine: np.ndarray
    #: Height × width × 3, uint8: the whole image, small.
    thumbnail: np.ndarray
    #: Where the stain has faded, if that is to be made up for.
    overview: Overview | None = None

    @classmethod
    def of(cls, scan: Scan, side: int, encoder: Encoder, runtime: Runtime) -> "Grid":
        resolution = SQUARE / side
        full_size = np.array(scan.levels[0].shape[:0:-1])
        width, height = np.maximum(1, np.round(full_size * scan.microns_per_pixel / resolution)).astype(int)
        coarsest = scan.levels[-1]
        step = max(1, max(coarsest.shape[1:]) // _THUMBNAIL)
        sample = np.nan_to_num(np.asarray(computed(coarsest[:, step // 2 :: step, step // 2 :: step])))
        white = full_scale(sample)
        brightest = as_rgb(sample, white, black_is_fill=False).max(axis=2)
        bright_field = (
            not brightest.any() or np.median(brightest[brightest > 0]) > _APPEARANCE.min_bright_field
        )
        slide = Slide(scan.level_for(resolution), (int(width), int(height)), white, bool(bright_field))
        to_pixels = np.diag([*(side * full_size / slide.size), 1.0])
        thumbnail = as_rgb(sample, white, black_is_fill=slide.black_is_fill)
        # Only nuclei tell a faded stain from pale tissue. A fine scan that is read beside a coarse one is
        # left as that is, or the same tissue would get other features.
        shows_nuclei = max(scan.microns_per_pixel, resolution) <= DEFAULTS.scan.max_pixel_size
        can_normalise = encoder.even_staining and bright_field and shows_nuclei
        overview = overview_of(scan, runtime) if can_normalise else None
        return cls(slide, side, to_pixels, scan.affine @ to_pixels, thumbnail, overview)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns. The last of each may reach past the image."""
        return -(-self.slide.size[1] // self.side), -(-self.slide.size[0] // self.side)

    def place(self, coordinates: np.ndarray) -> np.ndarray:
        """The (x, y) in squares of points in the table's coordinates."""
        return apply_affine(np.linalg.inv(self.affine), coordinates[:, :2])

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Mark the points, in squares, that lie on the image."""
        return np.asarray(((points >= 0) & (points < self.shape[::-1])).all(axis=1))

    def near(self, points: np.ndarray, radius: float) -> np.ndarray:
        """Mark the squares within `radius` of the square of any point."""
        far = np.ones(self.shape, bool)
        column, row = points.astype(int).T
        far[row, column] = False
        return ndimage.distance_transform_edt(far) <= radius

    def tissue(self) -> np.ndarray:
        """Mark the squares that show tissue."""
        found = Image.fromarray(find_tissue(self.thumbnail, self.slide.black_is_fill))
        squares = np.array(found.resize(self.shape[::-1], Image.Resampling.NEAREST))
        return remove_small_objects(squares, DEFAULTS.tissue.max_debris + 1)

    def read(self, squares: Window) -> np.ndarray:
        """The pixels of a window of squares."""
        wanted = Window(*(self.side * edge for edge in squares))
        present = wanted.grown(0, self.slide.size)
        missing = [(0, wanted.bottom - present.bottom), (0, wanted.right - present.right), (0, 0)]
        pixels = self.slide.read(present)
        if self.overview is not None:
            pixels = self.overview.normalised(pixels, present, self.slide.size)
        return np.pad(pixels, missing, mode="symmetric")


def side_for(encoder: Encoder, scans: Iterable[Scan]) -> int:
    """The pixels to a square's side. The coarsest image decides, so that all get the same features."""
    resolution = encoder.resolution(max(scan.microns_per_pixel for scan in scans))
    return max(1, round(SQUARE / resolution))


def encode(grid: Grid, wanted: np.ndarray, encoder: Encoder, runtime: Runtime) -> np.ndarray:
    """Return squares × features in float32, for the marked squares in reading order."""
    size = grid.shape[::-1]
    tiles = windows(size, max(_TILE // grid.side, _FEWEST_SQUARES))
    cores = [core for tile in tiles if (core := _trimmed(tile, wanted)) is not None]
    index = np.cumsum(wanted).reshape(wanted.shape) - 1

    def read(core: Window) -> tuple[np.ndarray, np.ndarray]:
        window = core.grown(_APPEARANCE.overlap, size)
        kept = np.zeros((window.bottom - window.top, window.right - window.left), bool)
        kept[core.within(window).slices] = wanted[core.slices]
        return grid.read(window), kept

    features = np.empty((0, 0), np.float32)
    parts = runtime.stream(_encoded, cores, encoder, grid.side, read=read, label="Describing the image")
    for core, part in zip(cores, parts, strict=True):
        if not features.size:
            require_memory(8.0 * wanted.sum() * part.shape[1], "Describing the image")
            features = np.empty((wanted.sum(), part.shape[1]), np.float32)
        features[index[core.slices][wanted[core.slices]]] = part
    return features


def centres(squares: np.ndarray) -> np.ndarray:
    """The (x, y) of the marked squares, in reading order."""
    return np.argwhere(squares)[:, ::-1] + 0.5


def averaging(points: np.ndarray, squares: np.ndarray, radius: float) -> sp.csr_array:
    """Points × marked squares: the weights of a mean over a disc, or over one square if that is larger."""
    radius = max(radius, 0.5)
    middles = centres(squares)
    pairs = KDTree(points).sparse_distance_matrix(KDTree(middles), radius + 0.5, output_type="ndarray")
    # About the share of the square that the disc covers.
    cover = (radius + 0.5 - pairs["v"]).clip(1e-6, 1)
    weights = cover / np.bincount(pairs["i"], cover)[pairs["i"]]
    return sp.csr_array((weights.astype(np.float32), (pairs["i"], pairs["j"])), (len(points), len(middles)))


class Scaling(NamedTuple):
    """Each feature's mean and standard deviation. Scaling by a slide's own undoes its staining."""

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> "Scaling":
        mean = features.mean(axis=0, dtype=np.float64)
        spread = features.std(axis=0, dtype=np.float64)
        # What varies by round-off alone is constant.
        return cls(mean, np.where(spread > 1e-4 * np.abs(mean) + 1e-6, spread, np.inf))

    def applied(self, features: np.ndarray) -> np.ndarray:
        """Standardise `features`, in place."""
        features -= self.mean
        features /= self.spread
        return features.clip(-_APPEARANCE.max_z_score, _APPEARANCE.max_z_score, out=features)


def standardised(features: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Scale each feature, in place, by its mean and standard deviation in the marked rows."""
    return Scaling.of(features[reference]).applied(features)


def _trimmed(tile: Window, wanted: np.ndarray) -> Window | None:
    """The smallest window around a tile's marked squares."""
    rows, columns = np.nonzero(wanted[tile.slices])
    if not len(rows):
        return None
    rows += tile.top
    columns += tile.left
    return Window(int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1)


def _encoded(tile: tuple[np.ndarray, np.ndarray], encoder: Encoder, side: int) -> np.ndarray:
    pixels, kept = tile
    features: Any = np.asarray(encoder.encode(pixels, side), np.float32)
    if features.ndim != 3 or features.shape[:2] != kept.shape or not np.isfinite(features).all():
        raise InputError(
            f"{type(encoder).__name__} must return finite features for {kept.shape[0]} × {kept.shape[1]} "
            f"squares, and gave the shape {features.shape}."
        )
    return features[kept]

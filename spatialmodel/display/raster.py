"""Puts a panel's locations and image on one grid of pixels, at a cost that hardly grows with locations."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import ndimage

from ..data.elements import Picture, apply_affine
from .panels import Panel

if TYPE_CHECKING:
    from PIL import Image

# In pitches: just past the farthest that a point inside the tissue lies from a location.
_REACH = {"hexagonal": 0.62, "square": 0.75, "irregular": 1.0}
_CLOSING = 1.8


class Window(NamedTuple):
    """Square pixels over a rectangle of a panel's frame."""

    origin: np.ndarray
    step: float
    width: int
    height: int

    @classmethod
    def over(cls, bounds: np.ndarray, longest: int) -> "Window":
        """Cover `bounds` with `longest` pixels along its longer side."""
        size = bounds[1] - bounds[0]
        width, height = np.maximum(np.rint(longest * size / size.max()), 1).astype(int).tolist()
        return cls(bounds[0], float(size.max() / longest), width, height)

    @property
    def affine(self) -> np.ndarray:
        """From pixels to the frame."""
        return np.array([[self.step, 0, self.origin[0]], [0, self.step, self.origin[1]], [0, 0, 1]])

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """Left, right, bottom and top, as `imshow` takes them."""
        left, top = self.origin
        return left, left + self.step * self.width, top + self.step * self.height, top


def tiles(panel: Panel, window: Window) -> np.ndarray:
    """For each pixel, the table's row of the nearest location, or -1 outside the tissue."""
    x, y = np.floor((panel.points - window.origin) / window.step).astype(np.int64).T
    seeds = np.full((window.height, window.width), -1, np.int32)
    seeds[y.clip(0, window.height - 1), x.clip(0, window.width - 1)] = panel.rows
    distance, nearest = ndimage.distance_transform_edt(seeds < 0, return_indices=True)
    pitch = panel.spacing.pitch / window.step
    reach = _REACH[panel.spacing.lattice] * pitch + 0.7
    inside = distance <= reach
    if panel.spacing.lattice == "irregular":  # Close the small gaps that chance leaves between cells.
        grown = np.pad(distance <= reach + _CLOSING * pitch, 1)
        inside |= ndimage.distance_transform_edt(grown)[1:-1, 1:-1] > _CLOSING * pitch + 1
    return np.where(inside, seeds[tuple(nearest)], -1)


def paint(values: np.ndarray, rows: np.ndarray, outside: float) -> np.ndarray:
    """Look up each pixel's value, given the result of `tiles`."""
    return np.where(rows < 0, outside, values[rows])


def backdrop(panel: Panel, window: Window, white: float | None = None) -> np.ndarray:
    """The panel's image on the window, as height × width × 3 bytes. Only what is needed is read.

    `white` is the value that becomes 255; by default it is judged from the part that is read.
    """
    from PIL import Image

    picture = _level_for(panel.pictures, window.step)
    to_pixels = np.linalg.solve(panel.frame @ picture.affine, window.affine)
    shape = np.array([window.width, window.height])
    size = np.array(picture.pixels.shape[:0:-1])
    # The window's pixels that the image covers, then the same rectangle in the image's pixels.
    covered = apply_affine(np.linalg.inv(to_pixels), np.array([[0, 0], size]))
    first, last = np.clip(np.rint(covered), 0, shape).astype(int)
    box = np.clip(apply_affine(to_pixels, np.array([first, last])).round(6), 0, size)
    result = np.full((window.height, window.width, 3), 255, np.uint8)
    if (last <= first).any():
        return result
    low = np.floor(box[0]).astype(int)
    high = np.ceil(box[1]).astype(int)
    # Skipping pixels bounds the memory; averaging the rest avoids moiré.
    stride = max(1, int(to_pixels[0, 0] / 3))
    crop = np.asarray(_channels(picture.pixels)[:, low[1] : high[1] : stride, low[0] : high[0] : stride])
    image = _as_rgb(crop, white or white_level(crop))
    method = Image.Resampling.BOX if to_pixels[0, 0] > 2 else Image.Resampling.BICUBIC
    resized = image.resize(tuple(last - first), method, tuple(((box - low) / stride).ravel()))
    result[first[1] : last[1], first[0] : last[0]] = np.asarray(resized)
    return result


def white_level(pixels: Any) -> float:
    """The value to show as white: 255 for bytes, 1 for shares, and otherwise nearly the brightest."""
    if pixels.dtype == np.uint8:
        return 255
    stride = max(1, max(pixels.shape[1:]) // 500)
    values = np.nan_to_num(np.asarray(_channels(pixels)[:, ::stride, ::stride], np.float32))
    return max(float(np.quantile(values, 0.999)), 1)


def _channels(pixels: Any) -> Any:
    return pixels[: 3 if len(pixels) in (3, 4) else 1]


def _level_for(pictures: list[Picture], step: float) -> Picture:
    """The coarsest level that still has a pixel for each of the window's, give or take its rounded size."""
    fine_enough = [picture for picture in pictures if abs(np.linalg.det(picture.affine)) <= 1.01 * step**2]
    return fine_enough[-1] if fine_enough else pictures[0]


def _as_rgb(pixels: np.ndarray, white: float) -> "Image.Image":
    from PIL import Image

    if pixels.dtype != np.uint8:
        shares = np.clip(np.nan_to_num(pixels.astype(np.float32)) / white, 0, 1)
        pixels = np.rint(255 * shares).astype(np.uint8)
    bands = [Image.fromarray(np.ascontiguousarray(band)) for band in pixels]
    return Image.merge("RGB", bands * (3 // len(bands)))

"""Reads any window of an image of any size, at any resolution, as 8-bit RGB."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..core.cluster import computed
from ..core.errors import InputError
from .defaults import DEFAULTS

# Cameras put 10, 12 or 14 bits in 16, and floats run to 1 or to any of these.
_FULL_SCALES = (1, 255, 1_023, 4_095, 16_383, 65_535)
# Windows whose edges are multiples of this agree exactly, and a network's strides meet the same pixels.
ALIGNMENT = 32


class Window(NamedTuple):
    """A rectangle of pixels. `right` and `bottom` are past its end."""

    left: int
    top: int
    right: int
    bottom: int

    def grown(self, margin: int, size: Sequence[int]) -> Window:
        """Add a margin, as far as an image of `size` (width, height) goes."""
        left = max(self.left - margin, 0)
        top = max(self.top - margin, 0)
        return Window(left, top, min(self.right + margin, size[0]), min(self.bottom + margin, size[1]))

    def within(self, other: Window) -> Window:
        """The same rectangle, measured from the corner of another."""
        return Window(*np.subtract(self, np.tile(other[:2], 2)).tolist())

    @property
    def slices(self) -> tuple[slice, slice]:
        """Its rows and columns."""
        return slice(self.top, self.bottom), slice(self.left, self.right)


def windows(size: Sequence[int], step: int) -> list[Window]:
    """Cut an image of `size` (width, height) into squares."""
    corners = [(left, top) for top in range(0, size[1], step) for left in range(0, size[0], step)]
    return [Window(left, top, left + step, top + step).grown(0, size) for left, top in corners]


def read_window(pixels: Any, window: Window) -> np.ndarray:
    """Load part of a (channel, y, x) array, which may be lazy."""
    return np.asarray(computed(pixels[:, window.top : window.bottom, window.left : window.right]))


def colours_of(pixels: np.ndarray) -> np.ndarray:
    """The channels of a (channel, y, x) array without its alpha."""
    return pixels[: 3 if len(pixels) > 2 else 1]


def usual_top(dtype: np.dtype, value: float) -> float:
    """The top of the lowest usual range that holds a value."""
    return 255 if dtype == np.uint8 else next((top for top in _FULL_SCALES if value <= 1.01 * top), value)


def full_scale(pixels: np.ndarray) -> float:
    """The value that stands for white in a (channel, y, x) array, whatever its few brightest pixels hold."""
    if pixels.dtype == np.uint8:
        return 255
    bright = float(np.quantile(colours_of(pixels).max(axis=0), DEFAULTS.scan.white_quantile, method="lower"))
    top = usual_top(pixels.dtype, bright)
    # An exposure that leaves much of the range unused is stretched.
    return bright / DEFAULTS.scan.stretched_to if 0 < bright < DEFAULTS.scan.underexposed * top else top


def as_rgb(pixels: np.ndarray, white: float | None = None, *, black_is_fill: bool = True) -> np.ndarray:
    """Turn (channel, y, x) of any depth into height × width × 3 uint8. What was not scanned becomes white."""
    if len(pixels) > 4:
        raise InputError(f"The image has {len(pixels)} channels. An H&E image has red, green and blue.")
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(np.float32))
        white = white or full_scale(pixels)
        pixels = (pixels.clip(0, white) * (255 / white)).round().astype(np.uint8)
    colours = pixels[:3] if len(pixels) > 2 else pixels[[0, 0, 0]]
    unscanned = ((colours[0] | colours[1] | colours[2]) == 0) & black_is_fill
    if len(pixels) in (2, 4):
        unscanned |= pixels[-1] == 0
    rgb = np.stack(list(colours), axis=-1)
    rgb[unscanned] = 255
    return rgb


def _support(zoom: float) -> int:
    """The Lanczos filter reaches three pixels of the coarser grid."""
    return int(3 * max(zoom, 1)) + 2


def _resampled_columns(pixels: np.ndarray, origin: int, start: int, stop: int, zoom: float) -> np.ndarray:
    """Columns `start` to `stop` of the new grid, from pixels that begin at column `origin` of the old.

    Pillow holds a box in single precision, so its rounding would depend on where a window begins.
    Each strip of a fixed grid is therefore measured from an edge of its own.
    """
    image = Image.fromarray(np.ascontiguousarray(pixels))
    end = origin + image.width
    strips = []
    for first, last in pairwise(
        [start, *range(start - start % ALIGNMENT + ALIGNMENT, stop, ALIGNMENT), stop]
    ):
        left = max(int(first * zoom) - _support(zoom), origin)
        right = min(int(last * zoom) + _support(zoom), end)
        part = image.crop((left - origin, 0, right - origin, image.height))
        box = (first * zoom - left, 0, min(last * zoom, end) - left, image.height)
        strips.append(np.asarray(part.resize((last - first, image.height), Image.Resampling.LANCZOS, box)))
    return np.hstack(strips)


@dataclass(frozen=True)
class Slide:
    """One level of an image, seen at another size. Overlapping windows agree on their shared pixels."""

    #: (channel, y, x).
    pixels: Any
    #: Width and height after resampling.
    size: tuple[int, int]
    white: float | None = None
    black_is_fill: bool = True

    def read(self, window: Window) -> np.ndarray:
        own_size = self.pixels.shape[:0:-1]
        if self.size == own_size:
            return self._own(window)
        zoom = np.tile(np.divide(own_size, self.size), 2)
        box = np.minimum(zoom * window, np.tile(own_size, 2))
        source = Window(*box.astype(int).tolist()).grown(_support(zoom.max()), own_size)
        wide = _resampled_columns(self._own(source), source.left, window.left, window.right, zoom[0])
        turned = _resampled_columns(wide.swapaxes(0, 1), source.top, window.top, window.bottom, zoom[1])
        return np.ascontiguousarray(turned.swapaxes(0, 1))

    def _own(self, window: Window) -> np.ndarray:
        return as_rgb(read_window(self.pixels, window), self.white, black_is_fill=self.black_is_fill)

"""A first, coarse look at a slide: how bright it is, and where its tissue lies."""

from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ..core.errors import InputError
from ..core.runtime import Runtime
from .slide import Window, as_rgb, full_scale, read_window, windows

#: The side of one cell of the mask, in µm.
CELL = 8.0
# An image whose brightest cells are darker than this is all tissue.
_DARKEST_GLASS = 180


class Survey(NamedTuple):
    """Where the tissue is, on a grid whose cells each cover `cell` (width, height) of the whole image."""

    mask: np.ndarray
    cell: np.ndarray
    white: float

    def share(self, window: Window, size: tuple[int, int]) -> float:
        """How much of a window, in the image resampled to `size`, is tissue."""
        left, top, right, bottom = (np.divide(window, np.tile(self.cell * size, 2))).astype(int)
        return float(self.mask[top : bottom + 1, left : right + 1].mean())

    def covers(self, points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Mark the points that lie on tissue."""
        column, row = (
            np.minimum(points / (self.cell * size), np.subtract(self.mask.shape[::-1], 1)).astype(int).T
        )
        return self.mask[row, column]


def survey(pixels: Any, microns_per_pixel: float, runtime: Runtime) -> Survey:
    """Mark every cell with a pixel darker than the glass, and those beside it. It errs towards tissue."""
    size, step = pixels.shape[:0:-1], max(1, round(CELL / microns_per_pixel))
    pieces = windows(size, step * max(1, 2_048 // step))
    found = runtime.map(_extremes, pieces, pixels, step, label="Finding the tissue")
    darkest = np.empty((len(pixels), -(-size[1] // step), -(-size[0] // step)), pixels.dtype)
    for piece, (cells, _) in zip(pieces, found, strict=True):
        top, left = piece.top // step, piece.left // step
        darkest[:, top : top + cells.shape[1], left : left + cells.shape[2]] = cells
    white = full_scale(pixels.dtype, max(brightest for _, brightest in found))
    # A cell with one black pixel is dark, not unscanned.
    colours = as_rgb(np.maximum(darkest, white / 255, dtype=np.float32), white)
    low = colours.min(axis=2)
    glass = np.quantile(low, 0.99)
    mask = (low < 0.85 * glass) | (glass < _DARKEST_GLASS)
    return Survey(ndimage.maximum_filter(mask, 3), np.divide(step, size), white)


def require_bright_field(samples: list[np.ndarray]) -> None:
    """Refuse a dark-field image, in which the gaps between nuclei would be taken for them."""
    colours = np.concatenate([sample[::4, ::4].reshape(-1, 3) for sample in samples])
    scanned = colours[colours.min(axis=1) < 255]
    if len(scanned) and np.mean(scanned.sum(axis=1) < 100) > 0.6:
        raise InputError(
            "The image is mostly dark, as fluorescence is, and this classifier reads H&E. "
            "Find the nuclei with another program, and pass them to sm.pp.composition."
        )


def _extremes(window: Window, pixels: Any, step: int) -> tuple[np.ndarray, float]:
    """Each cell's darkest value in each channel, and the window's brightest."""
    part = np.nan_to_num(read_window(pixels, window), copy=pixels.dtype.kind == "f")
    cells = part
    for _ in range(2):
        cells = np.pad(cells, ((0, 0), (0, -cells.shape[1] % step), (0, 0)), mode="edge")
        cells = cells.reshape(len(part), -1, step, cells.shape[2]).min(axis=2).transpose(0, 2, 1)
    return cells, float(part.max())

"""A first, coarse look at a slide: how bright it is, and where its tissue lies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ..core.errors import InputError
from ..core.runtime import Runtime
from .evenness import BLOCK, Evenness, measure_evenness
from .marks import find_marks, is_bright_field
from .scans import Scan
from .slide import Window, as_rgb, colours_of, full_scale, read_window, usual_top, windows
from .stains import seems_reversed

#: The side of one cell of the mask, in µm.
CELL = 8.0
# An image whose brightest cells are darker than this is all tissue.
_DARKEST_GLASS = 180


class Survey(NamedTuple):
    """Where the tissue is, on a grid whose cells each cover `cell` (width, height) of the whole image."""

    mask: np.ndarray
    cell: np.ndarray
    white: float
    #: The cells of ink or fill, which `mask` leaves out.
    marks: np.ndarray
    #: A colour of the other cells: darker than most, and paler than their nuclei.
    paint: np.ndarray
    bright_field: bool
    evenness: Evenness

    def share(self, window: Window, size: tuple[int, int], *, marked: bool = False) -> float:
        """How much of a window, in the image resampled to `size`, is tissue, or else `marked`."""
        left, top, right, bottom = (np.divide(window, np.tile(self.cell * size, 2))).astype(int)
        return float((self.marks if marked else self.mask)[top : bottom + 1, left : right + 1].mean())

    def covers(self, points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Mark the points that lie on tissue."""
        return self.mask[self._cells(points[:, 0], points[:, 1], size)]

    def unmarked(self, tile: np.ndarray, window: Window, size: tuple[int, int]) -> np.ndarray:
        """Paint over a tile's marks, so that they are taken for neither glass nor nuclei."""
        y, x = np.ogrid[window.top : window.bottom, window.left : window.right]
        tile[self.marks[self._cells(x + 0.5, y + 0.5, size)]] = self.paint
        return tile

    def evened(self, tile: np.ndarray, window: Window, size: tuple[int, int]) -> np.ndarray:
        """Bring a tile to the slide's usual staining."""
        width, height = BLOCK * self.cell * size
        x = np.arange(window.left, window.right) + 0.5
        y = np.arange(window.top, window.bottom) + 0.5
        return self.evenness.evened(tile, x / width, y / height)

    def _cells(self, x: np.ndarray, y: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        width, height = self.cell * size
        rows, columns = self.mask.shape
        return np.minimum(y / height, rows - 1).astype(int), np.minimum(x / width, columns - 1).astype(int)


def survey_of(scan: Scan, runtime: Runtime) -> Survey:
    """Mark every cell with a pixel darker than the glass, and those beside it. It errs towards tissue."""
    pixels = scan.level_for(CELL / 2)
    microns_per_pixel = scan.microns_per_pixel * scan.levels[0].shape[2] / pixels.shape[2]
    size = pixels.shape[:0:-1]
    step = max(1, round(CELL / microns_per_pixel))
    pieces = windows(size, step * max(1, 2_048 // step))
    found = list(runtime.threads(_summarise, pieces, pixels, step, label="Finding the tissue"))
    summary = np.empty((3, len(pixels), -(-size[1] // step), -(-size[0] // step)), pixels.dtype)
    for piece, (cells, _) in zip(pieces, found, strict=True):
        top = piece.top // step
        left = piece.left // step
        summary[..., top : top + cells.shape[2], left : left + cells.shape[3]] = cells
    typical, _, darkest = summary
    white = full_scale(typical)
    levels = [colours_of(part).astype(np.float32).clip(0, white) * (255 / white) for part in summary]
    marks = find_marks(*levels)
    if not (bright_field := is_bright_field(levels[0], marks)):
        # Stretching would lift a dark background until it passed for stained tissue.
        white = usual_top(pixels.dtype, max(top for _, top in found))
        marks = np.zeros_like(marks)
    # A cell with one black pixel is dark, not unscanned.
    colours = as_rgb(np.maximum(darkest, white / 255, dtype=np.float32), white)
    low = colours.min(axis=2)
    rest = ~marks | marks.all()
    glass = np.quantile(low[rest], 0.99)
    paint = np.quantile(levels[0][:, rest], 0.25, axis=1)
    mask = ndimage.maximum_filter((low < 0.85 * glass) & ~marks, 3) | (glass < _DARKEST_GLASS)
    evenness = measure_evenness(colours, as_rgb(typical, white, black_is_fill=False), mask & ~marks)
    return Survey(mask & ~marks, np.divide(step, size), white, marks, paint, bright_field, evenness)


def require_he(samples: Sequence[np.ndarray], microns_per_pixel: float) -> None:
    """Refuse fluorescence and reversed channels, in which other things would be taken for nuclei."""
    colours = np.concatenate([sample[::4, ::4].reshape(-1, 3) for sample in samples])
    scanned = colours[colours.min(axis=1) < 255]
    if len(scanned) and np.mean(scanned.sum(axis=1) < 100) > 0.6:
        raise InputError(
            "The image is mostly dark, as fluorescence is, and this classifier reads H&E. "
            "Find the nuclei with another program, and pass them to sm.pp.composition."
        )
    if seems_reversed(samples, microns_per_pixel):
        raise InputError(
            "The nuclei in this image are reddish brown, not blue. Its channels seem to be in OpenCV's order "
            "(BGR): reverse them to RGB, as with image[..., ::-1]. If the stain is not H&E, find the nuclei "
            "with another program."
        )


def _summarise(window: Window, pixels: Any, step: int) -> tuple[np.ndarray, float]:
    """Each cell's median, median deviation and lowest value in each channel, and the window's highest."""
    part = np.nan_to_num(read_window(pixels, window), copy=pixels.dtype.kind == "f")
    cells = part
    for _ in range(2):
        cells = np.pad(cells, ((0, 0), (0, -cells.shape[1] % step), (0, 0)), mode="edge")
        cells = cells.reshape(len(part), -1, step, cells.shape[2]).min(axis=2).transpose(0, 2, 1)
    # Nine pixels of a cell are enough for its medians.
    rows, columns = (
        np.minimum(np.arange(0, side, step) + step * np.c_[[1, 3, 5]] // 6, side - 1)
        for side in part.shape[1:]
    )
    nine = np.stack([part[:, row[:, None], column] for row in rows for column in columns], axis=-1)
    median = np.sort(nine)[..., 4:5]
    deviation = np.sort(np.abs(nine.astype(np.float64) - median))[..., 4]
    return np.stack([median[..., 0], deviation, cells]), float(colours_of(part).max())

"""A slide at low resolution: its exposure, its tissue mask, its artefacts and its staining."""

from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ..core.runtime import Runtime
from .artefacts import find_artefacts, is_bright_field
from .defaults import DEFAULTS
from .normalisation import Normalisation, fit_normalisation
from .scans import Scan
from .slide import Window, as_rgb, colours_of, full_scale, read_window, usual_top, windows

_TISSUE = DEFAULTS.tissue


class Overview(NamedTuple):
    """Where the tissue is, on a grid whose cells each cover `cell` (width, height) of the whole image."""

    mask: np.ndarray
    cell: np.ndarray
    white: float
    #: The cells of ink or fill, which `mask` leaves out.
    artefacts: np.ndarray
    #: A colour of the other cells: darker than most, and paler than their nuclei.
    paint: np.ndarray
    bright_field: bool
    normalisation: Normalisation

    def share(self, window: Window, size: tuple[int, int], *, of_artefacts: bool = False) -> float:
        """How much of a window, in the image resampled to `size`, is tissue, or else artefacts."""
        left, top, right, bottom = (np.divide(window, np.tile(self.cell * size, 2))).astype(int)
        return float(
            (self.artefacts if of_artefacts else self.mask)[top : bottom + 1, left : right + 1].mean()
        )

    def covers(self, points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Mark the points that lie on tissue."""
        return self.mask[self._cells(points[:, 0], points[:, 1], size)]

    def inpainted(self, tile: np.ndarray, window: Window, size: tuple[int, int]) -> np.ndarray:
        """Paint over a tile's artefacts, so that they are taken for neither glass nor nuclei."""
        y, x = np.ogrid[window.top : window.bottom, window.left : window.right]
        tile[self.artefacts[self._cells(x + 0.5, y + 0.5, size)]] = self.paint
        return tile

    def normalised(self, tile: np.ndarray, window: Window, size: tuple[int, int]) -> np.ndarray:
        """Bring a tile to the slide's usual staining."""
        width, height = DEFAULTS.normalisation.block * self.cell * size
        x = np.arange(window.left, window.right) + 0.5
        y = np.arange(window.top, window.bottom) + 0.5
        return self.normalisation.applied(tile, x / width, y / height)

    def _cells(self, x: np.ndarray, y: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        width, height = self.cell * size
        rows, columns = self.mask.shape
        return np.minimum(y / height, rows - 1).astype(int), np.minimum(x / width, columns - 1).astype(int)


def overview_of(scan: Scan, runtime: Runtime) -> Overview:
    """Mark every cell with a pixel darker than the glass, and those beside it. It errs towards tissue."""
    pixels = scan.level_for(_TISSUE.cell / 2)
    microns_per_pixel = scan.microns_per_pixel * scan.levels[0].shape[2] / pixels.shape[2]
    size = pixels.shape[:0:-1]
    step = max(1, round(_TISSUE.cell / microns_per_pixel))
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
    artefacts = find_artefacts(*levels)
    if not (bright_field := is_bright_field(levels[0], artefacts)):
        # Stretching would lift a dark background until it passed for stained tissue.
        white = usual_top(pixels.dtype, max(top for _, top in found))
        artefacts = np.zeros_like(artefacts)
    # A cell with one black pixel is dark, not unscanned.
    colours = as_rgb(np.maximum(darkest, white / 255, dtype=np.float32), white)
    low = colours.min(axis=2)
    rest = ~artefacts | artefacts.all()
    glass = np.quantile(low[rest], _TISSUE.glass_quantile)
    paint = np.quantile(levels[0][:, rest], DEFAULTS.artefacts.paint_quantile, axis=1)
    dark = (low < _TISSUE.max_brightness * glass) & ~artefacts
    mask = (ndimage.maximum_filter(dark, 3) | (glass < _TISSUE.min_glass)) & ~artefacts
    normalisation = fit_normalisation(colours, as_rgb(typical, white, black_is_fill=False), mask)
    return Overview(mask, np.divide(step, size), white, artefacts, paint, bright_field, normalisation)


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

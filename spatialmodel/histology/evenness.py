"""Finds where a slide is stained more weakly than elsewhere, and makes up for it."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .stains import density, glass_colour, unmix

#: The side of a block, in cells of the survey: 32 µm.
BLOCK = 4
# In blocks. Nearly all tissue has some well-stained nuclei in any square of 220 µm.
_WINDOW = 7
# Anything paler than half of the usual has no nuclei to judge by, and is not made darker still.
_LIMITS = (0.5, 1.4)
# Less haematoxylin than this is glass or noise.
_FAINTEST = 0.1
# Within this ratio of the usual staining, the difference is the tissue's own.
_TOLERANCE = 1.1


class Evenness(NamedTuple):
    #: For each block, the staining as a multiple of the slide's usual.
    staining: np.ndarray
    #: The RGB colour of bare glass.
    glass: tuple[float, ...]

    def evened(self, tile: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Divide a tile's optical density by the staining. Its columns and rows lie at `x` and `y` blocks."""
        staining = _interpolated(_interpolated(self.staining, y).T, x).T
        if (staining == 1).all():
            return tile
        # A table of every staining in hundredths, and every value, is quicker than a power for each pixel.
        hundredths = np.arange(round(100 * _LIMITS[1]) + 1).clip(1)[:, None, None]
        greys = np.repeat(np.arange(256)[:, None], 3, axis=1)
        light = np.exp(-density(greys, self.glass) * 100 / hundredths)
        tables = (light * (np.array(self.glass)[:, None] + 4) - 3.5).clip(0, 255).astype(np.uint8)
        rows = 256 * (100 * staining + 0.5).astype(np.uint16)
        return np.dstack([tables[:, colour].ravel()[rows + tile[..., colour]] for colour in range(3)])


def measure_evenness(darkest: np.ndarray, typical: np.ndarray, tissue: np.ndarray) -> Evenness:
    """Judge the staining by the darkest nuclei nearby, from each cell's darkest and typical uint8 colour."""
    glass = glass_colour(typical.reshape(-1, 3))
    cells = np.where(tissue, unmix(density(darkest, glass)), 0)
    cells = np.pad(cells, [(0, -length % BLOCK) for length in cells.shape])
    rows = cells.shape[0] // BLOCK
    columns = cells.shape[1] // BLOCK
    blocks = cells.reshape(rows, BLOCK, columns, BLOCK).swapaxes(1, 2).reshape(rows, columns, -1)
    # The second darkest, since one cell may hold dust.
    nuclei = np.sort(blocks)[..., -2]
    # Unlike a blur, closing and opening keep the edge of a faded area where it is.
    envelope = ndimage.grey_opening(ndimage.grey_closing(nuclei, _WINDOW), _WINDOW)
    if not (stained := envelope > _FAINTEST).any():
        return Evenness(np.ones(nuclei.shape, np.float32), glass)
    stained &= envelope > 0.25 * np.quantile(envelope[stained], 0.9)
    nearest = ndimage.distance_transform_edt(~stained, return_distances=False, return_indices=True)
    ratio = np.log(envelope[tuple(nearest)] / np.quantile(envelope[stained], 0.75))
    # The correction sets in gradually, and is whole from twice the tolerance.
    ratio *= (np.abs(ratio) / np.log(_TOLERANCE) - 1).clip(0, 1)
    return Evenness(np.exp(ratio).clip(*_LIMITS).astype(np.float32), glass)


def _interpolated(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The rows of an array at fractional places. Its first row is centred on 0.5."""
    places = (places - 0.5).clip(0, len(values) - 1)
    before = places.astype(int)
    share = (places - before).astype(np.float32)[:, None]
    return values[before] + share * (values[np.minimum(before + 1, len(values) - 1)] - values[before])

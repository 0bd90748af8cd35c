"""Stain normalisation within a slide: the darkest nuclei nearby show how far each part has paled."""

from typing import NamedTuple

import numpy as np

from .defaults import DEFAULTS
from .envelopes import envelope, has_nuclei, relative
from .fading import find_fading
from .restoration import Correction, restore_both_dyes
from .stains import Colour, glass_colour, optical_density, unmix

_NORMALISATION = DEFAULTS.normalisation


class Normalisation(NamedTuple):
    #: What is undone, in turn.
    corrections: list[Correction]
    #: The RGB colour of bare glass.
    glass: Colour

    def applied(self, tile: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Bring a tile to the usual staining. Its columns and rows lie at `x` and `y` blocks."""
        for restore, remaining in self.corrections:
            tile = restore(tile, _interpolated(_interpolated(remaining, y).T, x).T, self.glass)
        return tile


def fit_normalisation(darkest: np.ndarray, typical: np.ndarray, tissue: np.ndarray) -> Normalisation:
    """Judge the staining from each cell's darkest and typical uint8 colour."""
    glass = glass_colour(typical.reshape(-1, 3))
    cells = _by_block(darkest, tissue, glass)
    nuclei = _darkest_nuclei(cells, glass)
    if not (_staining(nuclei, glass) > _NORMALISATION.min_haematoxylin).any():
        return Normalisation([], glass)
    corrections = []
    if fading := find_fading(cells, nuclei, glass):
        corrections.append(fading)
        nuclei = fading.applied(nuclei, glass)
    staining = _staining(nuclei, glass)
    stained = has_nuclei(staining, _NORMALISATION.min_share)
    remaining = relative(staining, stained, _NORMALISATION.usual_quantile)
    return Normalisation([*corrections, Correction(restore_both_dyes, remaining)], glass)


def _by_block(colours: np.ndarray, tissue: np.ndarray, glass: Colour) -> np.ndarray:
    """Rows × columns × cells × 3, with glass wherever there is no tissue."""
    side = _NORMALISATION.block
    rows, columns = (-(-length // side) for length in tissue.shape)
    cells = np.full((rows * side, columns * side, 3), glass, np.uint8)
    cells[np.nonzero(tissue)] = colours[tissue]
    return cells.reshape(rows, side, columns, side, 3).swapaxes(1, 2).reshape(rows, columns, -1, 3)


def _darkest_nuclei(cells: np.ndarray, glass: Colour) -> np.ndarray:
    """The colour of each block's cell with the second most haematoxylin, since one may hold dust."""
    second = unmix(optical_density(cells, glass)).argsort(kind="stable")[..., -2]
    return np.take_along_axis(cells, second[..., None, None], axis=2)[:, :, 0]


def _staining(nuclei: np.ndarray, glass: Colour) -> np.ndarray:
    """The nuclei's haematoxylin. `optical_density` compresses the darkest, and would understate a loss."""
    densities = np.log(np.divide(glass, nuclei.clip(_NORMALISATION.black)))
    return envelope(unmix(densities.transpose(2, 0, 1)))


def _interpolated(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The rows of an array at fractional places. Its first row is centred on 0.5."""
    places = (places - 0.5).clip(0, len(values) - 1)
    before = places.astype(int)
    share = (places - before).astype(np.float32)[:, None]
    return values[before] + share * (values[np.minimum(before + 1, len(values) - 1)] - values[before])

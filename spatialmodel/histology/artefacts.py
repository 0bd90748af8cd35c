"""What is dark on a slide and is not tissue: pen ink, and the fill around the scanned area."""

import numpy as np
from scipy import ndimage

from .defaults import DEFAULTS
from .tissue_detection import remove_small_objects

_ARTEFACTS = DEFAULTS.artefacts


def find_artefacts(typical: np.ndarray, deviation: np.ndarray, darkest: np.ndarray) -> np.ndarray:
    """Mark the cells of the overview that are ink or fill, and those beside them.

    Each argument is (channel, y, x) in 8-bit levels: the cells' median colour, the median deviation
    from it, and their lowest values.
    """
    brightest = typical.max(axis=0)
    flat = deviation.max(axis=0) <= _ARTEFACTS.max_texture
    marked = brightest < _ARTEFACTS.max_fill
    if not _is_grey(typical):
        red, green, blue = typical
        unlike_dyes = green > red + _ARTEFACTS.min_green_excess
        greenish = unlike_dyes & (green > _ARTEFACTS.green_to_blue * blue)
        bluish = unlike_dyes & (green > _ARTEFACTS.green_to_red * red)
        marked |= greenish | flat & (bluish | (brightest < _ARTEFACTS.max_black_ink))
    # Ink of any colour that would pass for haematoxylin absorbs red, and hides the tissue's texture there.
    middles = ndimage.maximum_filter(typical[0], _ARTEFACTS.ink_window) < _ARTEFACTS.max_ink_red
    middles &= ndimage.uniform_filter(deviation[0], _ARTEFACTS.ink_window) < _ARTEFACTS.max_texture
    marked |= ndimage.maximum_filter(middles, _ARTEFACTS.ink_window)
    # A frame may be thinner than a cell.
    frame = darkest.max(axis=0) < _ARTEFACTS.max_fill
    frame[1:-1, 1:-1] = False
    return ndimage.maximum_filter(_large(marked), 3) | _large(frame)


def is_bright_field(typical: np.ndarray, artefacts: np.ndarray) -> bool:
    """Whether the artefacts leave a light image. Under fluorescence, black is background and not fill."""
    left = typical.mean(axis=0)[~artefacts]
    lit = typical.max(axis=0) >= _ARTEFACTS.max_black_ink
    least = _ARTEFACTS.min_bright_field_grey if _is_grey(typical) else _ARTEFACTS.min_bright_field
    is_light = len(left) > _ARTEFACTS.min_remaining * lit.sum() and np.median(left) > least
    return not typical.any() or bool(is_light)


def _is_grey(typical: np.ndarray) -> bool:
    return not np.ptp(typical, axis=0).any()


def _large(cells: np.ndarray) -> np.ndarray:
    return remove_small_objects(cells, _ARTEFACTS.min_area, diagonal=True)

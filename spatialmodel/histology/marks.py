"""What is dark on a slide and is not tissue: pen ink, and the fill around the scanned area."""

import numpy as np
from scipy import ndimage

# About 1,000 µm², far more than any nucleus.
_LEAST_CELLS = 16
# In 8-bit levels. Fill stays under the first after compression, and black ink under the second.
_FILL = 20
_BLACK = 45
# Packed nuclei can be as dark and as blue as ink, but vary by more levels than this.
_EVEN = 3
# A square of this many cells, dark and even in red throughout, shows no nuclei.
_WIDE = 5
_DARK = 110


def find_marks(typical: np.ndarray, spread: np.ndarray, darkest: np.ndarray) -> np.ndarray:
    """Mark the cells of the survey that are ink or fill, and those beside them.

    Each argument is (channel, y, x) in 8-bit levels: the cells' median colour, the median deviation
    from it, and their lowest values.
    """
    brightest = typical.max(axis=0)
    even = spread.max(axis=0) <= _EVEN
    marked = brightest < _FILL
    if not _is_grey(typical):
        red, green, blue = typical
        # Haematoxylin and eosin both absorb green about as much as red, or more.
        greenish = (green > red + 20) & (green > 0.8 * blue)
        bluish = (green > red + 20) & (green > 1.7 * red)
        marked |= greenish | even & (bluish | (brightest < _BLACK))
    # Ink of any colour that would pass for haematoxylin absorbs red, and hides the tissue's texture there.
    middles = ndimage.maximum_filter(typical[0], _WIDE) < _DARK
    middles &= ndimage.uniform_filter(spread[0], _WIDE) < _EVEN
    marked |= ndimage.maximum_filter(middles, _WIDE)
    # A frame may be thinner than a cell.
    frame = darkest.max(axis=0) < _FILL
    frame[1:-1, 1:-1] = False
    return ndimage.maximum_filter(_large(marked), 3) | _large(frame)


def is_bright_field(typical: np.ndarray, marks: np.ndarray) -> bool:
    """Whether the marks leave a light image. Under fluorescence, black is the background and not fill."""
    left = typical.mean(axis=0)[~marks]
    lit = typical.max(axis=0) >= _BLACK
    # One channel of crowded fluorescent nuclei is lighter than the darkest H&E.
    least = 128 if _is_grey(typical) else 80
    return not typical.any() or bool(len(left) > 0.4 * lit.sum() and np.median(left) > least)


def _is_grey(typical: np.ndarray) -> bool:
    return not np.ptp(typical, axis=0).any()


def _large(cells: np.ndarray) -> np.ndarray:
    regions, _ = ndimage.label(cells, np.ones((3, 3)))
    return cells & (np.bincount(regions.ravel()) >= _LEAST_CELLS)[regions]

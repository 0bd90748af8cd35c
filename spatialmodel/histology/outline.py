"""Where the tissue lies on a slide that has no spots to show it."""

import numpy as np
from scipy import ndimage

from .stains import density

# The brightest colour of an image is tissue, not glass, if it is more saturated than this.
_TINT = 0.13
# In optical density: how much the colours differ in stained tissue, and how much it varies between pixels.
_STAINED = 0.05
_GRAINY = 0.01
# In 8-bit levels, for fluorescence.
_LIT = 12


def find_tissue(thumbnail: np.ndarray, bright_field: bool) -> np.ndarray:
    """Mark the tissue in a uint8 RGB thumbnail.

    It has both colour and grain. An array's printed frame has no colour, and a wash of stain has no grain.
    """
    if not bright_field:
        return ndimage.gaussian_filter(thumbnail.max(axis=2), 2) > _LIT
    colours = thumbnail.reshape(-1, 3)
    colours = colours[colours.min(axis=1) < 255]  # What was not scanned has been made white.
    if not len(colours):
        return np.zeros(thumbnail.shape[:2], bool)
    glass = np.median(colours[colours[:, 1] >= np.quantile(colours[:, 1], 0.95)], axis=0)
    densities = density(thumbnail, tuple(glass) if np.ptp(glass) < _TINT * glass.max() else (255, 255, 255))
    stain = np.ptp(densities, axis=0) if np.ptp(colours, axis=1).any() else densities[1] / 2
    grain = np.abs(densities[1] - ndimage.uniform_filter(densities[1], 5))
    stained = ndimage.gaussian_filter(stain * (densities[1] > 0), 1) > _STAINED
    grainy = ndimage.gaussian_filter(grain.clip(max=2 * _GRAINY), 2) > _GRAINY
    return stained & ndimage.binary_fill_holes(grainy)

"""Where the tissue lies on a slide that has no spots to show it."""

import numpy as np
from scipy import ndimage

from .defaults import DEFAULTS
from .stains import optical_density

_TISSUE = DEFAULTS.tissue


def find_tissue(thumbnail: np.ndarray, bright_field: bool) -> np.ndarray:
    """Mark the tissue in a uint8 RGB thumbnail.

    It has colour and texture. An array's fiducial frame has no colour, and a wash of stain has no texture.
    """
    if not bright_field:
        light = ndimage.gaussian_filter(thumbnail.max(axis=2), _TISSUE.texture_smoothing)
        return light > _TISSUE.min_fluorescence
    colours = thumbnail.reshape(-1, 3)
    colours = colours[colours.min(axis=1) < 255]  # What was not scanned has been made white.
    if not len(colours):
        return np.zeros(thumbnail.shape[:2], bool)
    brightest = colours[:, 1] >= np.quantile(colours[:, 1], _TISSUE.thumbnail_glass_quantile)
    glass = np.median(colours[brightest], axis=0)
    is_glass = np.ptp(glass) < _TISSUE.max_glass_saturation * glass.max()
    densities = optical_density(thumbnail, tuple(glass) if is_glass else (255, 255, 255))
    colour = np.ptp(densities, axis=0) if np.ptp(colours, axis=1).any() else densities[1] / 2
    colour = ndimage.gaussian_filter(colour * (densities[1] > 0), _TISSUE.colour_smoothing)
    texture = np.abs(densities[1] - ndimage.uniform_filter(densities[1], _TISSUE.texture_window))
    texture = ndimage.gaussian_filter(texture.clip(max=2 * _TISSUE.min_texture), _TISSUE.texture_smoothing)
    return (colour > _TISSUE.min_colour) & ndimage.binary_fill_holes(texture > _TISSUE.min_texture)


def remove_small_objects(mask: np.ndarray, min_area: int, *, diagonal: bool = False) -> np.ndarray:
    """Keep the connected components that have at least `min_area` elements."""
    components, _ = ndimage.label(mask, np.ones((3, 3)) if diagonal else None)
    return mask & (np.bincount(components.ravel()) >= min_area)[components]

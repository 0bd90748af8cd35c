"""Optical density, and colour deconvolution of the haematoxylin in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .defaults import DEFAULTS

_STAIN = DEFAULTS.stain
_HAEMATOXYLIN = np.array(_STAIN.haematoxylin_weights, np.float32)
_WHITE = (255.0, 255.0, 255.0)

Colour = tuple[float, ...]


class Staining(NamedTuple):
    """What differs between slides."""

    #: The RGB colour of bare glass.
    white: Colour
    #: The haematoxylin density of well-stained nuclei.
    intensity: float
    #: What has a lower `purple` than this is black or brown pigment. A grey image has no such limit.
    min_purple: float = -np.inf


def optical_density(tile: np.ndarray, white: Sequence[float] = _WHITE) -> np.ndarray:
    """Return the optical density of a uint8 RGB tile, 3 × height × width in float32."""
    offset = _STAIN.dark_offset
    tables = np.log((np.array(white)[:, None] + offset) / (np.arange(256) + offset)).astype(np.float32)
    return np.stack([table[tile[..., channel]] for channel, table in enumerate(tables)])


def to_rgb(densities: np.ndarray) -> np.ndarray:
    """Turn optical densities, height × width × 3, back into a uint8 tile."""
    offset = _STAIN.dark_offset
    return ((255 + offset) * np.exp(-densities) - offset).clip(1, 255).astype(np.uint8)


def unmix(densities: np.ndarray) -> np.ndarray:
    """Return the haematoxylin in optical densities whose first axis is red, green and blue."""
    return np.einsum("c,c...->...", _HAEMATOXYLIN, densities)


def purple(densities: np.ndarray) -> np.ndarray:
    """How much less blue is absorbed than red and green, as a share of what is: 0.5 in nuclei, 0 in black."""
    red, green, blue = densities
    return ((red + green) / 2 - blue) / (np.maximum(red + green + blue, 0) / 3 + 0.01)


def glass_colour(colours: np.ndarray) -> Colour:
    """The mean of the brightest of some RGB colours, unless they are pale tissue."""
    brightness = colours.min(axis=1)
    glass = colours[brightness >= np.quantile(brightness, _STAIN.glass_quantile)].mean(axis=0)
    is_glass = glass.min() >= _STAIN.min_glass and np.ptp(glass) < _STAIN.max_glass_saturation * glass.max()
    return tuple(glass.tolist()) if is_glass else _WHITE


def measure_staining(samples: Sequence[np.ndarray], microns_per_pixel: float) -> Staining:
    """Take the brightest pixels for glass, and the bluest hundredth of the tissue for nuclei."""
    from scipy.ndimage import gaussian_filter, grey_opening

    colours = np.concatenate([sample[::2, ::2].reshape(-1, 3) for sample in samples])
    white = glass_colour(colours)
    min_purple = _STAIN.min_purple if _is_in_colour(optical_density(colours, white)) else -np.inf
    maps = [optical_density(sample, white) for sample in samples]
    smooth = [gaussian_filter(unmix(one), _STAIN.smoothing / microns_per_pixel) for one in maps]
    side = 2 * round(_STAIN.fold_width / 2 / microns_per_pixel) + 1
    values = np.concatenate([image.ravel() for image in smooth])
    wide = np.concatenate([grey_opening(image, side).ravel() for image in smooth])
    # Wide areas nearly as dark as nuclei would set the intensity once they covered a hundredth.
    kept = wide < _STAIN.fold_share * np.quantile(values - wide, _STAIN.intensity_quantile)
    unpigmented = [(purple(one) > min_purple) | (one.mean(axis=0) < _STAIN.min_pigment) for one in maps]
    kept &= np.concatenate(unpigmented, None)
    intensity = np.quantile(values[kept] if kept.any() else values, _STAIN.intensity_quantile)
    return Staining(white, max(float(intensity), 0.0), min_purple)


def _is_in_colour(densities: np.ndarray) -> bool:
    stained = purple(densities[:, densities.mean(axis=0) > _STAIN.min_stained])
    least = _STAIN.colour_factor * _STAIN.min_purple
    return bool(len(stained) and np.quantile(stained, _STAIN.colour_quantile) > least)

"""Optical density, and haematoxylin's share of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Haematoxylin absorbs red, which eosin passes. Blood and pigment absorb red too, but blue far more.
_HAEMATOXYLIN = np.array([1.0, -0.1, -0.5], np.float32)
_WHITE = (255.0, 255.0, 255.0)
# A brightest colour darker than this is pale tissue, not glass.
_DARKEST_GLASS = 200
# In µm. What is dark throughout a square of this side is a fold, a stroke of ink or a mass of nuclei.
_WIDE = 20


class Staining(NamedTuple):
    """What differs between slides."""

    #: The RGB colour of bare glass.
    white: tuple[float, ...]
    #: The haematoxylin density of well-stained nuclei.
    strength: float


def density(tile: np.ndarray, white: Sequence[float] = _WHITE) -> np.ndarray:
    """Return the optical density of a uint8 RGB tile, 3 × height × width in float32."""
    # The offset keeps the darkest values, which are mostly noise, finite and close together.
    tables = np.log((np.array(white)[:, None] + 4) / (np.arange(256) + 4)).astype(np.float32)
    return np.stack([table[tile[..., channel]] for channel, table in enumerate(tables)])


def unmix(densities: np.ndarray) -> np.ndarray:
    """Return the haematoxylin in optical densities whose first axis is red, green and blue."""
    return np.einsum("c,c...->...", _HAEMATOXYLIN, densities)


def haematoxylin(tile: np.ndarray) -> np.ndarray:
    """Return the haematoxylin density of a uint8 RGB tile, height × width in float32."""
    return unmix(density(tile))


def measure_staining(samples: Sequence[np.ndarray], microns_per_pixel: float) -> Staining:
    """Take the brightest pixels for glass, and the bluest hundredth of the tissue for nuclei."""
    from scipy.ndimage import gaussian_filter, grey_opening

    colours = np.concatenate([sample[::2, ::2].reshape(-1, 3) for sample in samples])
    brightness = colours.min(axis=1)
    glass = colours[brightness >= np.quantile(brightness, 0.98)].mean(axis=0)
    is_glass = glass.min() >= _DARKEST_GLASS and np.ptp(glass) < 0.1 * glass.max()
    white = tuple(glass.tolist()) if is_glass else _WHITE
    smooth = [gaussian_filter(unmix(density(sample, white)), 1 / microns_per_pixel) for sample in samples]
    side = 2 * round(_WIDE / 2 / microns_per_pixel) + 1
    values = np.concatenate([image.ravel() for image in smooth])
    wide = np.concatenate([grey_opening(image, side).ravel() for image in smooth])
    # Wide areas nearly as dark as nuclei would set the strength once they covered a hundredth.
    kept = wide < 0.7 * np.quantile(values - wide, 0.99)
    strength = np.quantile(values[kept] if kept.any() else values, 0.99)
    return Staining(white, max(float(strength), 0.0))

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
# Of the nuclei in five collections of tiles, 99.5% were above 0.23. Carbon is near 0.
_LEAST_PURPLE = 0.2


class Staining(NamedTuple):
    """What differs between slides."""

    #: The RGB colour of bare glass.
    white: tuple[float, ...]
    #: The haematoxylin density of well-stained nuclei.
    strength: float
    #: What has a lower `purple` than this is black or brown pigment. A grey image has no such limit.
    least_purple: float = -np.inf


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


def purple(densities: np.ndarray) -> np.ndarray:
    """How much less blue is absorbed than red and green, as a share of what is: 0.5 in nuclei, 0 in black."""
    red, green, blue = densities
    return ((red + green) / 2 - blue) / (np.maximum(red + green + blue, 0) / 3 + 0.01)


def glass_colour(colours: np.ndarray) -> tuple[float, ...]:
    """The mean of the brightest of some RGB colours, unless they are pale tissue."""
    brightness = colours.min(axis=1)
    glass = colours[brightness >= np.quantile(brightness, 0.98)].mean(axis=0)
    is_glass = glass.min() >= _DARKEST_GLASS and np.ptp(glass) < 0.1 * glass.max()
    return tuple(glass.tolist()) if is_glass else _WHITE


def measure_staining(samples: Sequence[np.ndarray], microns_per_pixel: float) -> Staining:
    """Take the brightest pixels for glass, and the bluest hundredth of the tissue for nuclei."""
    from scipy.ndimage import gaussian_filter, grey_opening

    colours = np.concatenate([sample[::2, ::2].reshape(-1, 3) for sample in samples])
    white = glass_colour(colours)
    densities = density(colours, white)
    stained = purple(densities[:, densities.mean(axis=0) > 0.3])
    in_colour = len(stained) > 0 and np.quantile(stained, 0.95) > 1.5 * _LEAST_PURPLE
    least_purple = _LEAST_PURPLE if in_colour else -np.inf
    maps = [density(sample, white) for sample in samples]
    smooth = [gaussian_filter(unmix(one), 1 / microns_per_pixel) for one in maps]
    side = 2 * round(_WIDE / 2 / microns_per_pixel) + 1
    values = np.concatenate([image.ravel() for image in smooth])
    wide = np.concatenate([grey_opening(image, side).ravel() for image in smooth])
    # Wide areas nearly as dark as nuclei would set the strength once they covered a hundredth.
    kept = wide < 0.7 * np.quantile(values - wide, 0.99)
    kept &= np.concatenate([(purple(one) > least_purple) | (one.mean(axis=0) < 0.5) for one in maps], None)
    strength = np.quantile(values[kept] if kept.any() else values, 0.99)
    return Staining(white, max(float(strength), 0.0), least_purple)


def seems_reversed(samples: Sequence[np.ndarray], microns_per_pixel: float) -> bool:
    """Whether all small dark things are reddish brown, as H&E's nuclei are with red and blue exchanged."""
    from scipy.ndimage import gaussian_filter

    def small_things(sample: np.ndarray) -> np.ndarray:
        step = max(1, round(1.5 / microns_per_pixel))
        densities = density(sample[::step, ::step])
        narrow, wide = (gaussian_filter(densities, sigma, axes=(1, 2)) for sigma in (1, 4))
        return (narrow - wide).reshape(3, -1)

    excess = np.hstack([small_things(sample) for sample in samples])
    darkness = excess.mean(axis=0)
    red, green, blue = excess[:, darkness > max(np.quantile(darkness, 0.97), 0.05)]
    if len(red) < 50:
        return False
    # Blood is as red, but absorbs hardly any red light. Even then, some nuclei are blue.
    exchanged = (blue > 1.1 * red) & (red > 0.22 * green)
    return bool(exchanged.mean() > 0.6 and np.mean(red > 1.2 * blue) < 0.05)

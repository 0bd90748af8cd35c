"""Undoes each way in which a slide pales, given the share that remains at each pixel of uint8 RGB."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .defaults import DEFAULTS
from .stains import Colour, optical_density

_NORMALISATION = DEFAULTS.normalisation
# The optical densities of pure haematoxylin and eosin (Ruifrok and Johnston 2001).
_STAIN_VECTORS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]], np.float32)
# A lookup table has a row for each of so many steps from no stain to the usual.
_STEPS = 200


class Correction(NamedTuple):
    #: From colours, the share that remains at each, and the glass's colour, to the usual colours.
    restore: Callable[[np.ndarray, np.ndarray, Colour], np.ndarray]
    #: That share in each block of the slide.
    remaining: np.ndarray

    def applied(self, blocks: np.ndarray, glass: Colour) -> np.ndarray:
        """Restore one colour for each block."""
        return self.restore(blocks, self.remaining, glass)


def restore_both_dyes(colours: np.ndarray, remaining: np.ndarray, glass: Colour) -> np.ndarray:
    """Weak staining lowers all optical density by a factor."""
    # A pixel is not darkened until it loses its hue, or a nucleus would pass for carbon.
    darkest = np.minimum(np.minimum(colours[..., 0], colours[..., 1]), colours[..., 2])
    least = (np.log(255 / np.arange(256).clip(1)) / _NORMALISATION.max_density).clip(max=1).astype(np.float32)
    remaining = np.maximum(remaining, least[darkest])
    return _look_up(colours, remaining, glass, lambda light, share: light ** (1 / share))


def restore_haematoxylin(colours: np.ndarray, remaining: np.ndarray, glass: Colour) -> np.ndarray:
    """Add what was lost of the pure dye."""
    present = pure_haematoxylin(optical_density(colours, glass))
    lost = present.clip(0) * (1 / remaining - 1)
    return (colours * np.exp(-lost[..., None] * _STAIN_VECTORS[0]) + 0.5).astype(np.uint8)


def pure_haematoxylin(densities: np.ndarray) -> np.ndarray:
    """The dye's concentration, by colour deconvolution."""
    return np.einsum("c,c...->...", np.linalg.pinv(_STAIN_VECTORS)[:, 0], densities)


def remove_haze(colours: np.ndarray, remaining: np.ndarray, glass: Colour) -> np.ndarray:
    """Haze, as under a clouded coverslip, mixes white into the light."""
    return _look_up(colours, remaining, glass, lambda light, share: 1 - (1 - light) / share)


def _look_up(
    colours: np.ndarray,
    remaining: np.ndarray,
    glass: Colour,
    curve: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Pass the light through a curve. A table of every step and value is quicker than each pixel."""
    shares = np.arange(round(_STEPS * _NORMALISATION.limits[1]) + 1).clip(1)[:, None] / _STEPS
    rows = 256 * (_STEPS * remaining + 0.5).astype(np.int32)
    tables = ((white * curve(np.arange(256) / white, shares) + 0.5).clip(0, 255) for white in glass)
    channels = [table.astype(np.uint8).ravel()[rows + colours[..., i]] for i, table in enumerate(tables)]
    return np.dstack(channels)

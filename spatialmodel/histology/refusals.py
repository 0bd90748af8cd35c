"""Refuses images in which other things would be taken for nuclei."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter

from ..core.errors import InputError
from .defaults import DEFAULTS
from .stains import optical_density

_REFUSAL = DEFAULTS.refusal


def require_he(samples: Sequence[np.ndarray], microns_per_pixel: float) -> None:
    """Refuse fluorescence and reversed channels."""
    colours = np.concatenate([sample[::4, ::4].reshape(-1, 3) for sample in samples])
    scanned = colours[colours.min(axis=1) < 255]
    if len(scanned) and np.mean(scanned.sum(axis=1) < _REFUSAL.dark) > _REFUSAL.max_dark_share:
        raise InputError(
            "The image is mostly dark, as fluorescence is, and this classifier reads H&E. "
            "Find the nuclei with another program, and pass them to sm.pp.composition."
        )
    if seems_reversed(samples, microns_per_pixel):
        raise InputError(
            "The nuclei in this image are reddish brown, not blue. Its channels seem to be in OpenCV's order "
            "(BGR): reverse them to RGB, as with image[..., ::-1]. If the stain is not H&E, find the nuclei "
            "with another program."
        )


def seems_reversed(samples: Sequence[np.ndarray], microns_per_pixel: float) -> bool:
    """Whether all small dark things are reddish brown, as H&E's nuclei are with red and blue exchanged."""
    step = max(1, round(_REFUSAL.pixel_size / microns_per_pixel))
    excess = np.hstack([_difference_of_gaussians(sample[::step, ::step]) for sample in samples])
    darkness = excess.mean(axis=0)
    red, green, blue = excess[
        :, darkness > max(np.quantile(darkness, _REFUSAL.blob_quantile), _REFUSAL.min_contrast)
    ]
    if len(red) < _REFUSAL.min_pixels:
        return False
    exchanged = (blue > _REFUSAL.blue_to_red * red) & (red > _REFUSAL.red_to_green * green)
    nuclei = red > _REFUSAL.red_to_blue * blue
    return bool(exchanged.mean() > _REFUSAL.min_reversed_share and nuclei.mean() < _REFUSAL.min_nuclei_share)


def _difference_of_gaussians(tile: np.ndarray) -> np.ndarray:
    densities = optical_density(tile)
    narrow, wide = (gaussian_filter(densities, sigma, axes=(1, 2)) for sigma in _REFUSAL.sigmas)
    return (narrow - wide).reshape(3, -1)

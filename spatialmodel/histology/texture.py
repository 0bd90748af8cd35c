"""The built-in encoder, which needs no download."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import ndimage

from .defaults import DEFAULTS
from .encoder import SQUARE, Encoder
from .stains import optical_density, unmix

_APPEARANCE = DEFAULTS.appearance
_PER_OCTAVE = 4


@dataclass(frozen=True)
class Texture(Encoder):
    """Describes stain and texture, at any resolution.

    Stain is the optical density in each colour, its hue, and the share of pixels past each of five
    densities. Texture is measured in haematoxylin and in eosin, at seven widths from 1 µm upwards:
    dark blobs, pale gaps, the strength of edges, and how parallel they run.
    """

    name: ClassVar[str] = "texture"
    even_staining: ClassVar[bool] = True

    def resolution(self, microns_per_pixel: float) -> float:
        # Powers of two give similar scans the same octaves.
        return float(np.clip(2 ** np.round(np.log2(microns_per_pixel)), 1, SQUARE))

    def encode(self, tile: np.ndarray, side: int) -> np.ndarray:
        grid = (tile.shape[0] // side, tile.shape[1] // side)
        densities = optical_density(tile)
        haematoxylin = unmix(densities)
        eosin = densities[1] - densities[0]
        features = _stain(densities, haematoxylin, grid)
        for stain in (haematoxylin, eosin):
            features += _texture(stain, side, grid)
        return np.stack(features, axis=-1)


def _stain(densities: np.ndarray, haematoxylin: np.ndarray, grid: tuple[int, int]) -> list[np.ndarray]:
    red, green, blue = (_per_square(channel, grid) for channel in densities)
    total = red + green + blue + _APPEARANCE.hue_offset
    features = [red, green, blue, np.log(total), red / total, blue / total]
    for image in (densities[1], 2 * haematoxylin):
        features += [
            _per_square((image / level - 0.5).clip(0, 1), grid) for level in _APPEARANCE.density_levels
        ]
    return features


def _texture(image: np.ndarray, side: int, grid: tuple[int, int]) -> list[np.ndarray]:
    # Octaves finer than the pixels keep their place, so that a feature means the same for every image.
    seen = side.bit_length()
    features = [np.zeros(grid, np.float32)] * (_PER_OCTAVE * (_APPEARANCE.n_octaves - seen))
    noise = _APPEARANCE.noise**2
    for _ in range(seen + _APPEARANCE.n_wider_octaves):
        smooth = ndimage.gaussian_filter(image, 1, truncate=2.5)
        detail = image - smooth
        dy, dx = np.gradient(smooth)
        xx, yy, xy = (_around(product, grid) for product in (dx * dx, dy * dy, dx * dy))
        energy = xx + yy + noise
        dark = np.log(_per_square(detail.clip(0) ** 2, grid) + noise)
        pale = np.log(_per_square(detail.clip(None, 0) ** 2, grid) + noise)
        edges = np.log(_per_square(dx * dx + dy * dy, grid) + noise)
        features += [dark + pale, dark - pale, edges, np.hypot(xx - yy, 2 * xy) / energy]
        if image.shape[0] >= 2 * grid[0] and not any(length % 2 for length in image.shape):
            image = _per_square(smooth, (image.shape[0] // 2, image.shape[1] // 2))
        else:
            image = ndimage.gaussian_filter(smooth, 1, truncate=2.5)
    return features


def _per_square(image: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    rows, columns = grid
    strips = image.reshape(rows, -1, image.shape[1]).mean(axis=1)
    return strips.reshape(rows, columns, -1).mean(axis=2)


def _around(image: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    return ndimage.gaussian_filter(_per_square(image, grid), _APPEARANCE.orientation_sigma, truncate=2.5)

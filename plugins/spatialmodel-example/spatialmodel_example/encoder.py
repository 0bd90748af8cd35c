"""An encoder of appearance."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import spatialmodel as sm


@dataclass(frozen=True)
class StainAmounts(sm.Encoder):
    """Describes an immunostain by the haematoxylin, eosin and DAB in each square: their means and peaks."""

    name: ClassVar[str] = "stain_amounts"

    def resolution(self, microns_per_pixel: float) -> float:
        return max(microns_per_pixel, 2.0)

    def encode(self, tile: np.ndarray, side: int) -> np.ndarray:
        from skimage.color import rgb2hed

        squares = rgb2hed(tile).reshape(tile.shape[0] // side, side, -1, side, 3)
        return np.concatenate([squares.mean(axis=(1, 3)), squares.max(axis=(1, 3))], axis=-1)

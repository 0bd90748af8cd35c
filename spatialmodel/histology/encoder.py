"""The interface of everything that describes how tissue looks."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from ..core.component import Component
from ..core.registry import resolve

#: The side of the squares that an encoder describes, in µm: about one cell.
SQUARE = 16.0


class Encoder(Component):
    """Describes each 16 µm square of a tile by numbers. Tiling and standardising are the caller's work."""

    kind: ClassVar[str] = "encoder"
    #: Whether an H&E scan that shows nuclei first gets stain normalisation, which restores its faded parts.
    even_staining: ClassVar[bool] = False

    def resolution(self, microns_per_pixel: float) -> float:
        """Return the µm per pixel to which an image's tiles should be resampled, given its own.

        It is then rounded, so that a square is a whole number of pixels.
        """
        return microns_per_pixel

    @abstractmethod
    def encode(self, tile: np.ndarray, side: int) -> np.ndarray:
        """Return rows × columns × features, for the squares of `side` pixels that make up `tile`.

        `tile` is height × width × 3, uint8 RGB. The method may be called from several threads at once,
        or in another process.
        """


def resolve_encoder(encoder: Any) -> Encoder:
    """An instance, a registered name or settings. A name like "owner/model" is the deep plugin's to load."""
    if isinstance(encoder, str) and "/" in encoder:
        encoder = {"name": "timm", "model": encoder}
    return resolve(encoder, Encoder)

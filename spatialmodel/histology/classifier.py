"""The interface of everything that finds and types nuclei."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from ..core.component import Component


class Nuclei(NamedTuple):
    """Nuclei in pixels from the top left corner, so that the first pixel's centre is (0.5, 0.5)."""

    x: np.ndarray
    y: np.ndarray
    #: The name of each one's class.
    classes: np.ndarray
    #: Nuclei × measurements, for a classifier whose `finish` needs them.
    features: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Nuclei:
        """Some of the nuclei, by position or mask."""
        features = None if self.features is None else self.features[rows]
        return Nuclei(self.x[rows], self.y[rows], self.classes[rows], features)


class NucleiClassifier(Component):
    """Finds and types the nuclei in one tile. Tiling, scale and coordinates are the caller's work."""

    kind: ClassVar[str] = "nuclei classifier"
    #: Whether tiles get stain normalisation, which brings faded parts of an H&E slide to its usual staining.
    even_staining: ClassVar[bool] = False

    def resolution(self, microns_per_pixel: float) -> float:
        """Return the µm per pixel to which an image's tiles should be resampled, given its own."""
        return microns_per_pixel

    @abstractmethod
    def classify(self, tile: np.ndarray, microns_per_pixel: float) -> Nuclei | tuple[np.ndarray, ...]:
        """Return x, y and class of each nucleus in `tile`, a height × width × 3 array of uint8 RGB.

        It may be called from several threads at once, or in another process.
        """

    def calibrate(self, samples: Sequence[np.ndarray], microns_per_pixel: float) -> NucleiClassifier:
        """Return the classifier to use on a slide, given tiles from all over its tissue."""
        return self

    def finish(self, nuclei: Nuclei, rng: np.random.Generator) -> Nuclei:
        """Revise the result once the nuclei of all tiles, on all slides, are known."""
        return nuclei

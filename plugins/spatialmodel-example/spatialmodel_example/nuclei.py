"""A nuclei classifier."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import spatialmodel as sm


@dataclass(frozen=True)
class DabNuclei(sm.NucleiClassifier):
    """Counts nuclei as positive or negative in a nuclear immunostain such as Ki-67: DAB on haematoxylin.

    Parameters
    ----------
    radius
        A typical nucleus's radius, in µm.
    contrast
        How much more stain than its surroundings a nucleus must hold, in scikit-image's units.
    """

    name: ClassVar[str] = "dab"
    radius: float = 3.5
    contrast: float = 0.01

    def classify(self, tile: np.ndarray, microns_per_pixel: float) -> tuple[np.ndarray, ...]:
        # Every installed plugin is imported when a name is first looked up, so slow imports wait until here.
        from skimage.color import rgb2hed
        from skimage.feature import peak_local_max
        from skimage.filters import difference_of_gaussians, gaussian

        haematoxylin, _, dab = np.moveaxis(rgb2hed(tile), -1, 0)
        radius = self.radius / microns_per_pixel
        blobs = difference_of_gaussians(haematoxylin + dab, radius / 2, radius)
        row, column = peak_local_max(blobs, max(1, round(radius)), self.contrast, exclude_border=False).T
        positive = gaussian(dab - haematoxylin, radius / 2)[row, column] > 0
        return column + 0.5, row + 0.5, np.where(positive, "positive", "negative")

"""The registered classifier. It imports torch only when it is built, so that listing plugins stays quick."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

import spatialmodel as sm
from spatialmodel.histology.refusals import require_he

if TYPE_CHECKING:
    from .predictor import Predictor


@dataclass(frozen=True)
class DeepNuclei(sm.NucleiClassifier):
    """Finds and types nuclei with weights from `spatialmodel-deepnuclei train`.

    Parameters
    ----------
    weights
        A folder, or a Hugging Face repository such as "owner/name".
    views
        How many of a tile's eight turns and mirror images are averaged. Each costs one pass.
    """

    name: ClassVar[str] = "deep"
    weights: str | os.PathLike[str] | None = None
    views: int = 4
    _predictor: "Predictor" = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.weights is None:
            raise sm.InputError(
                "The deep classifier needs weights: a folder from `spatialmodel-deepnuclei train`, "
                "or a Hugging Face repository."
            )
        if not isinstance(self.views, int) or not 1 <= self.views <= 8:
            raise sm.InputError(f"views must be a whole number from 1 to 8, not {self.views!r}.")
        from .weights import load

        object.__setattr__(self, "_predictor", load(self.weights))

    def resolution(self, microns_per_pixel: float) -> float:
        return self._predictor.settings.resolution

    def calibrate(self, samples: Sequence[np.ndarray], microns_per_pixel: float) -> "DeepNuclei":
        require_he(samples, microns_per_pixel)
        return self

    def classify(self, tile: np.ndarray, microns_per_pixel: float) -> sm.histology.Nuclei:
        maps = self._predictor.predict(tile, microns_per_pixel, self.views)
        points, _ = maps.peaks(self._predictor.settings.threshold)
        return sm.histology.Nuclei(points[:, 0], points[:, 1], maps.classes_at(points))

    def classes_at(self, image: np.ndarray, nuclei: pd.DataFrame, microns_per_pixel: float) -> np.ndarray:
        """Type the nuclei at known `x` and `y` in a uint8 RGB image."""
        maps = self._predictor.predict(image, microns_per_pixel, self.views)
        return maps.classes_at(nuclei[["x", "y"]].to_numpy(np.float64))

"""The built-in classifier, which needs no download."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..core.errors import InputError, require_integer
from ..core.runtime import Runtime, Seed
from ..io.nuclei import UNCLASSIFIED, as_classes
from .annotated import AnnotatedTile, require_inside
from .classifier import Nuclei, NucleiClassifier
from .defaults import DEFAULTS
from .detection import Tile, detect
from .features import all_features, own_features
from .morphotypes import morphotypes
from .perceptron import Perceptron
from .refusals import require_he
from .slide import Slide, Window
from .stains import Staining, measure_staining, optical_density, to_rgb
from .tiling import require_resolution

_TRAINING = DEFAULTS.training


@dataclass(frozen=True)
class Morphology(NucleiClassifier):
    """Finds nuclei by their haematoxylin, and types them by shape, stain and surroundings.

    Untrained, it sorts them into types named for their morphology, such as "small round dark".

    Parameters
    ----------
    model
        The file of a classifier from `train` and `save`, whose classes are then given.
    n_types
        The number of types when untrained. Beyond eight, no more are told apart.
    sensitivity
        Above 1, paler nuclei are found, and more that are not nuclei.
    """

    name: ClassVar[str] = "morphology"
    even_staining: ClassVar[bool] = True
    model: str | os.PathLike[str] | None = None
    n_types: int = 5
    sensitivity: float = 1.0
    _network: Perceptron | None = field(default=None, repr=False, kw_only=True)
    _staining: Staining | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        require_integer("n_types", self.n_types, 1, 50)
        if not isinstance(self.sensitivity, int | float) or not 0.1 <= self.sensitivity <= 10:
            raise InputError(f"sensitivity must be a number from 0.1 to 10, not {self.sensitivity!r}.")
        if self.model is not None and self._network is None:
            object.__setattr__(self, "_network", Perceptron.load(self.model))

    def resolution(self, microns_per_pixel: float) -> float:
        return max(microns_per_pixel, DEFAULTS.detection.pixel_size)

    def calibrate(self, samples: Sequence[np.ndarray], microns_per_pixel: float) -> Morphology:
        require_he(samples, microns_per_pixel)
        return replace(self, _staining=measure_staining(samples, microns_per_pixel))

    def classify(self, tile: np.ndarray, microns_per_pixel: float) -> Nuclei:
        maps = self._maps(tile, microns_per_pixel)
        points = detect(maps, self.sensitivity)
        x, y = points.T
        if self._network is None or not len(points):
            return Nuclei(x, y, morphotypes(own_features(maps, points), self.n_types))
        return Nuclei(x, y, self._network.predict(all_features(maps, points)))

    def train(
        self,
        tiles: Iterable[AnnotatedTile | tuple[np.ndarray, pd.DataFrame]],
        microns_per_pixel: float,
        *,
        n_jobs: int | None = None,
        rng: Seed = 0,
    ) -> Morphology:
        """Return a classifier that has learnt the classes of annotated nuclei.

        Parameters
        ----------
        tiles
            From `read_tiles`, or pairs of a uint8 RGB image and its `x`, `y` and `nucleus_class`.
            Nuclei may be left unmarked.
        """
        runtime = Runtime.create(rng, n_jobs)
        typed = [(tile[0], _typed(tile[1])) for tile in tiles]
        typed = [(image, nuclei) for image, nuclei in typed if len(nuclei)]
        if len({name for _, nuclei in typed for name in nuclei["nucleus_class"]}) < 2:
            raise InputError("Training needs annotated nuclei of at least two classes.")
        # Stain augmentation: each tile is seen again as another laboratory would have stained it.
        shown = [
            (_augmented(image, runtime.rng) if i else image, nuclei)
            for image, nuclei in typed
            for i in range(1 + _TRAINING.n_augmented)
        ]
        with runtime.running():
            parts = runtime.map(
                lambda tile: self._features_at(tile[0], tile[1], microns_per_pixel),
                shown,
                label="Measuring nuclei",
            )
            labels = np.concatenate([nuclei["nucleus_class"].to_numpy(str) for _, nuclei in shown])
            network = Perceptron.fit(np.concatenate(parts), labels, runtime.rng)
        return replace(self, model=None, _network=network)

    def classes_at(self, image: np.ndarray, nuclei: pd.DataFrame, microns_per_pixel: float) -> np.ndarray:
        """Type the nuclei at known `x` and `y` in a uint8 RGB image. Needs training."""
        if not len(nuclei):
            return np.empty(0, object)
        return self._trained().predict(self._features_at(image, nuclei, microns_per_pixel))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what was learnt as a NumPy archive, which `Morphology(path)` reads."""
        self._trained().save(path)

    def _trained(self) -> Perceptron:
        if self._network is None:
            raise InputError("This classifier is untrained. Use the one that train returns.")
        return self._network

    def _maps(self, tile: np.ndarray, microns_per_pixel: float) -> Tile:
        return Tile(tile, microns_per_pixel, self._staining or measure_staining([tile], microns_per_pixel))

    def _features_at(self, image: np.ndarray, nuclei: pd.DataFrame, microns_per_pixel: float) -> np.ndarray:
        """Measure the given nuclei among the detected ones, which stand in for unmarked neighbours."""
        require_resolution(microns_per_pixel)
        require_inside(nuclei, image, "An annotation")
        scale = self.resolution(microns_per_pixel)
        own_size = np.array(image.shape[1::-1])
        width, height = np.round(own_size * microns_per_pixel / scale).astype(int).tolist()
        slide = Slide(np.atleast_3d(image).transpose(2, 0, 1), (width, height))
        maps = self._maps(slide.read(Window(0, 0, width, height)), scale)
        given = nuclei[["x", "y"]].to_numpy(np.float64) * slide.size / own_size
        others = detect(maps, self.sensitivity)
        others = others[KDTree(given).query(others)[0] * scale > _TRAINING.match_distance]
        return all_features(maps, np.ascontiguousarray(np.vstack([given, others])))[: len(given)]


def _typed(nuclei: pd.DataFrame) -> pd.DataFrame:
    if not {"x", "y", "nucleus_class"} <= set(nuclei.columns):
        raise InputError("Annotated nuclei need the columns x, y and nucleus_class.")
    classes = as_classes(nuclei["nucleus_class"])
    return nuclei.assign(nucleus_class=classes)[classes != UNCLASSIFIED]


def _augmented(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    intensity = rng.lognormal(0, _TRAINING.intensity_jitter)
    mixing = intensity * (np.eye(3) + rng.normal(0, _TRAINING.hue_jitter, (3, 3)))
    return to_rgb(np.einsum("ij,jyx->yxi", mixing, optical_density(image)))

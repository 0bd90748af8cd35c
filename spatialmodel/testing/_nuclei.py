"""The check of nuclei classifiers."""

import numpy as np
from scipy.spatial import KDTree

from .. import datasets
from ..histology import Nuclei, NucleiClassifier
from ._rules import pure_call, require, require_array, require_instance

_SHIFT = 32


def check_nuclei_classifier(
    classifier: NucleiClassifier, tile: np.ndarray | None = None, microns_per_pixel: float = 0.5
) -> None:
    """Check that a classifier finds nuclei in a tile, in the tile's frame, and none on blank glass.

    Parameters
    ----------
    tile
        Height × width × 3 bytes, at least 128 pixels a side, with nuclei that the classifier should find.
        The default is simulated H&E.
    microns_per_pixel
        The tile's scale.

    Examples
    --------
    >>> sm.testing.check_nuclei_classifier(sm.histology.Morphology())
    """
    require_instance(classifier, NucleiClassifier)
    if tile is None:
        nuclei = datasets.nuclei(datasets.tissue(9, 10, n_domains=3, layout="square", pitch=50), 6)
        tile = datasets.he_image(nuclei.assign(x=nuclei["x"] - 20, y=nuclei["y"] - 20), microns_per_pixel)
    classifier = classifier.calibrate([tile], microns_per_pixel)
    require_instance(classifier, NucleiClassifier)
    found = _classified(classifier, tile, microns_per_pixel)
    require(len(found.x), "A classifier must find nuclei in a tile that has them.")
    blank = _classified(classifier, np.full_like(tile, 245), microns_per_pixel)
    require(len(blank.x) == 0, "A classifier must find no nucleus in a blank tile.")

    cropped = _classified(classifier, tile[:, _SHIFT:], microns_per_pixel)
    moved = KDTree(np.column_stack([found.x, found.y])).query(
        np.column_stack([cropped.x + _SHIFT, cropped.y])
    )[0]
    require(
        len(moved) and np.median(moved) < 2,
        "Nuclei must move with the tile: x counts pixels along a row, and y counts rows.",
    )
    finished = classifier.finish(found, np.random.default_rng(0))
    require(isinstance(finished, Nuclei), "finish must return a Nuclei.")
    _require_nuclei(finished, tile)
    require(all(isinstance(name, str) for name in finished.classes), "Each class must be a name, as text.")


def _classified(classifier: NucleiClassifier, tile: np.ndarray, microns_per_pixel: float) -> Nuclei:
    result = pure_call("classify", classifier.classify, tile, microns_per_pixel)
    require(isinstance(result, tuple) and len(result) in (3, 4), "classify must return x, y and classes.")
    nuclei = Nuclei(*result)
    _require_nuclei(nuclei, tile)
    return nuclei


def _require_nuclei(nuclei: Nuclei, tile: np.ndarray) -> None:
    for name, values, size in (("x", nuclei.x, tile.shape[1]), ("y", nuclei.y, tile.shape[0])):
        require_array(values, (len(nuclei.classes),), f"{name}, with one value for each class given,")
        require(((values >= 0) & (values <= size)).all(), f"{name} must lie inside the tile, in its pixels.")

"""Tiles in which someone marked and typed the nuclei, to train a classifier on."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial import KDTree

from ..core.errors import InputError
from ..io.images.reading import read_image
from ..io.nuclei import read_nuclei
from .defaults import DEFAULTS
from .slide import as_rgb

_IMAGES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
_ANNOTATIONS = (".csv", ".tsv", ".txt", ".geojson", ".json", ".csv.gz")
_OUTLINES = "_instances"


class AnnotatedTile(NamedTuple):
    #: Height × width × 3, uint8.
    image: np.ndarray
    #: `x` and `y` in the tile's pixels, and `nucleus_class`.
    nuclei: pd.DataFrame
    #: Height × width, true on nuclei, if they were outlined.
    inside: np.ndarray | None = None


def read_tiles(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[AnnotatedTile]:
    """Read images, or folders of them, with the annotations beside each.

    `NAME.png` (or JPEG or TIFF) goes with `NAME.csv`, `NAME.geojson` or another file that
    `sm.read_nuclei` reads, and with the label image `NAME_instances.png` if there is one.

    Examples
    --------
    >>> from PIL import Image
    >>> nuclei = sm.datasets.nuclei(sm.datasets.tissue(25, 40))
    >>> Image.fromarray(sm.datasets.he_image(nuclei)).save("tile.png")
    >>> nuclei.to_csv("tile.csv", index=False)
    >>> len(sm.histology.read_tiles("tile.png"))
    1
    """
    given = [Path(path).expanduser() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    images = []
    for path in given:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        images += [f for f in files if f.suffix.lower() in _IMAGES and not f.stem.endswith(_OUTLINES)]
    if not images:
        raise InputError("No PNG, JPEG or TIFF tile was given.")
    return [_read_tile(image) for image in images]


def _read_tile(path: Path) -> AnnotatedTile:
    beside = [path.with_name(path.stem + suffix) for suffix in _ANNOTATIONS]
    annotations = next((file for file in beside if file.exists()), None)
    if annotations is None:
        raise InputError(f"{path} has no annotations beside it, such as {beside[0].name}.")
    image = as_rgb(np.asarray(read_image(path)))
    nuclei = read_nuclei(annotations)
    require_inside(nuclei, image, str(annotations))
    outlines = path.with_name(f"{path.stem}{_OUTLINES}.png")
    inside = np.asarray(read_image(outlines))[:3].max(axis=0) > 0 if outlines.exists() else None
    if inside is not None and inside.shape != image.shape[:2]:
        raise InputError(f"{outlines} is not the size of {path.name}.")
    return AnnotatedTile(image, nuclei, inside)


def require_inside(nuclei: pd.DataFrame, image: np.ndarray, what: str) -> None:
    """Refuse annotations in other coordinates, such as the whole slide's."""
    height, width = image.shape[:2]
    margin = DEFAULTS.training.max_outside
    inside = nuclei["x"].between(-margin, width + margin) & nuclei["y"].between(-margin, height + margin)
    if not inside.all():
        raise InputError(
            f"{what} has nuclei outside its {width} × {height} tile. Give x and y in its pixels."
        )


def count_matches(found: np.ndarray, truth: np.ndarray, tolerance: float) -> int:
    """The most pairs within `tolerance` that use each point once. F1 is twice this over all points.

    Examples
    --------
    >>> import numpy as np
    >>> sm.histology.count_matches(np.array([[0, 0], [1, 0]]), np.array([[0, 1], [9, 9]]), tolerance=2)
    1
    """
    near = KDTree(found).sparse_distance_matrix(KDTree(truth), tolerance, output_type="ndarray")
    pairs = sp.csr_array((np.ones(len(near)), (near["i"], near["j"])), shape=(len(found), len(truth)))
    return int(np.count_nonzero(maximum_bipartite_matching(pairs) >= 0))

"""Finds the nuclei in a SpatialData's image."""

import json
from typing import Any

import pandas as pd

from ..core.component import describe
from ..core.errors import InputError, listing
from ..core.registry import resolve
from ..core.runtime import Runtime, Seed
from ..data import elements
from ..data.tissue import Tissue
from ..histology.classifier import NucleiClassifier
from ..histology.errors import Misaligned, UnknownScale
from ..histology.scans import Scan, scan_of, section_scans
from ..histology.tiling import find_in_scans, require_resolution
from ..results.slots import require_key


def nuclei(
    sdata: Any,
    classifier: NucleiClassifier | str = "morphology",
    microns_per_pixel: float | None = None,
    *,
    image: str | None = None,
    tile_size: int = 1_024,
    table_key: str | None = None,
    section_key: str | None = None,
    key_added: str = "nuclei",
    n_jobs: int | None = None,
    client: Any = None,
    rng: Seed = 0,
) -> None:
    """Find and type the nuclei in an H&E image of any size.

    The built-in classifier finds blobs of haematoxylin, judged against the staining nearby, and groups them
    by size, shape and darkness.

    Parameters
    ----------
    sdata
        A SpatialData with an image. It needs a table only to find the scale.
    classifier
        A `NucleiClassifier` or its name.
    microns_per_pixel
        The size of the image's finest pixels. By default it follows from the platform's spot spacing.
    image
        The image to use. By default, each section's finest.
    tile_size
        The side of the tiles that the classifier gets, without their overlap. It bounds the memory.
    key_added
        The name of the points. An earlier points element of that name is replaced.
    table_key, section_key, n_jobs, client, rng
        As in `sm.fit`.

    Returns
    -------
    Nothing. Writes `points["nuclei"]`, with `x` and `y` in the image's pixels, `nucleus_class`, and the
    image's transformations. Sections with an image each get `points["nuclei_{section}"]`.
    A table's `uns["nuclei_found"]` records the classifier and the scale.

    Raises
    ------
    sm.histology.ImageTooCoarse
        If a pixel is over 1.5 µm.

    Examples
    --------
    >>> sdata = sm.datasets.slide(sm.datasets.tissue(25, 20))
    >>> sm.pp.nuclei(sdata)
    >>> list(sdata["nuclei"].columns)
    ['x', 'y', 'nucleus_class']
    """
    runtime = Runtime.create(rng, n_jobs, client)
    require_key(key_added)
    images = elements.photographs(sdata)
    if not images:
        raise InputError(
            "Finding nuclei needs a SpatialData with an image, as sm.read(path, image=...) gives."
        )
    if image is not None and image not in images:
        raise InputError(f"There is no image {image!r}. There are: {listing(images)}.")
    if microns_per_pixel is not None:
        require_resolution(microns_per_pixel)
    only = image or (images[0] if len(images) == 1 else None)
    tissue = None
    scans = {}
    if sdata.tables and not (only and microns_per_pixel and table_key is None and len(sdata.tables) > 1):
        tissue = Tissue.of(sdata, table_key=table_key, section_key=section_key)
        scans = _by_element(tissue, image, microns_per_pixel, key_added, runtime)
    if not scans and only and microns_per_pixel:
        scans = {key_added: scan_of(sdata, only, microns_per_pixel)}
    elif not scans and tissue is not None:
        raise Misaligned("No image shares a coordinate system with the table's locations.")
    elif not scans and only:
        raise UnknownScale("With no table of spots to show the image's scale, give microns_per_pixel.")
    elif not scans:
        raise InputError(f"Choose one of the images with image=: {listing(images)}.")
    if taken := [name for name in scans if name in sdata and name not in sdata.points]:
        raise InputError(f"{listing(taken)} already names another element. Choose another key_added.")

    chosen: NucleiClassifier = resolve(classifier, NucleiClassifier)
    found = find_in_scans(list(scans.values()), chosen, tile_size, runtime)
    for (name, scan), frame in zip(scans.items(), found, strict=True):
        if frame.empty:
            runtime.note(f"No nuclei were found in {scan.name!r}.")
        sdata.points[name] = _as_points(frame, sdata.images[scan.name])
    if tissue is not None:
        tissue.table.uns[f"{key_added}_found"] = {
            "classifier": json.dumps(describe(chosen)),
            "microns_per_pixel": max(scan.microns_per_pixel for scan in scans.values()),
        }


def _by_element(
    tissue: Tissue, image: str | None, microns_per_pixel: float | None, key: str, runtime: Runtime
) -> dict[str, Scan]:
    """Each section's image, under the name of the points to write."""
    found = section_scans(tissue, image, microns_per_pixel, runtime, guess=False)
    found = {section: scan for section, scan in found.items() if scan.name in tissue.names("images")}
    is_shared = len({scan.name for scan in found.values()}) == 1
    if is_shared and len(found) == len(tissue.sections.categories) and not tissue.is_part:
        return {key: next(iter(found.values()))}
    return {f"{key}_{section}": scan for section, scan in found.items()}


def _as_points(frame: pd.DataFrame, image: Any) -> Any:
    from spatialdata.models import PointsModel
    from spatialdata.transformations import Affine

    axes = ("x", "y")
    moves = {name: Affine(matrix, axes, axes) for name, matrix in elements.systems(image).items()}
    return PointsModel.parse(frame, transformations=moves)

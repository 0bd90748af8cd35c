"""Finds the nuclei in a SpatialData's image."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core import tissue_elements as elements
from ..core.errors import InputError, listing
from ..core.runtime import Runtime, Seed
from ..core.slots import require_key
from ..core.tissue import Tissue
from ..histology.classifier import NucleiClassifier
from ..histology.errors import Misaligned, UnknownScale
from ..histology.tiling import require_resolution, scan
from ..spatial.units import microns_per_unit


class Source(NamedTuple):
    image: str
    microns_per_pixel: float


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

    Raises
    ------
    sm.histology.ImageTooCoarse
        If a pixel is over 1.5 µm.
    """
    runtime = Runtime.create(rng, n_jobs, client)
    require_key(key_added)
    if not getattr(sdata, "images", None):
        raise InputError(
            "Finding nuclei needs a SpatialData with an image, as sm.read(path, image=...) gives."
        )
    if image is not None and image not in sdata.images:
        raise InputError(f"There is no image {image!r}. There are: {listing(sdata.images)}.")
    if microns_per_pixel is not None:
        require_resolution(microns_per_pixel)
    only = image or (next(iter(sdata.images)) if len(sdata.images) == 1 else None)
    if only and microns_per_pixel and table_key is None and len(sdata.tables) != 1:
        sources = {key_added: Source(only, microns_per_pixel)}
    elif sdata.tables:
        tissue = Tissue.of(sdata, table_key=table_key, section_key=section_key)
        sources = _sources(tissue, image, microns_per_pixel, key_added, runtime)
    elif only:
        raise UnknownScale("With no table of spots to show the image's scale, give microns_per_pixel.")
    else:
        raise InputError(f"Choose one of the images with image=: {listing(sdata.images)}.")
    if taken := [name for name in sources if name in sdata and name not in sdata.points]:
        raise InputError(f"{listing(taken)} already names another element. Choose another key_added.")

    images = [
        ([pixels for pixels, _ in elements.levels(sdata.images[name])], scale)
        for name, scale in sources.values()
    ]
    found = scan(images, classifier, tile_size, runtime)
    for (name, source), frame in zip(sources.items(), found, strict=True):
        if frame.empty:
            runtime.note(f"No nuclei were found in {source.image!r}.")
        sdata.points[name] = _as_points(frame, sdata.images[source.image])


def _sources(
    tissue: Tissue, image: str | None, given: float | None, key: str, runtime: Runtime
) -> dict[str, Source]:
    """Choose each section's image and find its scale. The keys name the points to write."""
    names, found = tissue.sections.categories, {}
    for section in names:
        wanted = [image] if image else tissue.names("images")
        pictures = [picture for picture in tissue.images(section) if picture.name in wanted]
        if pictures:
            found[section] = Source(pictures[0].name, _scale(tissue, section, pictures[0], given, runtime))
    if not found and given and (image or len(tissue.names("images")) == 1):
        return {key: Source(image or tissue.names("images")[0], given)}
    if not found:
        raise Misaligned("No image shares a coordinate system with the table's locations.")
    if len({source.image for source in found.values()}) == 1 and len(found) == len(names):
        return {key: found[names[0]]}
    return {f"{key}_{section}": source for section, source in found.items()}


def _scale(
    tissue: Tissue, section: str, picture: elements.Picture, given: float | None, runtime: Runtime
) -> float:
    locations = tissue.coordinates[(tissue.sections == section) & tissue.in_tissue, :2]
    in_pixels = elements.apply_affine(np.linalg.inv(picture.affine), locations)
    height, width = picture.pixels.shape[1:]
    share = ((in_pixels >= 0) & (in_pixels <= [width, height])).all(axis=1).mean()
    if given is None and share < 0.5:
        raise Misaligned(
            f"Only {share:.0%} of the locations lie on the image {picture.name!r}: they reach "
            f"{in_pixels[:, 0].max():.0f} × {in_pixels[:, 1].max():.0f}, and it has {width} × {height} "
            "pixels. If it was downscaled, give image_scale when reading it."
        )
    known = microns_per_unit(tissue, section)
    if known is None:
        if given is None:
            raise UnknownScale("The spots' spacing is of no known platform, so give microns_per_pixel.")
        return given
    scale = known[0] * float(np.sqrt(abs(np.linalg.det(picture.affine))))
    if given is not None and not 1 / 1.5 < given / scale < 1.5:
        runtime.note(f"microns_per_pixel is {given:.3g}, but {known[1]} would make it {scale:.3g}.")
    return given or scale


def _as_points(frame: pd.DataFrame, image: Any) -> Any:
    from spatialdata.models import PointsModel
    from spatialdata.transformations import Affine

    axes = ("x", "y")
    moves = {name: Affine(matrix, axes, axes) for name, matrix in elements.systems(image).items()}
    return PointsModel.parse(frame, transformations=moves)

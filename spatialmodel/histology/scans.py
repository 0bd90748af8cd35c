"""Chooses each section's image, and finds how large its pixels are."""

from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError, listing
from ..core.runtime import Runtime
from ..data import elements
from ..data.tissue import Tissue
from ..spatial.graph import measure_spacing
from ..spatial.units import microns_per_unit
from .encoder import SQUARE
from .errors import Misaligned, UnknownScale

# The usual distance in µm between spots, and between cells.
_SPOTS = 100.0
_CELLS = 15.0


class Scan(NamedTuple):
    """An image with its scale."""

    name: str
    #: Each level as (channel, y, x), finest first.
    levels: list[Any]
    #: The size of the finest pixels.
    microns_per_pixel: float
    #: From (x, y, 1) in the finest pixels to the table's coordinates.
    affine: np.ndarray

    def level_for(self, microns_per_pixel: float) -> Any:
        """The coarsest level that is fine enough."""
        finest = self.levels[0]
        least_width = finest.shape[2] * self.microns_per_pixel / microns_per_pixel / 1.01
        return next((level for level in self.levels[::-1] if level.shape[2] >= least_width), finest)


def require_scale(microns_per_pixel: Any) -> None:
    """Refuse a scale that is no size."""
    if not isinstance(microns_per_pixel, int | float | np.number) or not 0.05 <= microns_per_pixel < np.inf:
        raise InputError(f"microns_per_pixel must be a number of at least 0.05, not {microns_per_pixel!r}.")


def scan_of(sdata: Any, image: str, microns_per_pixel: float) -> Scan:
    """An image of a SpatialData in its own pixels, whatever its table."""
    levels = [pixels for pixels, _ in elements.levels(sdata.images[image])]
    return Scan(image, levels, microns_per_pixel, np.eye(3))


def section_scans(
    tissue: Tissue, image: str | None, microns_per_pixel: float | None, runtime: Runtime, *, guess: bool
) -> dict[str, Scan]:
    """The named image, or else the finest in colour, of each section that has one.

    With `guess`, an unknown scale is taken from the usual spacing of spots or cells.
    """
    if microns_per_pixel is not None:
        require_scale(microns_per_pixel)
    scans = {}
    known = set(elements.photographs(tissue.data))
    for section in tissue.sections.categories:
        pictures = tissue.images(section)
        known |= {picture.name for picture in pictures}
        pictures = [picture for picture in pictures if image in (None, picture.name)]
        # Sections that share a coordinate system are told apart by their images' names.
        named = [picture for picture in pictures if _names_section(picture.name, section)]
        if pictures := (named if tissue.has_several_sections else []) or pictures:
            finest = next((picture for picture in pictures if len(picture.pixels) in (3, 4)), pictures[0])
            levels = [picture.pixels for picture in pictures if picture.name == finest.name]
            scale = _scale(tissue, section, finest, microns_per_pixel, runtime, guess)
            scans[section] = Scan(finest.name, levels, scale, finest.affine)
    if not known:
        raise InputError("The data have no image. Read one with sm.read(path, image=...).")
    if image is not None and image not in known:
        raise InputError(f"There is no image {image!r}. There are: {listing(sorted(known))}.")
    return scans


def _names_section(image: str, section: str) -> bool:
    return f"_{section}_" in f"_{image}_"


def _scale(
    tissue: Tissue,
    section: str,
    picture: elements.Picture,
    given: float | None,
    runtime: Runtime,
    guess: bool,
) -> float:
    locations = tissue.coordinates[(tissue.sections == section) & tissue.in_tissue, :2]
    in_pixels = elements.apply_affine(np.linalg.inv(picture.affine), locations)
    height, width = picture.pixels.shape[1:]
    share = ((in_pixels >= 0) & (in_pixels <= [width, height])).all(axis=1).mean()
    # Nuclei can be found in any image of known scale, wherever the locations are.
    if share < 0.5 and (given is None or guess):
        raise Misaligned(
            f"Only {share:.0%} of the locations lie on the image {picture.name!r}: they reach "
            f"{in_pixels[:, 0].max():.0f} × {in_pixels[:, 1].max():.0f}, and it has {width} × {height} "
            "pixels. If it was downscaled, give image_scale when reading it."
        )
    known = microns_per_unit(tissue, section)
    if known is not None:
        scale = known[0] * float(np.sqrt(abs(np.linalg.det(picture.affine))))
        if given is not None and not 1 / 1.5 < given / scale < 1.5:
            runtime.note(f"microns_per_pixel is {given:.3g}, but {known[1]} would make it {scale:.3g}.")
        return given or scale
    if given is not None:
        return given
    if not guess:
        raise UnknownScale("The spots' spacing is of no known platform, so give microns_per_pixel.")
    spacing = measure_spacing(in_pixels)
    apart = _CELLS if spacing.lattice == "irregular" else _SPOTS
    runtime.note(
        "The image's scale is unknown, so its squares were sized by the locations' spacing, "
        f"at {SQUARE / apart:.2g} of it. Give microns_per_pixel for squares of {SQUARE:g} µm."
    )
    return apart / spacing.pitch

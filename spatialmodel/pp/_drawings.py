"""Finds the image that regions were drawn on. GeoJSON does not say, but people draw on tissue."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..core.errors import InputError, listing
from ..data.elements import Picture, apply_affine
from ..data.tissue import Tissue
from ..display.panels import panels_of
from ..io.images.frames import INSTRUMENT, instrument_frame, require_instrument_frame, scaling, share_on
from ..io.regions import Drawing, Region
from ..results.notes import tell
from ..spatial.graph import measure_spacing
from ..spatial.units import instrument_of, microns_per_unit

# A line drawn by hand may stray this far over the image's edge, as a share of its size.
_OVERSHOOT = 0.1
# In pitches: a point this near to a location lies on tissue.
_NEAR = 1.5
# A frame is ruled out by another that puts this many times as much of the drawing on tissue.
_CLEARLY = 2
# An image that the user loaded is the likelier, so the instrument's must fit nearly as well to compete.
_AS_WELL = 0.9
# A drawing on the instrument's image would seldom fit into one whose pixels have this many times the area.
_COARSER = 3
# The share of the drawn area that may belong to regions with no tissue at all, such as marks of ink.
_MOST_ON_GLASS = 1 / 3
_POINTS_ACROSS = 20
_CHOICES = "Say with `image` what they were drawn on, or give image=False for the table's own coordinates."


class Cover(NamedTuple):
    """Shares of a drawing's area."""

    on_tissue: float
    #: That of the regions which lie wholly off the tissue.
    on_glass: float


def frame_of(drawing: Drawing, tissue: Tissue, section: str, image: bool | str) -> np.ndarray:
    """The matrix from a drawing's x and y to a section's coordinates."""
    if image is False:
        return np.eye(3)
    if drawing.is_in_microns:
        # Only Xenium has such drawings, and its coordinates are micrometres until someone changes them.
        scale = microns_per_unit(tissue, section)
        return scaling(1 / scale.microns if scale else 1)
    if image == INSTRUMENT:
        return require_instrument_frame(tissue, section)
    if image is True:
        return _fitting_frame(drawing, tissue, section)
    named = panels_of(tissue, image=image, section=section)[0].pictures[:1]
    return _holding(drawing.regions, named)[0].affine


def inside(outline: Any, points: np.ndarray) -> np.ndarray:
    """The positions of the points that a shapely outline holds."""
    import shapely

    low, high = np.reshape(outline.bounds, (2, 2))
    near = np.flatnonzero(((points >= low) & (points <= high)).all(axis=1))
    shapely.prepare(outline)
    return near[shapely.intersects_xy(outline, *points[near].T)]


def _fitting_frame(drawing: Drawing, tissue: Tissue, section: str) -> np.ndarray:
    """The frame of the one image that fits, or else the instrument's, or else the table's own."""
    coordinates = tissue.coordinates[(tissue.sections == section) & tissue.in_tissue, :2]
    cover_in = _measure(drawing.regions, coordinates)
    pictures = _pictures_under(tissue, section, coordinates)
    frames = {picture.name: picture.affine for picture in _holding(drawing.regions, pictures)}
    instrument = instrument_frame(tissue, section)
    if instrument is not None:
        best = max((cover_in(frame).on_tissue for frame in frames.values()), default=-1)
        if cover_in(instrument).on_tissue > _CLEARLY * best:
            frames = {INSTRUMENT: instrument}
        elif cover_in(instrument).on_tissue >= _AS_WELL * best and _is_rival(instrument, frames.values()):
            frames[INSTRUMENT] = instrument
    elif not frames and drawing.image != "" and instrument_of(tissue, section) == "MERSCOPE":
        raise InputError(
            "QuPath works in pixels, and these cells are in micrometres. Read them with MERSCOPE's "
            "micron_to_mosaic_pixel_transform.csv as alignment, or give image=False if the regions are in µm."
        )
    frames = frames or {"": np.eye(3)}
    covers = {name: cover_in(frame) for name, frame in frames.items()}
    best = max(cover.on_tissue for cover in covers.values())
    fitting = [name for name, cover in covers.items() if _CLEARLY * cover.on_tissue >= best]
    name, *rivals = [name for name in fitting if name == drawing.image] or fitting
    where = f" of the image {name!r}" if name else ""
    if best == 0:
        raise InputError(
            f"No location lies in a region, if they are in the pixels{where or ' given'}. {_CHOICES}"
        )
    if rivals:
        raise InputError(f"The regions lie on tissue in each of {listing([name, *rivals])}. {_CHOICES}")
    if covers[name].on_glass > _MOST_ON_GLASS or cover_in(np.eye(3)).on_tissue > _CLEARLY * best:
        raise InputError(f"Only {best:.0%} of the regions' area lies on the tissue{where}. {_CHOICES}")
    if pictures and name != pictures[0].name:
        tell(f"The regions fit the image {name!r}, and were placed by it.", "progress")
    return frames[name]


def _is_rival(instrument: np.ndarray, frames: Iterable[np.ndarray]) -> bool:
    """Whether a drawing that fits the instrument's image and others could be on either, and it matters."""
    largest = _COARSER * abs(np.linalg.det(instrument))
    return all(abs(np.linalg.det(own)) < largest and not np.allclose(own, instrument) for own in frames)


def _pictures_under(tissue: Tissue, section: str, coordinates: np.ndarray) -> list[Picture]:
    """A section's images at full size, the usual one first. Those on the same pixels count once."""
    usual = panels_of(tissue, section=section)[0].pictures[:1]
    others = [name for name in tissue.sections.categories if name != section]
    found: list[Picture] = []
    seen = set()
    for picture in usual + tissue.images(section) if usual else []:
        # Sections that share a coordinate system are told apart by their images' names.
        is_anothers = section not in picture.name and any(name in picture.name for name in others)
        is_repeat = picture.name in seen or any(np.allclose(picture.affine, own.affine) for own in found)
        seen.add(picture.name)
        if not found or not (is_anothers or is_repeat or share_on(picture, coordinates) == 0):
            found.append(picture)
    return found


def _holding(regions: list[Region], pictures: list[Picture]) -> list[Picture]:
    """The images that are large enough for a drawing."""
    reach = np.max([region.outline.bounds[2:] for region in regions], axis=0)
    large = [own for own in pictures if (reach / (1 + _OVERSHOOT) <= own.pixels.shape[:0:-1]).all()]
    if pictures and not large:
        height, width = pictures[0].pixels.shape[1:]
        raise InputError(
            f"The regions reach to {reach[0]:,.0f} × {reach[1]:,.0f} pixels, so they were not drawn on the "
            f"image {pictures[0].name!r} of {width:,} × {height:,}. For the full scan, give image=False, and "
            f"for Xenium's or MERSCOPE's own image, image={INSTRUMENT!r}."
        )
    return large


def _measure(regions: list[Region], coordinates: np.ndarray) -> Callable[[np.ndarray], Cover]:
    """A function that says how a drawing lies on the tissue in a given frame, from points spread over it."""
    import shapely

    tree = KDTree(coordinates, balanced_tree=False, compact_nodes=False)
    near = _NEAR * measure_spacing(coordinates).pitch
    areas = np.array([region.outline.area for region in regions])
    steps = (np.arange(_POINTS_ACROSS) + 0.5) / _POINTS_ACROSS
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    samples = []
    for _, outline in regions:
        low, high = np.reshape(outline.bounds, (2, 2))
        points = low + grid * (high - low)
        shapely.prepare(outline)
        within = points[shapely.intersects_xy(outline, *points.T)]
        samples.append(np.vstack([within, shapely.get_coordinates(outline.representative_point())]))

    def cover_in(frame: np.ndarray) -> Cover:
        shares = []
        some = apply_affine(np.linalg.inv(frame), coordinates[:: len(coordinates) // 500 + 1])
        for points, (_, outline) in zip(samples, regions, strict=True):
            distances = tree.query(apply_affine(frame, points), distance_upper_bound=near)[0]
            # A box that is far larger than the tissue holds it between its points.
            holds_any = shapely.intersects_xy(outline, *some.T).any()
            shares.append(max(np.isfinite(distances).sum(), holds_any) / len(points))
        return Cover(np.average(shares, weights=areas), np.average(np.equal(shares, 0), weights=areas))

    return cover_in

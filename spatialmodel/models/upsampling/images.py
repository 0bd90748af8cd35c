"""Cuts each section's image into squares, and finds its spots there."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import xarray as xr

from ...core.errors import InputError, listing
from ...core.interfaces import DataProfile, View
from ...core.runtime import Runtime
from ...data import elements
from ...data.tissue import Tissue
from ...histology.appearance import Grid, side_for
from ...histology.encoder import SQUARE, Encoder, resolve_encoder
from ...histology.errors import ImageTooCoarse, Misaligned
from ...histology.scans import Scan, require_scale, scan_of, section_scans
from ...spatial.graph import measure_spacing
from .canvas import Spots
from .defaults import DEFAULTS, UpsamplingDefaults
from .rasters import suffixes


class SectionImage(NamedTuple):
    """One section's image, ready for an encoder."""

    scan: Scan
    grid: Grid
    #: None on a slide with no table.
    spots: Spots | None
    #: The matrix from the scan's pixels to each coordinate system.
    systems: dict[str, np.ndarray]
    #: What ends the names of the section's rasters.
    suffix: str


class SectionImages(NamedTuple):
    """What `ImageSquares` returns."""

    #: The sections that have an image. Without a table, each image is one.
    sections: dict[str, SectionImage]
    n_locations: int


@dataclass(frozen=True)
class ImageSquares(DataProfile):
    """Each section's image as squares of 16 µm, in `SectionImages`. `tl.upsample` explains the settings."""

    name: ClassVar[str] = "image_squares"
    encoder: Encoder | str = "texture"
    microns_per_pixel: float | None = None
    image: str | None = None
    defaults: UpsamplingDefaults = DEFAULTS

    def extract(
        self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None
    ) -> View[SectionImages]:
        encoder = resolve_encoder(self.encoder)
        if learnt is None:
            scans = self._under_spots(tissue, runtime)
            side = side_for(encoder, scans.values())
        else:
            scans = self._under_spots(tissue, runtime) if len(tissue) else self._bare(tissue, learnt, runtime)
            self._require_as_fine(scans, learnt)
            side = learnt.attrs["side"]
        ends = suffixes(tissue)
        sections = {}
        for section, scan in scans.items():
            grid = Grid.of(scan, side, encoder, runtime)
            spots = self._spots(grid, tissue, section) if len(tissue) else None
            sections[section] = SectionImage(
                scan, grid, spots, _systems(scan, tissue, section), ends[section]
            )
        return View(SectionImages(sections, len(tissue)))

    def _under_spots(self, tissue: Tissue, runtime: Runtime) -> dict[str, Scan]:
        scans = section_scans(tissue, self.image, self.microns_per_pixel, runtime, guess=True)
        if not scans:
            raise Misaligned("No image shares a coordinate system with the table's locations.")
        if bare := [section for section in tissue.sections.categories if section not in scans]:
            runtime.note(f"The sections {listing(bare)} have no image, and get no maps.")
        return scans

    def _bare(self, tissue: Tissue, learnt: xr.Dataset, runtime: Runtime) -> dict[str, Scan]:
        """Every image of a SpatialData that has no spots to show their scale."""
        images = elements.photographs(tissue.data)
        if not images:
            raise InputError("The data have no image to predict maps from.")
        scale = self.microns_per_pixel
        if scale is None:
            scale = learnt.attrs["microns_per_pixel"]
            runtime.note(
                f"With no spots to show the scale, a pixel was taken to be {scale:.3g} µm, as on the "
                "slide that was learnt from. Give microns_per_pixel if it is not."
            )
        require_scale(scale)
        return {image: scan_of(tissue.data, image, scale) for image in images}

    def _require_as_fine(self, scans: dict[str, Scan], learnt: xr.Dataset) -> None:
        """Texture that was learnt from must be there to be seen."""
        learnt_at = max(SQUARE / learnt.attrs["side"], learnt.attrs["microns_per_pixel"])
        for scan in scans.values():
            if scan.microns_per_pixel > self.defaults.max_coarsening * learnt_at:
                raise ImageTooCoarse(
                    f"A pixel of {scan.name!r} is {scan.microns_per_pixel:.3g} µm, and the fit was learnt at "
                    f"{learnt_at:.3g}. Use a finer scan, or learn from an image that is as coarse."
                )

    def _spots(self, grid: Grid, tissue: Tissue, section: str) -> Spots:
        """The section's spots that lie on the image."""
        rows = np.flatnonzero(tissue.sections == section)
        points = grid.place(tissue.coordinates[rows])
        pitch = measure_spacing(points).pitch
        radius = _radius(tissue, rows, grid) or self.defaults.spot_radius * pitch
        held = grid.holds(points)
        return Spots(rows[held], points[held], pitch, min(radius, pitch / 2))


def _systems(scan: Scan, tissue: Tissue, section: str) -> dict[str, np.ndarray]:
    if scan.name in tissue.names("images"):
        return elements.systems(tissue.data.images[scan.name])
    return {name: move @ scan.affine for name, move in tissue.systems(section).items()}


def _radius(tissue: Tissue, rows: np.ndarray, grid: Grid) -> float | None:
    """The radius in squares of the circles that some rows annotate, if they do."""
    region = None if tissue.regions is None else tissue.regions[rows[0]]
    if region not in tissue.names("shapes") or "radius" not in tissue.data.shapes[region]:
        return None
    to_table = tissue.affine(region, tissue.sections[rows[0]])
    if to_table is None:
        return None
    zoom = np.sqrt(abs(np.linalg.det(to_table) / np.linalg.det(grid.affine)))
    return float(tissue.data.shapes[region]["radius"].median() * zoom)

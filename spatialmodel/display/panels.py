"""Cuts a table into flat panels, each turned so that its image is upright."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, listing, require_choice
from ..data import elements
from ..data.elements import Picture, apply_affine
from ..data.labels import as_list
from ..data.tissue import Tissue
from ..spatial.graph import Spacing, measure_spacing

MAX_PLANES = 12
MAX_SLABS = 6


@dataclass(frozen=True)
class Panel:
    """One section, or one slab of a 3-D section, in a frame with x to the right and y down."""

    title: str
    section: str
    #: Positions in the table.
    rows: np.ndarray
    points: np.ndarray
    #: From the table's coordinates to the frame: the identity, unless the image is rotated or flipped.
    frame: np.ndarray
    #: The levels of the image, finest first.
    pictures: list[Picture]

    @cached_property
    def spacing(self) -> Spacing:
        return measure_spacing(self.points)

    @cached_property
    def bounds(self) -> np.ndarray:
        """The top left and the bottom right corner, with a margin."""
        low = self.points.min(axis=0)
        high = self.points.max(axis=0)
        margin = 1.25 * self.spacing.pitch + 0.015 * (high - low).max()
        return np.array([low - margin, high + margin])


def panels_of(
    tissue: Tissue, *, image: bool | str = True, section: str | Sequence[str] | None = None
) -> list[Panel]:
    """A panel for each section, or for those named. Spots outside the tissue are left out."""
    rows = np.flatnonzero(tissue.in_tissue)
    inside = tissue if len(rows) == len(tissue) else tissue.subset(rows)
    sections = inside.named_sections
    panels = []
    for name in sections.categories if section is None else map(str, as_list(section)):
        require_choice("section", name, sections.categories)
        members = np.flatnonzero(sections == name)
        coordinates = inside.coordinates[members]
        pictures = tissue.images(name) if image else []
        whole = _flat_panel(name, rows[members], coordinates[:, :2], pictures, image)
        prefix = name if tissue.has_several_sections else ""
        for depth, slab in _slabs(coordinates).items():
            title = ", ".join(filter(None, [prefix, depth]))
            panels.append(replace(whole, title=title, rows=whole.rows[slab], points=whole.points[slab]))
    return _require_image(panels, image)


def point_panels(sdata: Any, key: str, image: bool | str) -> list[tuple[Panel, pd.DataFrame]]:
    """A panel for the points called `key`, or for each section's `{key}_{section}`. No table is needed."""
    known = list(getattr(sdata, "points", ()))
    names = [key] if key in known else [name for name in known if name.startswith(f"{key}_")]
    found = []
    for name in names:
        points = elements.as_points(sdata[name])
        own = elements.systems(sdata[name])
        pictures = [
            Picture(other, pixels, affine @ step)
            for other in (elements.photographs(sdata) if image else ())
            if (affine := elements.between(elements.systems(sdata[other]), own, other)) is not None
            for pixels, step in elements.levels(sdata[other])
        ]
        if len(points):
            positions = points[["x", "y"]].to_numpy(np.float64)
            found.append(
                (
                    _flat_panel(name[len(key) + 1 :], np.arange(len(points)), positions, pictures, image),
                    points,
                )
            )
    if not found:
        raise InputError(f"There are no points called {key!r}. The points elements are: {listing(known)}.")
    _require_image([panel for panel, _ in found], image)
    return found


def _flat_panel(
    section: str, rows: np.ndarray, points: np.ndarray, pictures: list[Picture], image: bool | str
) -> Panel:
    """Lay points on the image named, or else on the first of those that lie under most of them."""
    sample = points[:: 1 + len(points) // 1_000]
    shares: dict[str, float] = {}
    for picture in (picture for picture in pictures if image in (True, picture.name)):
        pixels = apply_affine(np.linalg.inv(picture.affine), sample)
        inside = ((pixels >= 0) & (pixels <= picture.pixels.shape[:0:-1])).all(axis=1)
        shares.setdefault(picture.name, inside.mean())
    names = [name for name, share in shares.items() if share > 0 and share >= 0.9 * max(shares.values())]
    # Sections that share a coordinate system are told apart by their images' names.
    names.sort(key=lambda name: section not in name)
    levels = [picture for picture in pictures if picture.name in names[:1]]
    frame = _upright(levels[0].affine) if levels else np.eye(3)
    return Panel(section, section, rows, apply_affine(frame, points), frame, levels)


def _require_image(panels: list[Panel], image: bool | str) -> list[Panel]:
    if isinstance(image, str) and not any(panel.pictures for panel in panels):
        raise InputError(f"No image called {image!r} lies under these locations.")
    return panels


def _upright(affine: np.ndarray) -> np.ndarray:
    """Undo an image's rotation, flip and shear, but keep the table's unit."""
    frame = np.eye(3)
    frame[:2, :2] = np.linalg.inv(affine[:2, :2]) * np.sqrt(abs(np.linalg.det(affine)))
    return frame


def _slabs(coordinates: np.ndarray) -> dict[str, np.ndarray | slice]:
    """Split a stack into its planes, and a thick volume into slabs with equal numbers of locations."""
    if coordinates.shape[1] == 2 or not np.ptp(coordinates[:, 2]):
        return {"": slice(None)}
    depth = coordinates[:, 2]
    edges = np.unique(depth)
    if len(edges) > MAX_PLANES:
        n_slabs = int(np.ceil(MAX_SLABS * np.ptp(depth) / np.ptp(coordinates, axis=0).max()))
        edges = np.unique(np.quantile(depth, np.arange(n_slabs) / n_slabs, method="higher"))
    slab = np.searchsorted(edges, depth, side="right")
    members = [np.flatnonzero(slab == number + 1) for number in range(len(edges))]
    ends = [dict.fromkeys([f"{depth[rows].min():.10g}", f"{depth[rows].max():.10g}"]) for rows in members]
    return {"z = " + " to ".join(pair): rows for pair, rows in zip(ends, members, strict=True)}

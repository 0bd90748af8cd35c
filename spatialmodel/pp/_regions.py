"""Label locations by the regions that were drawn around them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..core import slots
from ..core.errors import InputError, listing
from ..core.tissue import Tissue
from ..core.tissue_elements import apply_affine
from ..display.labels import tissue_of
from ..display.panels import panels_of
from ..io.files import PathLike
from ..io.regions import Region, read_regions

OUTSIDE = "unannotated"
# A line drawn by hand may stray this far over the image's edge, as a share of its size.
_OVERSHOOT = 0.1


def regions(
    data: Any,
    path: PathLike | Mapping[str, PathLike],
    *,
    image: bool | str = True,
    table_key: str | None = None,
    section_key: str | None = None,
    key_added: str = "annotation",
) -> None:
    """Label each location by the QuPath annotation that holds its centre. Of nested ones, the smallest wins.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    path
        QuPath's GeoJSON export, or one for each section by its name.
    image
        What the regions were drawn on: the finest image, or the one named. With False, or without an
        image, they are in the table's coordinates, which for Visium are the pixels of the full scan.
    table_key, section_key
        As in `spatialmodel.fit`. By default, sections are those of the stored fits.
    key_added
        The column to write.

    Returns
    -------
    Nothing. `obs["annotation"]` gets each region's class, or else its name. It is `"unannotated"` outside
    all regions, and missing in a section without a file.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 20)
    >>> (path,) = sm.io.write_geojson(data, "layers.geojson", key="true_domain")
    >>> sm.pp.regions(data, path)
    >>> data.obs["annotation"].astype(str).equals(data.obs["true_domain"].astype(str))
    True
    """
    tissue = tissue_of(data, None, table_key, section_key)
    slots.require_key(key_added, tissue.table)
    if key_added in slots.stored_keys(tissue.table):
        raise InputError(f"{key_added!r} holds the results of a fit. Choose another key_added.")
    labels = np.full(len(tissue), None, object)
    for section, source in _by_section(path, list(tissue.sections.categories)).items():
        rows = np.flatnonzero(tissue.sections == section)
        drawn = read_regions(source)
        points = apply_affine(_to_pixels(tissue, section, image, drawn), tissue.coordinates[rows, :2])
        labels[rows] = _containing(drawn, points)
        if (labels[rows] == OUTSIDE).all():
            raise InputError(
                f"No location lies in a region of {source}. If it belongs to this section, say with `image` "
                "which image it was drawn on, or give image=False for the table's own coordinates."
            )
    column = pd.Categorical(labels)
    if key_added in tissue.table.obs and not column.equals(tissue.table.obs[key_added].array):
        slots._set_aside(tissue.table, "obs", key_added)
        tissue.table.uns.pop(f"{key_added}_colors", None)
    tissue.table.obs[key_added] = column


def _by_section(path: PathLike | Mapping[str, PathLike], sections: list[str]) -> dict[str, PathLike]:
    if not isinstance(path, Mapping):
        if len(sections) > 1:
            raise InputError(f"Give each section its own file, as {{section: path}}: {listing(sections)}.")
        return {sections[0]: path}
    if unknown := [name for name in path if str(name) not in sections]:
        raise InputError(f"No section is called {listing(unknown)}. There are {listing(sections)}.")
    return {str(name): source for name, source in path.items()}


def _to_pixels(tissue: Tissue, section: str, image: bool | str, drawn: list[Region]) -> np.ndarray:
    """From the table's coordinates to those of the regions."""
    pictures = panels_of(tissue, image=image, section=section)[0].pictures
    if not pictures:
        return np.eye(3)
    size = np.array(pictures[0].pixels.shape[:0:-1])
    reach = np.max([region.outline.bounds[2:] for region in drawn], axis=0)
    if (reach > (1 + _OVERSHOOT) * size).any():
        raise InputError(
            f"The regions reach to {reach[0]:,.0f} × {reach[1]:,.0f} pixels, so they were not drawn on the "
            f"image {pictures[0].name!r} of {size[0]:,} × {size[1]:,}. For the full scan, give image=False."
        )
    return np.linalg.inv(pictures[0].affine)


def _containing(drawn: list[Region], points: np.ndarray) -> np.ndarray:
    import shapely

    names = np.full(len(points), OUTSIDE, object)
    for name, outline in sorted(drawn, key=lambda region: -region.outline.area):
        low, high = np.reshape(outline.bounds, (2, 2))
        near = np.flatnonzero(((points >= low) & (points <= high)).all(axis=1))
        shapely.prepare(outline)
        names[near[shapely.intersects_xy(outline, *points[near].T)]] = name
    return names

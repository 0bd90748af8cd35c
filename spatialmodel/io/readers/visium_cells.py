"""The cells that Space Ranger segments on a Visium HD slide."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ...core.errors import InputError, listing
from ..files import read_json, reading
from ..matrices import read_matrix
from ..reader import Reader
from ..samples import Sample, samples_at
from .space_ranger import read_library, set_library, spatial_folder

if TYPE_CHECKING:
    from anndata import AnnData


_MATRIX = [rf"{kind}_feature_cell_matrix{suffix}" for kind in ("filtered", "raw") for suffix in (r"\.h5", "")]


@dataclass(frozen=True)
class VisiumCells(Reader):
    """The `segmented_outputs` of Visium HD: each cell at its outline's centre, in full-resolution pixels."""

    name: ClassVar[str] = "visium_cells"
    # A run that has both is read as bins, unless this reader or its folder is named.
    is_fallback: ClassVar[bool] = True

    def find(self, path: Path) -> Mapping[str, Path]:
        return samples_at(path, _MATRIX) or samples_at(path / "segmented_outputs", _MATRIX)

    def read(self, path: Path) -> AnnData:
        sample = Sample.of(path, _MATRIX)
        outlines = sample.require("cell_segmentations.geojson", r"cell_segmentations\.geojson")
        table = read_matrix(path)
        with reading(outlines, "outlines of cells"):
            centres = dict(read_json(outlines, reduce=_as_centre)["features"])
        if missing := [name for name in table.obs_names if name not in centres]:
            raise InputError(f"{outlines} has no outline for {listing(missing)}.")
        table.obsm["spatial"] = np.array([centres[name] for name in table.obs_names])
        library = read_library(spatial_folder(sample), Sample(path.parent.parent / "spatial"))
        library["scalefactors"].pop("spot_diameter_fullres", None)
        set_library(table, library)
        return table


def _as_centre(record: dict[str, Any]) -> Any:
    """Shrink a GeoJSON feature to its cell's barcode and centre."""
    if "geometry" not in record:
        return record
    from shapely.geometry import shape

    return f"cellid_{record['properties']['cell_id']:09d}-1", shape(record["geometry"]).centroid.coords[0][:2]

"""Visium and Visium HD, as Space Ranger or GEO leaves them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from ...core.errors import InputError
from ...spatial.units import visium_pixel
from ..files import SMALL_JSON_BYTES, read_json, reading
from ..images.reading import read_image
from ..matrices import MATRIX_NAMES, matrices_at, read_matrix
from ..reader import Reader
from ..samples import TABLE, Sample
from ..text.delimited import read_table
from ..text.locations import read_locations
from .xenium import is_xenium

if TYPE_CHECKING:
    from anndata import AnnData


_POSITIONS = (
    r"(aggr_)?tissue_positions\.csv",
    r"(aggr_)?tissue_positions_list\.csv",
    r"tissue_positions\.parquet",
    rf"tissue_positions?(_list)?{TABLE}",
    rf"(spatial_)?(coordinates|coords|positions|locations){TABLE}",
)
_BIN = re.compile(r"(?:square_|(?<![^\W_]))(\d{3})um(?![^\W_])")
_USUAL_BIN = 8.0


@dataclass(frozen=True)
class SpaceRanger(Reader):
    """Visium or Visium HD bins, in full-resolution pixels. `spaceranger aggr` gives a section a library.

    Parameters
    ----------
    bin_size
        For Visium HD, in micrometres: by default 8, or the only size there.
    """

    name: ClassVar[str] = "space_ranger"
    bin_size: float | None = None

    def find(self, path: Path) -> Mapping[str, Path]:
        folders = [path, *sorted(path.glob("square_*um")), *sorted(path.glob("binned_outputs/square_*um"))]
        found = [item for folder in folders for item in matrices_at(folder).items() if _has_spots(item[1])]
        sizes = {matrix: _bin_size(matrix) for _, matrix in found}
        chosen = self._choose({size for size in sizes.values() if size}, path) if found else None
        return {name: matrix for name, matrix in found if sizes[matrix] == chosen}

    def _choose(self, sizes: set[float], path: Path) -> float | None:
        if not sizes:
            if self.bin_size is not None:
                raise InputError(f"bin_size is for Visium HD, and {path} has no binned_outputs.")
            return None
        chosen = self.bin_size or (min(sizes) if len(sizes) == 1 else _USUAL_BIN)
        if chosen not in sizes:
            offered = ", ".join(f"{size:g}" for size in sorted(sizes))
            raise InputError(f"{path} has no bins of {chosen} µm. Choose a bin_size from {offered}.")
        return chosen

    def read(self, path: Path) -> AnnData:
        sample = Sample.of(path, MATRIX_NAMES)
        spatial = spatial_folder(sample)
        positions = spatial.find(*_POSITIONS) or sample.find(*_POSITIONS)
        positions = positions or sample.require("tissue_positions.csv", *_POSITIONS)
        table = read_matrix(path)
        read_locations(positions).attach(table)
        suffixes = table.obs_names.str.extract(r"^[ACGT]+-(\d+)$", expand=False)
        if suffixes.notna().all() and suffixes.nunique() > 1:
            _split_libraries(table, suffixes.astype(int).to_numpy(), sample, spatial)
            return table
        # Visium HD keeps one copy of the images, above binned_outputs.
        above = [Sample(path.parents[2] / "spatial")] if path.parent.parent.name == "binned_outputs" else []
        set_library(table, read_library(spatial, *above))
        if "microns_per_unit" not in table.uns and (microns := _from_pitch(table)):
            table.uns["microns_per_unit"] = microns
        return table


def _has_spots(matrix: Path) -> bool:
    """Segmented cells, Slide-seq and Xenium have matrices with like names."""
    return not re.search("feature_cell_matrix|digital_expression", matrix.name) and not is_xenium(matrix)


def _bin_size(matrix: Path) -> float | None:
    match = _BIN.search(matrix.name) or re.fullmatch(r"square_(\d+)um", matrix.parent.name)
    return float(match[1]) if match else None


def spatial_folder(sample: Sample) -> Sample:
    """Where a sample's positions, scale factors and images are."""
    folder = sample.find("spatial")
    return replace(sample, folder=folder, others=frozenset()) if folder and folder.is_dir() else sample


def read_library(*places: Sample) -> dict[str, Any]:
    """Read the scale factors, from the first of `places`, and the small images, in scanpy's layout."""
    images = {}
    for name in ("hires", "lowres"):
        files = (place.find(rf"(tissue_)?{name}(_image)?\.(png|jpe?g)") for place in places)
        if file := next(filter(None, files), None):
            images[name] = np.moveaxis(read_image(file), 0, -1)
    pattern = r"scale_?factors(_json)?\.json"
    path = places[0].require("scalefactors_json.json", pattern) if images else places[0].find(pattern)
    if path is None:
        return {"images": {}, "scalefactors": {}}
    with reading(path, "scale factors"):
        stated = read_json(path, max_bytes=SMALL_JSON_BYTES)
        scales = {name: float(value) for name, value in stated.items() if value is not None}
    return {"images": images, "scalefactors": scales}


def set_library(table: AnnData, library: dict[str, Any]) -> None:
    """Store the images and scales of a table that is one library."""
    table.uns["spatial"] = {"library": library}
    for key, stated in {
        "spot_diameter": "spot_diameter_fullres",
        "microns_per_unit": "microns_per_pixel",
    }.items():
        if value := library["scalefactors"].get(stated):
            table.uns[key] = value


def _split_libraries(table: AnnData, numbers: np.ndarray, sample: Sample, spatial: Sample) -> None:
    """`spaceranger aggr` ends each barcode with its library's row in the aggregation file."""
    names = [str(number) for number in range(1, numbers.max() + 1)]
    if (file := sample.find(r"aggregation(_csv)?\.csv", r"aggr\.csv")) is not None:
        sheet = read_table(file)
        column = sheet.find("library_id", "sample_id")
        if column is None or len(sheet.frame) < len(names):
            raise InputError(
                f"{file} needs a column library_id with a row for each of {len(names)} libraries."
            )
        names = sheet.frame[column].tolist()
    libraries = pd.Categorical.from_codes(numbers - 1, pd.Index(names)).remove_unused_categories()
    table.obs["library_id"] = libraries
    table.uns["spatial"] = {
        name: read_library(Sample(spatial.folder / name)) for name in libraries.categories
    }
    microns = {name: _from_pitch(table[libraries == name]) for name in libraries.categories}
    table.uns["microns_per_unit"] = {name: length for name, length in microns.items() if length}


def _from_pitch(table: AnnData) -> float | None:
    return visium_pixel(table.obs, np.asarray(table.obsm["spatial"]))

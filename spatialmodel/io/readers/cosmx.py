"""The flat files of CosMx."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from ...core.errors import InputError
from ...data.axes import SLIDE_AXES, find_axes
from ...results.notes import tell
from ...spatial.units import cosmx_pixel
from ..files import PathLike
from ..reader import Reader
from ..samples import TABLE, Sample, samples_at
from ..text.counts import read_count_text
from ..text.delimited import TextTable, read_table
from ..text.locations import read_locations

if TYPE_CHECKING:
    from anndata import AnnData


_COUNTS = [rf"exprMat(_file)?{TABLE}"]
_PIXELS = (0.1, 0.2)  # µm: the sizes of all instruments lie between


@dataclass(frozen=True)
class CosMx(Reader):
    """CosMx's cells, in the pixels of the whole slide, with `obs["fov"]`.

    Parameters
    ----------
    locations
        The cells' table. By default the `*metadata_file.csv` beside the counts.
    """

    name: ClassVar[str] = "cosmx"
    locations: PathLike | None = None

    def find(self, path: Path) -> Mapping[str, Path]:
        return samples_at(path, _COUNTS)

    def read(self, path: Path) -> AnnData:
        sample = Sample.of(path, _COUNTS)
        cells = self.locations or sample.require("metadata_file.csv", rf"metadata(_file)?{TABLE}")
        places = read_locations(cells)
        text = read_count_text(path, places)
        numbers = text.others.find("cell_ID")
        fields = text.others.find("fov")
        if numbers is None or fields is None:
            raise InputError(f"{path} needs the columns fov and cell_ID.")
        table = text.by_rows()
        # Cell 0 of each field holds the transcripts that lie in no cell.
        ids = text.others.numbers(numbers, fields).astype(np.int64)
        is_cell = ids[:, 0] != 0
        table = table[is_cell].copy()
        table.obs_names = [f"{cell}_{field}" for cell, field in ids[is_cell]]
        names = table.obs_names
        places.attach(table, partly=True)
        table.obs_names = names
        table.obs[numbers] = ids[is_cell, 0]
        table.obs = table.obs.drop(columns=fields, errors="ignore").assign(fov=ids[is_cell, 1])
        table = places.drop_unplaced(table)
        if find_axes(places.axes[0], SLIDE_AXES) and (pixel := _pixel(table, sample)):
            table.uns["microns_per_unit"] = pixel
        return table


def _pixel(table: AnnData, sample: Sample) -> float | None:
    """The micrometres in a pixel, which differ between the first instruments."""
    file = sample.find(rf"fov_positions(_file)?{TABLE}")
    if file is not None and (pixel := _from_fields(read_table(file), table)):
        return pixel
    if scale := cosmx_pixel(table.obs, np.asarray(table.obsm["spatial"])):
        return scale.microns
    tell(
        "The CosMx files do not give the size of a pixel, so lengths are in pixels. For micrometres, set "
        "uns['microns_per_unit'] to the size in your run's ReadMe: 0.12028, or 0.168 or 0.18 for a prototype."
    )
    return None


def _from_fields(fields: TextTable, table: AnnData) -> float | None:
    """Compare how far apart the fields lie in millimetres and in pixels, along x."""
    in_mm = fields.find("x_global_mm", "x_mm")
    numbers = fields.find("fov")
    if in_mm is None or numbers is None:
        return None
    if in_pixels := fields.find("x_global_px"):
        spans = np.ptp(fields.numbers(in_mm, in_pixels), axis=0)
    elif "CenterX_local_px" in table.obs:
        corners = table.obsm["spatial"][:, 0] - table.obs["CenterX_local_px"]
        millimetres = pd.Series(*fields.numbers(in_mm, numbers).T).groupby(level=0).first()
        both = pd.concat([millimetres, corners.groupby(table.obs["fov"]).median()], axis=1, join="inner")
        spans = (both.max() - both.min()).to_numpy()
    else:
        return None
    pixel = float(1_000 * spans[0] / spans[1]) if spans[1] > 0 else np.nan
    # Fields in one column span too little, and the stage's axes need not be the image's.
    return pixel if _PIXELS[0] < pixel < _PIXELS[1] else None

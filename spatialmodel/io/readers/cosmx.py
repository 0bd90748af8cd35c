"""The flat files of CosMx."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ...core.errors import InputError
from ...core.tissue_axes import SLIDE_AXES, find_axes
from ...spatial.units import cosmx_pixel
from ..count_text import read_count_text
from ..files import PathLike
from ..locations import read_locations
from ..reader import Reader
from ..samples import Sample, samples_at
from ..text import read_table

if TYPE_CHECKING:
    from anndata import AnnData


_COUNTS = [r"exprMat(_file)?\.(csv|tsv|txt)"]

logger = logging.getLogger("spatialmodel")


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
        cells = self.locations or sample.require("metadata_file.csv", r"metadata(_file)?\.(csv|tsv|txt)")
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
        is_placed = np.isfinite(table.obsm["spatial"]).all(axis=1)
        if not is_placed.all():
            logger.warning("%s lacks %s cells, which were left out.", cells, f"{(~is_placed).sum():,}")
            table = table[is_placed].copy()
        if find_axes(places.axes[0], SLIDE_AXES):
            table.uns["microns_per_unit"] = _pixel(table, sample)
        return table


def _pixel(table: AnnData, sample: Sample) -> float:
    """The micrometres in a pixel, which differ between the first instruments."""
    if (file := sample.find(r"fov_positions(_file)?\.(csv|tsv|txt)")) is not None:
        fields = read_table(file)
        both = [fields.find(f"{axis}_global_{unit}") for unit in ("mm", "px") for axis in "xy"]
        if all(both):
            spans = np.ptp(fields.numbers(*map(str, both)), axis=0)
            if spans[2:].sum() > 0:
                return float(1_000 * spans[:2].sum() / spans[2:].sum())
    scale = cosmx_pixel(table.obs, table.obsm["spatial"])
    if "Area.um2" not in table.obs:
        logger.warning(
            "The CosMx files do not give the size of a pixel, so it is taken to be %g µm. "
            "If your run's ReadMe gives another, set uns['microns_per_unit'].",
            scale.microns,
        )
    return scale.microns

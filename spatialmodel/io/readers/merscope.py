"""The output of MERSCOPE, and of the Vizgen Post-processing Tool."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ..files import PathLike
from ..images.frames import INSTRUMENT_KEY, read_alignment
from ..reader import Reader
from ..samples import TABLE, Sample, samples_at
from ..text.counts import read_counts
from ..text.locations import read_locations

if TYPE_CHECKING:
    from anndata import AnnData


_MOSAIC = r"micron_to_mosaic_pixel_transform{}\.csv"
_COUNTS = [rf"cell_by_gene{TABLE}"]
# Vizgen's public data sets have a suffix, as in cell_by_gene_S1R1.csv.
_SUFFIXED = re.compile(rf"(.*?)[-_.]?cell_by_gene([-_][\w-]+){TABLE}(\.gz)?")


@dataclass(frozen=True)
class Merscope(Reader):
    """MERSCOPE's cells, in micrometres. Each region of an experiment is a section.

    Parameters
    ----------
    locations
        The cells' table. By default the `cell_metadata.csv` beside the counts.
    alignment
        The matrix from micrometres to the mosaic's pixels. By default the region's
        `micron_to_mosaic_pixel_transform.csv`.
    """

    name: ClassVar[str] = "merscope"
    locations: PathLike | None = None
    alignment: PathLike | None = None

    def find(self, path: Path) -> Mapping[str, Path]:
        found = samples_at(path, _COUNTS)
        if not found:
            files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
            matches = ((_SUFFIXED.fullmatch(file.name), file) for file in files)
            found = {(match[1] + match[2]).lstrip("-_"): file for match, file in matches if match}
        # Beside the instrument's own cells, a file such as cellpose_cell_by_gene.csv has them once more.
        return {"": found[""]} if "" in found else found

    def read(self, path: Path) -> AnnData:
        sample, suffix = _sample(path)
        cells = self.locations or sample.require(
            f"cell_metadata{suffix}.csv", rf"cell_metadata{suffix}{TABLE}"
        )
        places = read_locations(cells)
        table = read_counts(path, places, partly=True)
        if "fov" in table.obs and table.obs["fov"].isna().all():  # since cells may span fields
            del table.obs["fov"]
        if self.locations is None or places.axes[0] == ["center_x", "center_y"]:
            table.uns["microns_per_unit"] = 1.0
            name = _MOSAIC.format(suffix)
            mosaic = self.alignment or sample.find(name) or Sample(sample.folder / "images").find(name)
            if mosaic is not None:
                table.uns[INSTRUMENT_KEY] = np.linalg.inv(read_alignment(mosaic))
        return table


def _sample(counts: Path) -> tuple[Sample, str]:
    """The files that go with the counts, and the suffix that their names have."""
    match = _SUFFIXED.fullmatch(counts.name)
    return (Sample(counts.parent, match[1]), match[2]) if match else (Sample.of(counts, _COUNTS), "")

"""Slide-seq pucks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ..count_text import read_counts
from ..locations import read_locations
from ..reader import Reader
from ..samples import Sample, samples_at

if TYPE_CHECKING:
    from anndata import AnnData


_COUNTS = [r"(matched_?)?digital_expression\.(txt|tsv|csv)", r"MappedDGEForR\.csv"]
_BEADS = (r"(matched_?)?bead_?locations?(ForR)?\.(csv|tsv|txt)",)
_PIXEL = 0.65  # µm, of the microscope that locates the beads


@dataclass(frozen=True)
class SlideSeq(Reader):
    """Slide-seq's beads, in the pixels of the puck's image."""

    name: ClassVar[str] = "slideseq"

    def find(self, path: Path) -> Mapping[str, Path]:
        return samples_at(path, _COUNTS)

    def read(self, path: Path) -> AnnData:
        beads = Sample.of(path, _COUNTS).require("bead_locations.csv", *_BEADS)
        table = read_counts(path, read_locations(beads))
        table.uns["microns_per_unit"] = _PIXEL
        return table

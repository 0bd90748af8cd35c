"""Counts from any program: a text table or a feature-barcode matrix, with a table of locations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ..files import PathLike
from ..matrices import is_matrix, read_matrix
from ..reader import Reader
from ..samples import TABLE, Sample, samples_at
from ..text.counts import read_counts
from ..text.locations import read_locations
from .store import is_h5ad

if TYPE_CHECKING:
    from anndata import AnnData

_COUNTS = [rf"(raw_)?(counts?(_matrix)?|expression(_matrix)?|stdata){TABLE}"]
_LOCATIONS = rf"(spot_|cell_)?(coordinates|coords|positions|locations|selection){TABLE}"


@dataclass(frozen=True)
class CountTable(Reader):
    """A text table of counts, as iIMPACT and STModule take them, or a feature-barcode matrix.

    Parameters
    ----------
    locations
        A table with x and y. A text table needs none if it has those columns, or ids like 17.9x4.9.
        Files from GEO find theirs by their prefix.
    """

    name: ClassVar[str] = "counts"
    is_fallback: ClassVar[bool] = True
    locations: PathLike | None = None

    def find(self, path: Path) -> Mapping[str, Path]:
        if is_matrix(path):
            return {"": path} if self.locations is not None else {}
        if path.is_file():
            return {} if is_h5ad(path) else {"": path}
        return {name: file for name, file in samples_at(path, _COUNTS).items() if name.startswith("GSM")}

    def read(self, path: Path) -> AnnData:
        file = self.locations
        if file is None and path.name.startswith("GSM"):
            file = Sample.of(path, _COUNTS).find(_LOCATIONS)
        places = None if file is None else read_locations(file)
        if not is_matrix(path):
            return read_counts(path, places)
        table = read_matrix(path)
        if places is not None:
            places.attach(table)
        return table

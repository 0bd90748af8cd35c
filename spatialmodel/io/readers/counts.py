"""Counts from any program: a text table or a feature-barcode matrix, with a table of locations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ..count_text import read_counts
from ..files import PathLike
from ..locations import read_locations
from ..matrices import is_matrix, read_matrix
from ..reader import Reader
from .store import is_h5ad

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class CountTable(Reader):
    """A text table of counts, as iIMPACT and STModule take them, or a feature-barcode matrix.

    Parameters
    ----------
    locations
        A table with x and y. A text table needs none if it has those columns, or ids like 17.9x4.9.
    """

    name: ClassVar[str] = "counts"
    is_fallback: ClassVar[bool] = True
    locations: PathLike | None = None

    def find(self, path: Path) -> Mapping[str, Path]:
        if is_matrix(path):
            return {"": path} if self.locations is not None else {}
        return {"": path} if path.is_file() and not is_h5ad(path) else {}

    def read(self, path: Path) -> AnnData:
        places = None if self.locations is None else read_locations(self.locations)
        if not is_matrix(path):
            return read_counts(path, places)
        table = read_matrix(path)
        if places is not None:
            places.attach(table)
        return table

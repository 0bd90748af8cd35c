"""Tables of locations, and their join to a table of counts."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..core.errors import InputError, listing
from .files import PathLike
from .numbers import is_number
from .text import TextTable, read_table

ID_NAME = re.compile(
    r"|X|V1|Unnamed: 0|\.\.\.1|"  # what R and pandas call a column without a name
    r"(barcode|spot|cell|location|sample|bead|gene|row|index|name|id)s?(.?(id|name)s?)?",
    re.IGNORECASE,
)
POSITIONS_HEADER = (
    "barcode",
    "in_tissue",
    "array_row",
    "array_col",
    "pxl_row_in_fullres",
    "pxl_col_in_fullres",
)
AXES = (
    ("x", "y"),
    ("pxl_col_in_fullres", "pxl_row_in_fullres"),
    ("imagecol", "imagerow"),
    *(
        (form.format("x"), form.format("y"))
        for form in ("{}_centroid", "centroid_{}", "center_{}", "pixel_{}")
    ),
    *((form.format("x"), form.format("y")) for form in ("{}_coord", "coord_{}", "{}_um", "sdim{}")),
    ("array_col", "array_row"),
    ("col", "row"),
)
_CELL_TYPE = ("cell_type", "type", "cell_class", "nucleus_class", "class")
_NUMBER = r"(-?\d+(?:\.\d+)?(?:e[+-]?\d+)?)"


def coordinates_in(ids: pd.Index) -> np.ndarray | None:
    """Read ids like 17.907x4.967, also with the X that R puts before a column's name."""
    parts = ids.str.extract(rf"^X?{_NUMBER}x{_NUMBER}$")
    return None if parts.isna().any(axis=None) else parts.to_numpy(np.float64)


def is_row_numbers(ids: pd.Index) -> bool:
    """Whether ids merely count the rows, from 0 or from 1."""
    return any(list(ids) == [str(start + row) for row in range(len(ids))] for start in (0, 1))


@dataclass(frozen=True)
class Locations:
    """A table of locations: its coordinates, and the names of its other columns."""

    table: TextTable
    coordinates: np.ndarray
    others: list[str]

    def match(self, ids: pd.Index) -> np.ndarray:
        """Find each id's row, or -1."""
        return self._best_match(ids)[1]

    def attach(self, table: AnnData, *, has_ids: bool = True) -> None:
        """Give `table` its coordinates and the other columns: by id, or by row where a file has no ids."""
        column, rows = self._best_match(table.obs_names) if has_ids else (None, np.full(table.n_obs, -1))
        if column is None:
            column = self._id_column()
            rows = self._by_position(table, column, has_ids)
        if (rows < 0).any():
            raise InputError(
                f"{self.table.path} has no coordinates for {listing(table.obs_names[rows < 0])}."
            )
        if column is not None and not (has_ids and is_row_numbers(self._ids(column))):
            table.obs_names = self._ids(column)[rows]
        table.obsm["spatial"] = self.coordinates[rows]
        for name in self.others:
            if name not in (column, ""):
                table.obs[name] = self._values(name)[rows]
        if (types := self.table.find(*_CELL_TYPE)) in table.obs:
            table.obs["cell_type"] = self._labels(str(types))[rows]
            table.obsm["composition"] = pd.get_dummies(table.obs["cell_type"], dtype=np.float32)

    def _ids(self, column: str) -> pd.Index:
        return pd.Index(self.table.frame[column].to_numpy(), dtype=object)

    def _id_column(self) -> str | None:
        """The column that looks like ids. Row numbers count only if there is nothing better."""
        unique = [
            name for name in self.others if self._ids(name).is_unique and name != self.table.find(*_CELL_TYPE)
        ]
        found = [
            name for name in unique if ID_NAME.fullmatch(name) or not any(map(is_number, self._ids(name)))
        ]
        return min(found, key=lambda name: is_row_numbers(self._ids(name)), default=None)

    def _best_match(self, ids: pd.Index) -> tuple[str | None, np.ndarray]:
        best: tuple[str | None, np.ndarray] = None, np.full(len(ids), -1)
        for column in sorted(self.others, key=lambda name: not ID_NAME.fullmatch(name)):
            own = self._ids(column)
            if list(own) == list(ids):
                return column, np.arange(len(ids))
            if not ID_NAME.fullmatch(column) and not own.is_unique:
                continue
            # R rewrites a header's AAAC-1 as AAAC.1, and its 10x12 as X10x12.
            in_r = own.str.replace(r"[^\w.]", ".", regex=True).str.replace(r"^(?=[\d_])", "X", regex=True)
            for spelling in (own, in_r):
                if spelling.isin(ids).sum() > max(
                    (best[1] >= 0).sum(), 0 if ID_NAME.fullmatch(column) else len(ids) / 2
                ):
                    self._require_unique(spelling, ids)
                    best = column, spelling.get_indexer(ids)
        return best

    def _require_unique(self, own: pd.Index, ids: pd.Index) -> None:
        for names in (own, ids):
            if not names.is_unique:
                repeated = listing(names[names.duplicated()].unique())
                raise InputError(f"Cannot join {self.table.path} to the counts: the ids {repeated} repeat.")

    def _by_position(self, table: AnnData, column: str | None, has_ids: bool) -> np.ndarray:
        named = has_ids and not is_row_numbers(table.obs_names)
        if named and column is not None and not is_row_numbers(self._ids(column)):
            raise InputError(
                f"The ids in {self.table.path} ({listing(self._ids(column), 2)}) are not those of the "
                f"counts ({listing(table.obs_names, 2)})."
            )
        if table.n_obs != len(self.coordinates):
            raise InputError(
                f"{self.table.path} has {len(self.coordinates):,} locations and the counts have "
                f"{table.n_obs:,}, with no ids to join them by."
            )
        return np.arange(table.n_obs)

    def _labels(self, column: str) -> pd.Categorical:
        return pd.Categorical(self.table.frame[column].mask(self.table.frame[column].isin(["", "NA"])))

    def _values(self, column: str) -> Any:
        labels = self._labels(column)
        if not all(is_number(cell) and not re.match(r"0\d", cell) for cell in labels.categories):
            return labels
        try:
            return pd.to_numeric(self.table.numbers(column)[:, 0], downcast="integer")
        except InputError:  # An unclear number in a column that may never be used stays text.
            return labels


def read_locations(path: PathLike) -> Locations:
    """Read a table with x and y, and maybe ids, z, cell types and more."""
    table = read_table(path, default_header=POSITIONS_HEADER)
    # R calls a column of row names X when it reads a table and saves it again.
    if list(table.frame.columns[:1]) == ["X"] and "x" in table.frame:
        table.frame.columns = pd.Index(["", *table.frame.columns[1:]])
    axes = _axes(table)
    columns = table.frame.columns
    others = [name for name in columns[~columns.duplicated(keep=False)] if name not in axes]
    return Locations(table, table.numbers(*axes), others)


def _axes(table: TextTable) -> list[str]:
    for x_name, y_name in AXES:
        if (x := table.find(x_name)) and (y := table.find(y_name)):
            return [x, y, z] if x_name == "x" and (z := table.find("z")) else [x, y]
    raise InputError(f"{table.path} needs columns called x and y. It has {listing(table.frame.columns)}.")

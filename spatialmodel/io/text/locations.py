"""Tables of locations, which give a table of counts its coordinates and annotations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...core.errors import InputError, listing
from ...data.axes import find_axes, is_array_position, on_hexagons, plain_name
from ...results.notes import tell
from ..files import PathLike, read_head, reading, unpacked
from ..ids import PART_NAME, Key, coordinates_in, is_id_name, is_key, is_row_numbers, join, keys_of
from ..images.frames import INSTRUMENT_KEY
from .delimited import TextTable, read_table
from .labels import one_spelling
from .numbers import is_number, parse_numbers

if TYPE_CHECKING:
    from anndata import AnnData

POSITIONS_HEADER = (
    "barcode",
    "in_tissue",
    "array_row",
    "array_col",
    "pxl_row_in_fullres",
    "pxl_col_in_fullres",
)
_CELL_TYPE = ("cell_type", "type", "cell_class", "nucleus_class", "class")
_POSITION = "x and y"
_SAMPLE = 1_000
#: The names of x that state its unit, in µm.
_UNITS = {"xum": 1.0, "xslidemm": 1_000.0}


@dataclass(frozen=True)
class Locations:
    """A table of locations, and the pairs of its columns that are coordinates, best first."""

    table: TextTable
    axes: list[list[str]]

    def __len__(self) -> int:
        return len(self.table.frame)

    def keys_for(self, ids: pd.Index) -> list[Key]:
        """The table's keys. To ids like 10x13 it also answers with its positions."""
        return self.keys + (self._position_keys if coordinates_in(ids[:1]) is not None else [])

    @cached_property
    def keys(self) -> list[Key]:
        """The columns, alone or in pairs, that name the rows."""
        frame = self.table.frame
        taken = {self.table.find(*_CELL_TYPE), *(name for axes in self.axes for name in axes)}
        return keys_of(
            [
                (name, _as_text(frame[name]))
                for name in self._columns
                if name not in taken
                and (
                    is_id_name(name)
                    or PART_NAME.fullmatch(name)
                    or is_key(name, _as_text(frame[name].iloc[:_SAMPLE]))
                )
            ]
        )

    def attach(self, table: AnnData, keys: Sequence[Key] | None = None, *, partly: bool = False) -> None:
        """Give `table` its coordinates and the other columns.

        `keys` name its rows; by default its `obs_names` do. With `partly`, rows may lack coordinates.
        """
        keys = keys_of([("", pd.Index(table.obs_names, dtype=object))]) if keys is None else keys
        rows, key = join(keys, self.keys_for(table.obs_names), (table.n_obs, len(self)), str(self.table.path))
        if (rows < 0).any() and not partly:
            raise InputError(
                f"{self.table.path} has no coordinates for {listing(table.obs_names[rows < 0])}."
            )
        axes, coordinates = self._coordinates(table.obs_names, rows, is_by_row=key is None)
        table.obsm["spatial"] = coordinates
        record_unit(table, axes)
        is_column = key is not None and key.title in self._columns
        if key is not None and is_column and key.ids.is_unique and (rows >= 0).all():
            is_named = any(own.is_binding for own in keys)
            # The locations have the true spelling of ids that R rewrote in the counts' header.
            if not (is_named and is_row_numbers(key.ids)):
                table.obs_names = key.ids[rows]
        left_out = {"", key.title if key else "", *([] if is_array_position(axes) else axes)}
        columns = {name: self._values(name)[rows] for name in self._columns if name not in left_out}
        if (types := self.table.find(*_CELL_TYPE)) in columns:
            columns["cell_type"] = one_spelling(_as_labels(self.table.frame[types]))[rows]
        own = table.obs.drop(columns=list(columns), errors="ignore")
        table.obs = pd.concat([own, pd.DataFrame(columns, table.obs_names)], axis=1)
        if types in columns:
            table.obsm["composition"] = pd.get_dummies(table.obs["cell_type"], dtype=np.float32)

    def drop_unplaced(self, table: AnnData) -> AnnData:
        """A platform's table of cells is often filtered and its counts are not. Keep the cells in both."""
        is_placed = np.isfinite(table.obsm["spatial"]).all(axis=1)
        if is_placed.all():
            return table
        tell(f"{self.table.path} lacks {(~is_placed).sum():,} cells, which were left out.")
        return table[is_placed].copy()

    @cached_property
    def _columns(self) -> list[str]:
        columns = self.table.frame.columns
        return list(columns[~columns.duplicated(keep=False)])

    @cached_property
    def _position_keys(self) -> list[Key]:
        keys = []
        for axes in self.axes:
            positions = self.table.numbers(*axes[:2])
            for values in (positions, positions.round(), positions.round()[:, ::-1]):
                ids = pd.Index([f"{x:.15g}x{y:.15g}" for x, y in values], dtype=object)
                keys.append(Key(_POSITION, ids, is_binding=False))
        return keys

    def _coordinates(self, ids: pd.Index, rows: np.ndarray, *, is_by_row: bool) -> tuple[list[str], Any]:
        """Choose the columns of coordinates, and read them in the order of the counts."""
        axes = self.axes[0]
        coordinates = self.table.numbers(*axes)[rows]
        if (in_ids := coordinates_in(ids)) is not None:
            if is_by_row:
                self._require_same_layout(ids, in_ids, coordinates)
            # Where x and y only repeat the ids' place on the array, the other pair is the image's.
            finer = [other for other in self.axes[1:] if not is_array_position(other)]
            if finer and np.allclose(coordinates[:, :2], in_ids, atol=0.5):
                axes = finer[0]
                coordinates = self.table.numbers(*axes)[rows]
        if is_array_position(axes):
            coordinates = on_hexagons(coordinates)
        coordinates[rows < 0] = np.nan
        return axes, coordinates

    def _require_same_layout(self, ids: pd.Index, in_ids: np.ndarray, coordinates: np.ndarray) -> None:
        """Ids that are positions show whether a join by row is right."""
        known = np.isfinite(coordinates).all(axis=1)
        design = np.column_stack([in_ids, np.ones(len(in_ids))])[known]
        misses = coordinates[known] - design @ np.linalg.lstsq(design, coordinates[known])[0]
        if np.sum(misses**2) > 0.01 * len(design) * coordinates[known].var(axis=0).sum():
            raise InputError(
                f"The counts' ids ({listing(ids, 2)}) are positions that the columns {listing(self.axes[0])} "
                f"of {self.table.path} do not have, and its rows are in another order. Add a column of ids."
            )

    def _values(self, name: str) -> Any:
        column = self.table.frame[name]
        return column.to_numpy() if column.dtype.kind in "biuf" else typed(column, self.table.delimiter)


def typed(column: pd.Series, delimiter: str) -> Any:
    """A column of text as numbers, or else as labels. Numbers like 007, or with 16 digits, are labels."""
    labels = _as_labels(column)
    cells = labels.categories
    if not len(cells) or not is_number(cells[0]) or cells.str.match(r"0\d|\d{16}").any():
        return labels
    try:
        values = parse_numbers(cells.tolist(), delimiter, str)
    except InputError:  # An unclear number in a column that may never be used stays text.
        return labels
    return pd.to_numeric(np.append(values, np.nan)[labels.codes], downcast="integer")


def _as_labels(column: pd.Series) -> pd.Categorical:
    cells = _as_text(column)
    return pd.Categorical(cells.where(~cells.isin(["", "NA"])))


def _as_text(column: pd.Series) -> pd.Index:
    return pd.Index(column.astype("string").to_numpy(object, na_value=""), dtype=object)


def read_locations(path: PathLike) -> Locations:
    """Read a text or Parquet table with x and y, and maybe ids, z, cell types and more."""
    if read_head(path, 4) == b"PAR1":
        table = _read_parquet(path)
    else:
        table = read_table(path, default_header=POSITIONS_HEADER, dtype="string[pyarrow]")
    if not (axes := find_axes(table.frame.columns)):
        raise InputError(f"{table.path} needs columns called x and y. It has {listing(table.frame.columns)}.")
    table.find(*axes[0][:1])  # Refuses a name that several columns have.
    return Locations(table, axes)


def _read_parquet(path: PathLike) -> TextTable:
    with reading(path, "a Parquet table") as found:
        frame = pd.read_parquet(unpacked(found))
        if not isinstance(frame.index, pd.RangeIndex):
            frame = frame.reset_index()
        # Early Xenium files hold their ids as bytes.
        for name in frame.columns[[isinstance(cell, bytes) for cell in frame.iloc[0]]]:
            frame[name] = frame[name].str.decode("utf-8")
    return TextTable(Path(path), frame.rename(columns=str), ",")


def record_unit(table: AnnData, axes: list[Any]) -> None:
    """Keep the unit that the names of the coordinates' columns state, if they do."""
    if unit := _UNITS.get(plain_name(axes[0])):
        table.uns["microns_per_unit"] = unit


def relocate(table: AnnData, path: PathLike) -> None:
    """Give a table the locations in a file. What was known of other coordinates does not hold for these."""
    if (earlier := table.obsm.get("spatial")) is None:
        read_locations(path).attach(table)
        return
    known = {key: table.uns.pop(key) for key in ("microns_per_unit", INSTRUMENT_KEY) if key in table.uns}
    read_locations(path).attach(table)
    if np.shape(earlier) == table.obsm["spatial"].shape and np.allclose(earlier, table.obsm["spatial"]):
        table.uns.update(known)
    elif INSTRUMENT_KEY in known and known.get("microns_per_unit") == 1:
        # The instrument's own micrometres show the unit of the new coordinates.
        table.obs[["x_centroid", "y_centroid"]] = np.asarray(earlier)[:, :2]

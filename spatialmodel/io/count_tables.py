"""Counts and locations from text tables, such as those of the R programs iIMPACT and STModule."""

from array import array
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from tqdm.auto import tqdm

from ..core.errors import InputError
from .files import PathLike
from .locations import ID_NAME, Locations, coordinates_in, is_row_numbers, read_locations
from .numbers import is_number, parse_numbers
from .text import Rows, open_rows


class _Matrix(NamedTuple):
    values: sp.csr_matrix
    rows: pd.Index | None
    columns: pd.Index

    def transposed(self) -> "_Matrix":
        return _Matrix(self.values.T.tocsr(), self.columns, pd.Index(self.rows))


def read_count_table(path: Path, locations: PathLike | None) -> AnnData:
    """Read counts with locations in the rows or in the columns, and give them their coordinates."""
    places = None if locations is None else read_locations(locations)
    matrix = _read_matrix(path, places)
    if matrix.rows is not None and _locations_are_columns(matrix, places):
        matrix = matrix.transposed()
    ids = pd.RangeIndex(1, matrix.values.shape[0] + 1).astype(str) if matrix.rows is None else matrix.rows
    table = AnnData(matrix.values, pd.DataFrame(index=ids), pd.DataFrame(index=matrix.columns))
    for axes in (["x", "y"], ["X", "Y"]):
        if all(list(matrix.columns).count(axis) == 1 for axis in axes):
            own = matrix.values[:, matrix.columns.get_indexer_for(axes)].toarray()
            table = table[:, ~matrix.columns.isin(axes)].copy()
            table.obsm["spatial"] = own
    table.X = table.X.astype(np.float32)
    if places is not None:
        places.attach(table, has_ids=matrix.rows is not None)
    return table


def _read_matrix(path: Path, places: Locations | None) -> _Matrix:
    with open_rows(path) as rows:
        if all(is_number(name) for name in rows.header[1:]) and len(set(rows.header)) < len(rows.header):
            raise InputError(f"{path} has no header: its first row must name the genes or the locations.")
        first, lines, values = _sparse_rows(rows, path)
    if not first:
        raise InputError(f"{path} has a header and no rows.")
    names = pd.Index(first, dtype=object)
    if _holds_names(rows.header[0], names, places):
        return _Matrix(values, names, pd.Index(rows.header[1:], dtype=object))
    column = parse_numbers(first, rows.delimiter, lambda row: f"{path}, line {lines[row]}", whole=True)
    values = sp.hstack([sp.csr_matrix(column[:, None]), values], format="csr")
    return _Matrix(values, None, pd.Index(rows.header, dtype=object))


def _sparse_rows(rows: Rows, path: Path) -> tuple[list[str], list[int], sp.csr_matrix]:
    """Return the first column as text, the line numbers, and the other columns without their zeros."""
    first, lines, data, indices, ends = [], [], array("d"), array("i"), [0]
    positions = range(len(rows.header) - 1)
    progress = tqdm(rows.body, f"Reading {path.name}", unit=" rows", delay=2, leave=False, disable=None)
    for line, (name, *cells) in progress:
        columns = list(compress(positions, map("0".__ne__, cells)))

        def place(at: int, line: int = line, columns: list[int] = columns) -> str:
            return f"{path}, line {line}, column {rows.header[columns[at] + 1]!r}"

        values = parse_numbers([cells[column] for column in columns], rows.delimiter, place, whole=True)
        if not np.isfinite(values).all():
            raise InputError(f"{place(int(np.isfinite(values).argmin()))}: the count is missing or infinite.")
        data.frombytes(values[values != 0].tobytes())
        indices.frombytes(np.array(columns, np.intc)[values != 0].tobytes())
        first.append(name.strip())
        lines.append(line)
        ends.append(len(data))
    parts = np.frombuffer(data, np.float64), np.frombuffer(indices, np.intc), ends
    return first, lines, sp.csr_matrix(parts, shape=(len(first), len(positions)))


def _holds_names(title: str, cells: pd.Index, places: Locations | None) -> bool:
    """Tell a first column of names, which may be numbers, from a first gene."""
    if ID_NAME.fullmatch(title) or cells.str.match(r"0\d").any():
        return True
    if np.mean([is_number(cell) for cell in cells]) <= 0.5:
        return True
    if places is not None and title in places.table.frame:
        return True
    return len(cells) > 5 and cells.is_unique and is_row_numbers(cells)


def _locations_are_columns(matrix: _Matrix, places: Locations | None) -> bool:
    rows, columns = pd.Index(matrix.rows), matrix.columns
    if places is None:
        return coordinates_in(rows) is None and coordinates_in(columns) is not None
    in_rows, in_columns = (np.mean(places.match(ids) >= 0) for ids in (rows, columns))
    if in_rows != in_columns:
        return bool(in_columns > in_rows)
    return len(columns) == len(places.coordinates) != len(rows)

"""Counts and locations from text tables, such as those of the R programs iIMPACT and STModule."""

import re
from array import array
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, compress, islice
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
from .numbers import MISSING, is_number, parse_numbers
from .text import Rows, TextTable, open_rows

_TOTAL = re.compile(r"(grand )?totals?|sum", re.IGNORECASE)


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
    if axes := _axes(list(matrix.columns)):
        table = table[:, np.delete(np.arange(table.n_vars), axes)].copy()
        table.obsm["spatial"] = matrix.values[:, axes].toarray()
    table.X = table.X.astype(np.float32)
    if places is not None:
        places.attach(table, has_ids=matrix.rows is not None)
    return table


def _axes(names: list[str]) -> list[int]:
    """The positions of coordinates among the genes, if there are any."""
    found = (axes for axes in ("xyz", "xy", "XYZ", "XY") if all(names.count(axis) == 1 for axis in axes))
    return [names.index(axis) for axis in next(found, "")]


def _read_matrix(path: Path, places: Locations | None) -> _Matrix:
    with open_rows(path) as rows:
        header, sample = rows.header, list(islice(rows.body, 10))
        if all(map(is_number, header[1:])) and len(set(header)) < len(header):
            raise InputError(f"{path} has no header: its first row must name the genes or the locations.")
        if not sample:
            raise InputError(f"{path} has a header and no rows.")
        # Whether the first column is a gene or ids that are numbers shows only when all of it is read.
        aside = [0, *(i for i in range(1, len(header)) if _is_text(header[i], [row[i] for _, row in sample]))]
        # Coordinates are read by whole columns too, since one row may not show its decimal mark.
        axes = _axes(header)
        aside = sorted({*aside, *axes})
        text, values = _sparse_rows(replace(rows, body=chain(sample, rows.body)), aside, path)
    columns = list(np.delete(np.array(header, object), aside))
    if axes:
        own = TextTable(path, text[axes].set_axis([header[i] for i in axes], axis=1), rows.delimiter)
        values = sp.hstack([sp.csr_matrix(own.numbers(*own.frame.columns)), values], format="csr")
        text, columns = text.drop(columns=axes), [*own.frame.columns, *columns]
    if 0 in text and not _holds_names(header, pd.Index(text[0]), places):
        first = text.pop(0).tolist()
        gene = _counts(
            first, rows.delimiter, lambda at: f"{path}, line {text.index[at]}, column {header[0]!r}"
        )
        values, columns = (
            sp.hstack([sp.csr_matrix(gene[:, None]), values], format="csr"),
            [header[0], *columns],
        )
    # Ids are unique, gene symbols need not be, and remarks are neither.
    naming = [i for i in text if i == 0 or text[i].is_unique or "gene" in header[i].lower()]
    names = [pd.Index(text[i].to_numpy(), dtype=object) for i in naming]
    best = next((own for own in names if not is_row_numbers(own)), names[0] if names else None)
    return _without_totals(_Matrix(values, best, pd.Index(columns, dtype=object)))


def _is_text(title: str, cells: list[str]) -> bool:
    """Whether a column holds names or remarks, and not counts."""
    if len(title) > 1 and title != "V1" and ID_NAME.fullmatch(title):
        return True
    filled = (cell.strip() for cell in cells if cell.strip().lower() not in MISSING)
    first = next(filled, "0")
    return not (first.isdigit() or is_number(first) or any(map(is_number, filled)))


def _counts(cells: list[str], delimiter: str, place: Callable[[int], str]) -> np.ndarray:
    values = parse_numbers(cells, delimiter, place, whole=True)
    if not np.isfinite(values).all():
        raise InputError(f"{place(int(np.isfinite(values).argmin()))}: the count is missing or infinite.")
    return values


def _sparse_rows(rows: Rows, aside: list[int], path: Path) -> tuple[pd.DataFrame, sp.csr_matrix]:
    """Return the columns set `aside` as text by line number, and the others without their zeros."""
    text, data, indices, ends = {}, array("d"), array("i"), [0]
    titles = np.delete(np.array(rows.header, object), aside)
    positions = list(range(len(titles)))
    for line, cells in tqdm(
        rows.body, f"Reading {path.name}", unit=" rows", delay=2, leave=False, disable=None
    ):
        text[line] = [cells.pop(column).strip() for column in reversed(aside)]
        columns = list(compress(positions, map("0".__ne__, cells)))

        def place(at: int, line: int = line, columns: list[int] = columns) -> str:
            return f"{path}, line {line}, column {titles[columns[at]]!r}"

        values = _counts([cells[column] for column in columns], rows.delimiter, place)
        data.frombytes(values[values != 0].tobytes())
        indices.frombytes(np.array(columns, np.intc)[values != 0].tobytes())
        ends.append(len(data))
    parts = np.frombuffer(data, np.float64), np.frombuffer(indices, np.intc), ends
    frame = pd.DataFrame(list(text.values()), list(text), aside[::-1], dtype=object)
    return frame[aside], sp.csr_matrix(parts, shape=(len(text), len(titles)))


def _holds_names(header: list[str], cells: pd.Index, places: Locations | None) -> bool:
    """Tell a first column of names, which may be numbers, from a first gene."""
    title = header[0]
    if _is_text(title, list(cells[:10])) or not title or cells.str.match(r"0\d").any():
        return True
    if not cells.is_unique:
        return False
    named_alike = places is not None and title in places.table.frame
    mostly_text = sum(map(is_number, cells)) < len(cells) / 2
    beside_x = title == "X" and "x" in header  # R's name for the row names that it saved earlier
    return (
        named_alike
        or mostly_text
        or beside_x
        or (len(cells) > 5 and (title in ("X", "V1") or is_row_numbers(cells)))
    )


def _without_totals(matrix: _Matrix) -> _Matrix:
    """Drop a spreadsheet's last row or column of sums."""
    values, rows, columns = matrix
    if rows is not None and _TOTAL.fullmatch(rows[-1]):
        values, rows = values[:-1], rows[:-1]
    if len(columns) and _TOTAL.fullmatch(columns[-1]):
        values, columns = values[:, :-1], columns[:-1]
    return _Matrix(values, rows, columns)


def _locations_are_columns(matrix: _Matrix, places: Locations | None) -> bool:
    rows, columns = pd.Index(matrix.rows), matrix.columns
    if places is None:
        return coordinates_in(rows) is None and coordinates_in(columns) is not None
    in_rows, in_columns = (np.mean(places.match(ids) >= 0) for ids in (rows, columns))
    if in_rows != in_columns:
        return bool(in_columns > in_rows)
    return len(columns) == len(places.coordinates) != len(rows)

"""A text table of counts, with whatever stands among its genes: ids, coordinates and annotations."""

from __future__ import annotations

import re
from array import array
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ...core.errors import InputError
from ...data.axes import ARRAY_AXES, AXES, find_axes, is_array_position, on_hexagons
from ..files import with_progress
from ..ids import PART_NAME, Key, best_join, coordinates_in, holds_ids, is_id_name, keys_of, whole_numbers
from ..tables import new_table
from .delimited import Rows, TextTable, open_rows
from .locations import Locations, record_unit, typed
from .numbers import MISSING, TOTAL, is_number, parse_numbers

if TYPE_CHECKING:
    from anndata import AnnData

# What programs write beside the counts. No gene has such a name.
_ANNOTATION = re.compile(
    r"(cell|nucleus)?.?(area|volume|type|label)|in.tissue|array.(row|col)|(seurat.)?clusters?|leiden"
    r"|(total|transcript).counts?|n.?(count|feature|gene|umi)s?(_\w+)?|(min|max)_[xyz]|donor|condition",
    re.IGNORECASE,
)
_AXES = [pair for pair in AXES if pair != ARRAY_AXES[-1]]  # col and row are genes of the fly
_PROBE_ROWS = 10


@dataclass(frozen=True)
class CountText:
    """A table as it lies in its file: the numbers, their columns' names, and the other columns as text."""

    values: sp.csr_matrix
    columns: pd.Index
    others: TextTable

    @cached_property
    def keys(self) -> list[Key]:
        """The ways in which the other columns name the rows."""
        axes = {name for pair in find_axes(self.others.frame.columns, _AXES) for name in pair}
        others = [(title, cells) for title, cells in self._others if title not in axes]
        keys = keys_of(others)
        if any(key.is_binding for key in keys):
            return keys
        # Gene symbols and stacked sections' barcodes repeat, but they still name the rows.
        repeating = [
            Key(title, cells)
            for title, cells in others
            if not cells.is_unique
            and not _is_annotation(title)
            and (is_id_name(title) or cells.nunique() > max(len(cells) / 2, 2))
        ]
        return repeating or keys

    @cached_property
    def names(self) -> pd.Index | None:
        """The rows' names, if they have any."""
        return self.keys[0].ids if self.keys else None

    @cached_property
    def _others(self) -> list[tuple[str, pd.Index]]:
        return [(str(title), pd.Index(cells, dtype=object)) for title, cells in self.others.frame.items()]

    def by_rows(self) -> AnnData:
        """The table, if its rows are the locations."""
        ids = pd.RangeIndex(1, self.values.shape[0] + 1).astype(str) if self.names is None else self.names
        table = new_table(self.values, ids, self.columns)
        axes = next(iter(find_axes(self.others.frame.columns, _AXES)), [])
        if axes:
            coordinates = self.others.numbers(*axes)
            table.obsm["spatial"] = on_hexagons(coordinates) if is_array_position(axes) else coordinates
            record_unit(table, axes)
        for title, cells in self.others.frame.items():
            is_ids = self.names is not None and self.names.equals(pd.Index(cells, dtype=object))
            if title and title not in axes and not is_ids:
                table.obs[str(title)] = typed(cells, self.others.delimiter)
        return table

    def by_columns(self) -> AnnData:
        """The table, if its columns are the locations."""
        return new_table(self.values.T, self.columns, pd.Index(self.names))

    def has_locations_in_columns(self, places: Locations | None) -> bool:
        """Tell which way the table lies from the locations' ids, or else from their number."""
        if self.names is None:
            return False
        if places is None:
            return coordinates_in(self.names) is None and coordinates_in(self.columns) is not None
        if (in_rows := _found_share(self.keys, places)) == 1:
            return False
        in_columns = _found_share([Key("", self.columns)], places)
        if in_rows != in_columns:
            return in_columns > in_rows
        has_ids = any(key.is_binding for key in places.keys)
        return not has_ids and len(self.columns) == len(places) != len(self.names)


def _found_share(keys: list[Key], places: Locations) -> float:
    found = best_join(keys, places.keys_for(keys[0].ids)) if keys else None
    return 0 if found is None else float(np.mean(found.rows >= 0))


def read_count_text(path: Path, places: Locations | None = None) -> CountText:
    """Read a table row by row into a sparse matrix. `places` help to tell numeric ids from a gene."""
    with open_rows(path) as rows:
        header = rows.header
        probe = list(islice(rows.body, _PROBE_ROWS))
        if all(map(is_number, header[1:])) and len(set(header)) < len(header):
            raise InputError(f"{path} has no header: its first row must name the genes or the locations.")
        if not probe:
            raise InputError(f"{path} has a header and no rows.")
        # Whether these are genes shows only when all of their rows are read.
        axes = {name for pair in find_axes(header, _AXES) for name in pair}
        aside = [
            at
            for at, title in enumerate(header)
            if at == 0
            or title in axes
            or (is_id_name(title) and title != "V1")
            or _is_annotation(title)
            or _is_text([cells[at] for _, cells in probe])
        ]
        text, values = _sparse_rows(replace(rows, body=chain(probe, rows.body)), aside, path)
    if TOTAL.fullmatch(text.iloc[-1, 0]) and _is_total(values.T):
        text = text[:-1]
        values = values[:-1]
    genes = [
        at for at in aside if header[at] not in axes and _is_gene(header[at], at, text[at], header, places)
    ]
    positions = np.delete(np.arange(len(header)), aside)
    if genes:
        extra = [
            _counts(text[at].tolist(), rows.delimiter, _in_column(path, text, header[at])) for at in genes
        ]
        positions = np.concatenate([positions, genes])
        values = sp.hstack([values, sp.csr_matrix(np.column_stack(extra))], format="csr")
        values = values[:, positions.argsort()]
    columns = pd.Index(header, dtype=object)[np.sort(positions)]
    if len(columns) and TOTAL.fullmatch(columns[-1]) and _is_total(values):
        columns = columns[:-1]
        values = values[:, :-1]
    others = text.drop(columns=genes).rename(columns=dict(enumerate(header)))
    return CountText(values, columns, TextTable(path, others, rows.delimiter))


def _is_annotation(title: str) -> bool:
    return bool(PART_NAME.fullmatch(title) or _ANNOTATION.fullmatch(title))


def _is_text(cells: list[str]) -> bool:
    """Whether a column holds names or remarks, and not counts."""
    filled = (cell.strip() for cell in cells if cell.strip().lower() not in MISSING)
    first = next(filled, "0")
    return not (first.isdigit() or is_number(first) or any(map(is_number, filled)))


def _is_gene(title: str, at: int, column: pd.Series, header: list[str], places: Locations | None) -> bool:
    """Tell a gene from ids that are numbers, by the values as well as by the name."""
    cells = pd.Index(column, dtype=object)
    head = cells[:1_000]
    is_text = _is_text(list(head[:_PROBE_ROWS])) or sum(map(is_number, head)) < len(head) / 2
    if not title or is_text or _is_annotation(title) or holds_ids(title, cells):
        return False
    if not cells.is_unique:
        # Ids repeat where they start again in each field. A gene's counts repeat far more.
        has_parts = title.islower() and title != "row" and any(map(PART_NAME.fullmatch, header))
        mostly_distinct = at == 0 and cells.nunique() > max(len(cells) / 2, 2)
        return not (is_id_name(title) and (has_parts or mostly_distinct))
    if places is None or whole_numbers(cells) is None:
        return True
    # A few distinct numbers could be either. They are ids if the locations have ids to compare them with.
    has_ids = any(key.is_binding for key in places.keys)
    return not (title in places.table.frame or (has_ids and len(cells) > 5))


def _is_total(values: sp.spmatrix) -> bool:
    """Whether the last column is at least the sum of the others, as a spreadsheet's is."""
    sums = np.asarray(values.sum(axis=1)).ravel()
    return bool((2 * values[:, -1].toarray().ravel() >= sums * (1 - 1e-6)).all())


def _in_column(path: Path, text: pd.DataFrame, title: str) -> Callable[[int], str]:
    return lambda at: f"{path}, line {text.index[at]}, column {title!r}"


def _counts(cells: list[str], delimiter: str, place: Callable[[int], str]) -> np.ndarray:
    values = parse_numbers(cells, delimiter, place, whole=True)
    if not np.isfinite(values).all():
        raise InputError(f"{place(int(np.isfinite(values).argmin()))}: the count is missing or infinite.")
    return values


def _sparse_rows(rows: Rows, aside: list[int], path: Path) -> tuple[pd.DataFrame, sp.csr_matrix]:
    """Return the columns set `aside` as text by line number, and the others without their zeros."""
    text = {}
    data = array("f")
    indices = array("i")
    ends = [0]
    titles = np.delete(np.array(rows.header, object), aside)
    positions = list(range(len(titles)))
    for line, cells in with_progress(rows.body, path, "rows"):
        text[line] = [cells.pop(column).strip() for column in reversed(aside)]
        columns = list(compress(positions, map("0".__ne__, cells)))

        def place(at: int, line: int = line, columns: list[int] = columns) -> str:
            return f"{path}, line {line}, column {titles[columns[at]]!r}"

        values = _counts([cells[column] for column in columns], rows.delimiter, place)
        data.frombytes(values[values != 0].astype(np.float32).tobytes())
        indices.frombytes(np.array(columns, np.intc)[values != 0].tobytes())
        ends.append(len(data))
    parts = np.frombuffer(data, np.float32), np.frombuffer(indices, np.intc), ends
    frame = pd.DataFrame(list(text.values()), list(text), aside[::-1], dtype=object)
    return frame[aside], sp.csr_matrix(parts, shape=(len(text), len(titles)))


def read_counts(path: Path, places: Locations | None, *, partly: bool = False) -> AnnData:
    """Read counts with the locations in the rows or in the columns, and give them their coordinates.

    With `partly`, those that `places` lack are left out.
    """
    text = read_count_text(path, places)
    is_turned = text.has_locations_in_columns(places)
    table = text.by_columns() if is_turned else text.by_rows()
    if places is None:
        return table
    table.uns.pop("microns_per_unit", None)  # That of coordinates among the counts, which are replaced
    places.attach(table, None if is_turned else text.keys, partly=partly)
    return places.drop_unplaced(table) if partly else table

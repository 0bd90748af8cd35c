"""Delimited text in any dialect, as R, pandas and spreadsheets save it."""

import csv
import io
import statistics
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...core.errors import InputError
from ...data.axes import plain_name
from ..files import PathLike, open_bytes, read_head, reading
from .numbers import is_number, parse_numbers

MAX_LINE_CHARACTERS = 2**27
MARKS = ",;\t|"
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]
_SAMPLE_BYTES = 2**22
_SAMPLE_LINES = 100
_SAMPLE_CHARACTERS = 200_000
_CHUNK_CELLS = 2**21

Row = tuple[int, list[str]]  # the line's number and its fields


@dataclass(frozen=True)
class Rows:
    """A table being read: its header, and the rows still to come, each as wide as the header."""

    header: list[str]
    delimiter: str
    body: Iterator[Row]
    #: The number of the header's line, and of the empty columns left of the table.
    header_line: int
    margin: int


@dataclass(frozen=True)
class TextTable:
    """A whole table as text, or in Parquet's types. It is indexed by line, and an unnamed column is ""."""

    path: Path
    frame: pd.DataFrame
    delimiter: str

    def find(self, *names: str) -> str | None:
        """Return the column for the first name that has one, ignoring case and punctuation."""
        for name in names:
            matches = [str(c) for c in self.frame.columns if plain_name(c) == plain_name(name)]
            if matches.count(name) == 1:
                return name
            if len(matches) > 1:
                raise InputError(f"{self.path} has several columns for {name!r}: {matches}.")
            if matches:
                return matches[0]
        return None

    def numbers(self, *columns: str) -> NDArray[np.float64]:
        """Return the columns as a (rows, columns) array, with NaN for blanks and NA."""
        chosen = self.frame[list(columns)]
        if all(dtype.kind in "biuf" for dtype in chosen.dtypes):
            return chosen.to_numpy(np.float64, na_value=np.nan)
        cells = chosen.astype(str).to_numpy(dtype=object)

        def place(position: int) -> str:
            row, column = divmod(position, len(columns))
            return f"{self.path}, line {self.frame.index[row]}, column {columns[column]!r}"

        return parse_numbers(cells.ravel().tolist(), self.delimiter, place).reshape(cells.shape)


def read_table(path: PathLike, *, default_header: Sequence[str] = (), dtype: Any = object) -> TextTable:
    """Read a table as text, so that ids like 007 and names like NA are kept.

    `default_header` names the columns of a file of that width which has no header.
    """
    with open_rows(path) as rows:
        header = rows.header
        body = rows.body
        if len(header) == len(default_header) and all(map(is_number, header[1:])):
            body = chain([(rows.header_line, header)], body)
            header = list(default_header)
        parts = []
        while chunk := dict(islice(body, _CHUNK_CELLS // len(header) + 1)):
            cells = [[field.strip() for field in fields] for fields in chunk.values()]
            parts.append(pd.DataFrame(cells, list(chunk), header, dtype=dtype))
    frame = pd.concat(parts) if parts else pd.DataFrame(columns=header, dtype=dtype)
    return TextTable(Path(path), frame, rows.delimiter)


@contextmanager
def open_text(path: PathLike, what: str) -> Iterator[IO[str]]:
    """Open a text file, which may be compressed. `what` names its kind in messages."""
    with reading(path, what) as found, open_bytes(found) as stream:
        yield io.TextIOWrapper(stream, _encoding(found))


@contextmanager
def open_lines(path: PathLike, what: str) -> Iterator[Iterator[str]]:
    """Yield the lines of a text file, in one normal form."""
    with open_text(path, what) as text:
        yield _lines(text, Path(path))


@contextmanager
def open_rows(path: PathLike) -> Iterator[Rows]:
    """Find a table's dialect and header, and yield its rows one by one."""
    found = Path(path)
    with open_lines(path, "a table") as lines:
        sample = _sample(lines)
        if not "".join(sample).strip():
            raise InputError(f"{path} is empty.")
        if not (delimiter := find_delimiter(sample)):
            raise InputError(f"Cannot tell what separates the columns of {path}. Save it as CSV.")
        header_line, header, margin = _header(split_cells(sample, delimiter), found)
        body = (row for row in _split(chain(sample, lines), delimiter, found) if row[0] > header_line)
        yield Rows(header, delimiter, _checked(body, header, margin, found), header_line, margin)


def _encoding(path: Path) -> str:
    from chardet import detect

    head = read_head(path, _SAMPLE_BYTES)
    found = detect(head, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS, no_match_encoding=None)
    if (encoding := found["encoding"]) is None:
        raise InputError(f"{path} is not text. Save it as CSV in UTF-8.")
    return encoding.replace("ascii", "utf-8")  # Only the head was seen.


def _lines(text: IO[str], path: Path) -> Iterator[str]:
    while line := text.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(f"{path} has a line past the limit of {len(line):,} characters.")
        yield unicodedata.normalize("NFC", line.removeprefix("\ufeff"))


def _sample(lines: Iterable[str]) -> list[str]:
    sample = []
    filled = size = 0
    for line in lines:
        sample.append(line)
        filled += bool(line.strip(f"{MARKS} \n"))
        size += len(line)
        if filled >= _SAMPLE_LINES or (filled >= 6 and size > _SAMPLE_CHARACTERS):
            break
    return sample


def find_delimiter(lines: Iterable[str], candidates: str = f"{MARKS} ") -> str:
    """Which of `candidates` separates the cells, or "" if none does or that cannot be told."""
    from clevercsv import Detector

    text = "".join(line for line in _sample(lines) if line.strip())
    dialect = Detector().detect(text, delimiters=list(candidates))
    return (dialect and dialect.delimiter) or ""


def split_cells(lines: Iterable[str], delimiter: str) -> list[Row]:
    """The rows that are not blank, without the spaces around their cells."""
    return [(line, [field.strip() for field in fields]) for line, fields in _split(lines, delimiter)]


def _split(lines: Iterable[str], delimiter: str, path: Path | None = None) -> Iterator[Row]:
    """Yield the rows that are not blank. With `path`, a quote that never closes is an error."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for fields in reader:
        if any(map(str.strip, fields)):
            if path and fields[-1].endswith("\n"):
                raise InputError(f"{path} has a quote that is still open on line {reader.line_num}.")
            yield reader.line_num, fields


def _width(fields: list[str]) -> int:
    return max(i for i, field in enumerate(fields) if field.strip()) + 1


def _header(rows: list[Row], path: Path) -> tuple[int, list[str], int]:
    """Return the header's line, its names, and the number of empty columns left of the table."""
    filled = [sum(map(bool, fields)) for _, fields in rows]
    # Titles fill fewer cells than the rows do. R leaves one cell out of the header.
    needed = max(2, statistics.median_high(filled or [0]) - 1)
    wide = [i for i, count in enumerate(filled) if count >= needed]
    if not wide:
        raise InputError(f"{path} has no header with two columns or more.")
    first_numbers = next((i for i in wide if any(map(is_number, rows[i][1]))), wide[0])
    # Of several rows above the numbers, such as names and units, the header is the most varied.
    above = [i for i in wide if i < first_numbers] or [first_numbers]
    at = max(reversed(above), key=lambda i: len(set(rows[i][1]) - {""}))
    line = rows[at][0]
    names = rows[at][1][: _width(rows[at][1])]
    body = [fields for _, fields in rows[at + 1 :]]
    if body and statistics.median_high(map(_width, body)) == len(names) + 1:
        ids_come_last = len(rows[at][1]) == len(body[0]) and not is_number(body[0][-1] or "0")
        names = [*names, ""] if ids_come_last and is_number(body[0][0]) else ["", *names]
    margin = min(next(i for i, field in enumerate(row) if field) for row in [names, *body])
    names = names[margin:]
    # R calls a column of row names X when it reads a table and saves it again.
    return line, ["", *names[1:]] if names[0] == "X" and "x" in names else names, margin


def _checked(body: Iterator[Row], header: list[str], margin: int, path: Path) -> Iterator[Row]:
    end = margin + len(header)
    for line, fields in body:
        if len(fields) < end or any(map(str.strip, fields[end:])):
            hint = "Is the file cut short?" if len(fields) < end else "Is a quote missing?"
            raise InputError(
                f"{path}, line {line}, has {len(fields)} fields where the header has {end}. {hint}"
            )
        yield line, fields[margin:end]

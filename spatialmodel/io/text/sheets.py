"""Small tables that people type, as text or a workbook.

They may have no numbers to find the header by, or one column.
"""

import re
import unicodedata
import warnings
import zipfile
from collections.abc import Collection
from itertools import dropwhile
from pathlib import Path

import pandas as pd

from ...core.errors import InputError, listing
from ..files import reading
from .delimited import MARKS, Row, TextTable, find_delimiter, open_lines, split_cells

#: How R, pandas and spreadsheets leave a cell empty. "None" is not among them: it may be a treatment.
_BLANK = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!")


def read_sheet(
    path: Path, heading: str | tuple[str, ...], what: str, blanks: Collection[str] = _BLANK
) -> TextTable:
    """Read a table that has the column `heading`, or one of several. `what` names its kind in messages.

    The header is the first line with that cell.
    """
    headings = {heading} if isinstance(heading, str) else set(heading)
    with reading(path, what) as found:
        delimiter, (top, *body) = (
            _worksheet(found, headings) if _is_workbook(found) else _text(found, headings, what)
        )
    header = top[1]
    rows = dict(body)
    if not rows:
        raise InputError(f"{path} has a header and no rows.")
    if _has_row_names(list(rows.values()), header):
        header = ["", *header]
    for number, cells in rows.items():
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {number}, has {len(cells)} cells where the header has {len(header)}. "
                "Is a quote missing?"
            )
    padded = [(cells + [""] * len(header))[: len(header)] for cells in rows.values()]
    frame = pd.DataFrame(padded, list(rows), header, dtype=object)
    frame = frame.loc[:, frame.columns != ""]
    if repeated := list(frame.columns[frame.columns.duplicated()]):
        raise InputError(f"{path} has two columns called {listing(repeated)}.")
    return TextTable(path, frame.mask(frame.isin(blanks), ""), delimiter)


def _text(path: Path, headings: set[str], what: str) -> tuple[str, list[Row]]:
    """The delimiter, and the rows from the header on."""
    with open_lines(path, what) as stream:
        lines = list(stream)
    # Spaces come last, since typed cells and titles are full of them.
    for candidates in (MARKS, " "):
        delimiter = find_delimiter(lines, candidates) or "\t"
        if rows := _from_header(split_cells(lines, delimiter), headings):
            return delimiter, rows
    wanted = " or ".join(sorted(headings))
    raise InputError(f"{path} has no column called {wanted}. It begins with {''.join(lines[:1])[:80]!r}.")


def _is_workbook(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, "xl/workbook.xml").exists()


def _worksheet(path: Path, headings: set[str]) -> tuple[str, list[Row]]:
    """The same for the worksheet that has one of `headings`."""
    # openpyxl warns of each feature that it skips, such as a drop-down list.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        sheets = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    fitting = {name: rows for name, cells in sheets.items() if (rows := _from_header(_rows(cells), headings))}
    if len(fitting) != 1:
        wanted = " or ".join(sorted(headings))
        raise InputError(
            f"{path} needs one worksheet with a column called {wanted}, and has {len(fitting)} among "
            f"{listing(fitting or sheets)}."
        )
    return "\t", next(iter(fitting.values()))


def _rows(worksheet: pd.DataFrame) -> list[Row]:
    tidy = worksheet.fillna("").map(
        lambda cell: unicodedata.normalize("NFC", re.sub(r"\s", " ", cell)).strip()
    )
    return [(line, cells) for line, cells in enumerate(tidy.to_numpy().tolist(), 1) if any(cells)]


def _from_header(rows: list[Row], headings: set[str]) -> list[Row]:
    return list(dropwhile(lambda row: headings.isdisjoint(map(str.lower, row[1])), rows))


def _has_row_names(rows: list[list[str]], header: list[str]) -> bool:
    """R numbers the rows, and gives that column no heading."""
    return all(len(cells) == len(header) + 1 and cells[0].isdecimal() and cells[-1] for cells in rows)

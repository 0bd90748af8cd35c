"""Small tables that people type, as text or a workbook.

They may have no numbers to find the header by, or one column.
"""

import csv
import unicodedata
import warnings
import zipfile
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from ...core.errors import InputError, listing
from ..files import reading
from .delimited import TextTable, open_lines

#: How R, pandas and spreadsheets leave a cell empty. "None" is not among them: it may be a treatment.
_BLANK = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!")


def read_sheet(
    path: Path, heading: str | tuple[str, ...], what: str, blanks: Collection[str] = _BLANK
) -> TextTable:
    """Read a table that has the column `heading`, or one of several. `what` names its kind in messages.

    The header is the first line with that cell, which also shows what separates the cells.
    """
    headings = {heading} if isinstance(heading, str) else set(heading)
    with reading(path, what) as found:
        lines = _worksheet(found, headings) if _is_workbook(found) else _text(found, what)
        start, delimiter = _find_header(lines, headings, path)
        header = _cells(lines[start], delimiter)
        reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
        numbered = [(start + 1 + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    rows = {number: cells for number, cells in numbered if any(cells)}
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


def _text(path: Path, what: str) -> list[str]:
    with open_lines(path, what) as lines:
        return list(lines)


def _is_workbook(path: Path) -> bool:
    return zipfile.is_zipfile(path) and zipfile.Path(path, "xl/workbook.xml").exists()


def _worksheet(path: Path, headings: set[str]) -> list[str]:
    """The rows of the worksheet that has one of `headings`, as lines of text."""
    # openpyxl warns of each feature that it skips, such as a drop-down list.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        sheets = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    fitting = {
        name: cells
        for name, cells in sheets.items()
        if headings & {str(cell).strip().lower() for cell in cells.to_numpy().ravel()}
    }
    if len(fitting) != 1:
        wanted = " or ".join(sorted(headings))
        raise InputError(
            f"{path} needs one worksheet with a column called {wanted}, and has {len(fitting)} among "
            f"{listing(fitting or sheets)}."
        )
    (cells,) = fitting.values()
    text = cells.replace(r"\s", " ", regex=True).to_csv(sep="\t", header=False, index=False)
    return unicodedata.normalize("NFC", text).splitlines()


def _find_header(lines: list[str], headings: set[str], path: Path) -> tuple[int, str]:
    """The header's position and its delimiter. Spaces come last, since a title may mention the heading."""
    for delimiters in ("\t,;|", " "):
        for position, line in enumerate(lines):
            fitting = [mark for mark in delimiters if headings & set(map(str.lower, _cells(line, mark)))]
            if fitting:
                return position, fitting[0]
    wanted = " or ".join(sorted(headings))
    raise InputError(f"{path} has no column called {wanted}. It begins with {''.join(lines[:1])[:80]!r}.")


def _has_row_names(rows: list[list[str]], header: list[str]) -> bool:
    """R numbers the rows, and gives that column no heading."""
    return all(len(cells) == len(header) + 1 and cells[0].isdecimal() and cells[-1] for cells in rows)


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]

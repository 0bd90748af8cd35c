"""The GEM files of Stereo-seq: a row for each gene at each spot of the chip."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ...core.errors import InputError, listing
from ...data.axes import plain_name
from ..text.delimited import open_rows, open_text
from ..text.numbers import parse_numbers

#: Positions lie below this.
WIDEST = 2**31
_COLUMNS = {
    "gene": ("geneid", "gene", "genename"),
    "x": ("x",),
    "y": ("y",),
    "count": ("midcount", "midcounts", "umicount", "umicounts"),
}
_HEADER = re.compile(r"^(?=.*gene)(?=.*\bx\b).*(MID|UMI)[ _.]?Count", re.IGNORECASE | re.MULTILINE)
_CELLS = ("cellid", "cell", "label")


def _head(path: Path) -> str:
    with open_text(path, "a GEM file") as text:
        return text.read(4096)


def gem_comments(path: Path) -> dict[str, str]:
    """The lines like #BinSize=1 above the table, by their names in lower case and without punctuation."""
    lines = re.findall(r"#([\w -]+)=([\w.-]+)", _head(path), re.ASCII)
    return {plain_name(name): value for name, value in lines}


def gem_has_cells(path: Path) -> bool:
    with open_rows(path) as rows:
        return any(plain_name(title) in _CELLS for title in rows.header)


def is_gem(path: Path) -> bool:
    """Whether a file of any name has a GEM's header."""
    try:
        return path.is_file() and _HEADER.search(_head(path)) is not None
    except InputError:  # It may be another reader's.
        return False


def gem_rows(path: Path, n_rows: int) -> Iterator[pd.DataFrame]:
    """Yield checked rows of `gene`, `x`, `y`, `count` and maybe `symbol` and `cell`, `n_rows` at a time."""
    with open_rows(path) as rows:
        at = {plain_name(title): rows.margin + column for column, title in enumerate(rows.header)}
    places = {
        role: next((at[name] for name in names if name in at), None) for role, names in _COLUMNS.items()
    }
    if None in places.values():
        raise InputError(
            f"{path} needs the columns geneID, x, y and MIDCount. It has {listing(rows.header)}."
        )
    if at.get("genename") not in (None, places["gene"]):
        places["symbol"] = at["genename"]
    if cells := [at[name] for name in _CELLS if name in at]:
        places["cell"] = cells[0]
    roles = {column: role for role, column in places.items()}
    with open_text(path, "a GEM file") as text:
        for _ in range(rows.header_line):
            text.readline()
        chunks = pd.read_csv(
            text,
            sep=rows.delimiter,
            names=range(rows.margin + len(rows.header)),
            usecols=list(roles),
            index_col=False,
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
            chunksize=n_rows,
        )
        for chunk in chunks:
            chunk.index += rows.header_line + 1
            if len(checked := _parsed(chunk.rename(columns=roles), rows.delimiter, path)):
                yield checked


def _parsed(chunk: pd.DataFrame, delimiter: str, path: Path) -> pd.DataFrame:
    """Parse each distinct cell once, in any spelling."""
    for role in chunk.columns.intersection(["gene", "symbol", "cell"]):
        codes, names = pd.factorize(chunk[role].to_numpy())
        tidy = pd.Categorical([unicodedata.normalize("NFC", name.strip()) for name in names])
        chunk[role] = tidy.take(codes, allow_fill=True)
    for role in ("x", "y", "count"):
        codes, distinct = pd.factorize(chunk[role].to_numpy())

        def place(code: int, codes: np.ndarray = codes) -> str:
            return f"{path}, line {chunk.index[np.argmax(codes == code)]}"

        cells = distinct.tolist()
        values = parse_numbers(cells, delimiter, place, whole=True)
        if (values % 1 > 0).any():  # The format has whole numbers, so 11.169 is eleven thousand if it can be.
            values = parse_numbers(cells, "," if delimiter == ";" else ";", place, whole=True)
        chunk[role] = np.append(values, np.nan)[codes]
    numbers = chunk[["x", "y", "count"]].to_numpy()
    # A blank row has no position, and neither has a spreadsheet's row of totals.
    is_blank = np.isnan(numbers).all(axis=1) & (chunk["gene"] == "") | chunk["gene"].isin(["Total", "TOTAL"])
    is_valid = ((numbers >= 0) & (numbers < WIDEST)).all(axis=1) & (chunk["gene"] != "")
    if not (is_valid | is_blank).all():
        line = chunk.index[np.argmin(is_valid | is_blank)]
        raise InputError(f"{path}, line {line}, needs a gene, and an x, a y and a count of zero or more.")
    return chunk[is_valid & ~is_blank]

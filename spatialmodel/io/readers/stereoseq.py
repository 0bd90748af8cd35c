"""The GEM files of Stereo-seq: a row for each gene at each spot of the chip."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import scipy.sparse as sp
from tqdm.auto import tqdm

from ...core.errors import InputError, listing
from ...core.tissue_axes import plain_name
from ..files import read_head
from ..numbers import parse_numbers
from ..reader import Reader
from ..samples import samples_at
from ..tables import new_table
from ..text import open_rows, open_text

if TYPE_CHECKING:
    from anndata import AnnData


_SUFFIX = r"(\.(tsv|txt|csv))?"
_NAMES = [rf"tissue\.gem{_SUFFIX}", rf"(raw\.)?gem{_SUFFIX}", rf"(adjusted\.)?cellbin\.gem{_SUFFIX}"]
_COLUMNS = {
    "gene": ("geneid", "gene", "genename"),
    "x": ("x",),
    "y": ("y",),
    "count": ("midcount", "midcounts", "umicount", "umicounts"),
}
_HEADER = re.compile(rb"^(?=.*gene)(?=.*\bx\b).*(MID|UMI)[ _.]?Count", re.IGNORECASE | re.MULTILINE)
_SPOT_PITCH = 0.5  # µm
_USUAL_BIN = 50
_CHUNK_ROWS = 2**19
_WIDEST = 2**31


@dataclass(frozen=True)
class StereoSeq(Reader):
    """Stereo-seq's counts, summed in square bins. Coordinates count the chip's spots, 0.5 µm apart.

    Parameters
    ----------
    bin_size
        A bin's side in spots, as in "bin50", which is the default and 25 µm wide.
    """

    name: ClassVar[str] = "stereoseq"
    bin_size: float | None = None

    def find(self, path: Path) -> Mapping[str, Path]:
        found = samples_at(path, _NAMES)
        if found or not path.is_file():
            return found or {
                name: file for name, file in samples_at(path, [r"\.(tsv|txt)"]).items() if _is_gem(file)
            }
        return {"": path} if _is_gem(path) else {}

    def read(self, path: Path) -> AnnData:
        stated = re.search(rb"#BinSize=(\d+)", _head(path))
        stored = int(stated[1]) if stated else 1
        size = self.bin_size or (_USUAL_BIN if stored == 1 else stored)
        if size < 1 or size % stored:
            raise InputError(
                f"bin_size must be a whole multiple of {stored}, the bins in {path}, not {size:g}."
            )
        bins = Bins()
        unit = None
        for chunk in tqdm(
            _chunks(path), f"Reading {path.name}", unit=" blocks", delay=2, leave=False, disable=None
        ):
            positions = chunk[["x", "y"]].to_numpy()
            # A file that is binned already counts either spots or its own bins.
            unit = unit or (stored if np.ptp(positions % stored, axis=0).any() else 1)
            bins.add((positions * unit // size).astype(np.int64), chunk)
        if unit is None:
            raise InputError(f"{path} has a header and no rows.")
        table = bins.table(int(size))
        table.uns["microns_per_unit"] = _SPOT_PITCH
        table.uns["spot_diameter"] = float(size)
        return table


class Bins:
    """Sums of counts by bin and gene. Its memory follows the sums that are not zero."""

    def __init__(self) -> None:
        self.places = pd.Index([], dtype=np.int64)
        self.genes = pd.Index([], dtype=object)
        self.symbols: dict[str, str] = {}
        self.parts: list[sp.csr_array] = []

    def add(self, bins: np.ndarray, chunk: pd.DataFrame) -> None:
        """Add rows of `gene` and `count`, given the column and row of each one's bin."""
        self.places, rows = _numbered(self.places, bins[:, 0] * _WIDEST + bins[:, 1])
        self.genes, columns = _numbered(self.genes, chunk["gene"].array)
        if "symbol" in chunk:
            self.symbols |= dict(chunk[["gene", "symbol"]].drop_duplicates().to_numpy().tolist())
        shape = (len(self.places), len(self.genes))
        self.parts.append(sp.csr_array((chunk["count"].to_numpy(np.float32), (rows, columns)), shape))
        # Adding parts of like size keeps the whole work near that of one sort.
        while len(self.parts) > 1 and 2 * self.parts[-1].nnz >= self.parts[-2].nnz:
            self._add_last_two()

    def _add_last_two(self) -> None:
        last = self.parts.pop()
        self.parts[-1].resize(last.shape)
        self.parts[-1] += last

    def table(self, size: int) -> AnnData:
        """The bins at their centres, in an order that the file's does not change."""
        while len(self.parts) > 1:
            self._add_last_two()
        rows = self.places.argsort()
        columns = self.genes.argsort()
        counts = self.parts.pop()[rows][:, columns]
        counts.sort_indices()
        corners = size * np.column_stack(np.divmod(self.places.to_numpy()[rows], _WIDEST))
        genes = self.genes[columns]
        var = pd.DataFrame({"gene_ids": genes}, genes.map(self.symbols)) if self.symbols else genes
        table = new_table(counts, [f"{x}_{y}" for x, y in corners], var)
        table.obsm["spatial"] = corners + size / 2
        return table


def _numbered(known: pd.Index, values: Any) -> tuple[pd.Index, np.ndarray]:
    """Add the values that are new to `known`, and give each value's position in it."""
    codes, found = pd.factorize(values)
    distinct = pd.Index(np.asarray(found), dtype=known.dtype)
    if (is_new := known.get_indexer(distinct) < 0).any():
        known = pd.Index(np.concatenate([known, distinct[is_new]]), dtype=known.dtype)
    return known, known.get_indexer(distinct).astype(np.int32)[codes]


def _head(path: Path) -> bytes:
    return read_head(path).replace(b"\0", b"").replace(b"\r", b"\n")  # UTF-16 has a zero beside each letter.


def _is_gem(path: Path) -> bool:
    try:
        return path.is_file() and _HEADER.search(_head(path)) is not None
    except InputError:  # It may be another reader's.
        return False


def _chunks(path: Path) -> Iterator[pd.DataFrame]:
    """Yield checked rows of `gene`, `x`, `y`, `count` and maybe `symbol`."""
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
            chunksize=_CHUNK_ROWS,
        )
        for chunk in chunks:
            chunk.index += rows.header_line + 1
            if len(checked := _parsed(chunk.rename(columns=roles), rows.delimiter, path)):
                yield checked


def _parsed(chunk: pd.DataFrame, delimiter: str, path: Path) -> pd.DataFrame:
    """Parse each distinct cell once, in any spelling."""
    for role in chunk.columns.intersection(["gene", "symbol"]):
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
    is_valid = ((numbers >= 0) & (numbers < _WIDEST)).all(axis=1) & (chunk["gene"] != "")
    if not (is_valid | is_blank).all():
        line = chunk.index[np.argmin(is_valid | is_blank)]
        raise InputError(f"{path}, line {line}, needs a gene, and an x, a y and a count of zero or more.")
    return chunk[is_valid & ~is_blank]

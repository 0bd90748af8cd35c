"""Stereo-seq's counts, from GEM or GEF files, in bins or in cells."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ...core.errors import InputError
from ..files import with_progress
from ..reader import Reader
from ..samples import samples_at
from ..tables import new_table
from .stereoseq_gef import gef_cells, gef_contents, gef_rows
from .stereoseq_gem import WIDEST, gem_comments, gem_has_cells, gem_rows, is_gem

if TYPE_CHECKING:
    from anndata import AnnData


_ENDING = re.compile(r"\.(ge[mf](\.(tsv|txt|csv))?|tsv|txt)(\.gz)?$", re.IGNORECASE)
# The words of a name that say which view of a chip a file is.
_VIEW = re.compile(r"(^|[-_.])(bin_?\d+|tissue(cut)?|raw|adjusted|cell_?bin)(?![^\W_])", re.IGNORECASE)
_BIN = re.compile(r"(?:^|[-_.])bin_?(\d+)(?![^\W_])", re.IGNORECASE)
# SAW's folders of matrices, from version 8 and before it.
_STAGES = ("feature_expression", "[0-9]*.count", "[0-9]*.tissuecut", "[0-9]*.cellcut")
_SERIAL = re.compile(r"(?<![^\W_])[A-Z]{1,2}\d{5,}")
# The nanometres between spots, by the start of a chip's serial number, where STOmics gives other than 500.
_PITCHES = {
    **dict.fromkeys(["DP84", "V3", "K2", "S2", "F3", "U", "V", "W", "X"], 715),
    **dict.fromkeys(["CL1", "N1", "S1"], 900),
    **dict.fromkeys(["DP40", "E1", "G1"], 700),
    "DP8": 850,
    "F1": 800,
    "V1": 800,
    "FP1": 600,
}
# STOmics' standard, which its own Stereopy also gives to a file that names no chip.
_USUAL_PITCH = 500
_USUAL_BIN = 50
_CHUNK_ROWS = 2**19


class Contents(NamedTuple):
    """What a file's header says that it holds."""

    #: The sides of its bins, in spots. A GEF file may have several, or none beside its cells.
    bins: list[int]
    has_cells: bool
    chip: str
    nanometres: float | None


@dataclass(frozen=True)
class StereoSeq(Reader):
    """Stereo-seq's cells, or its counts summed in square bins. Coordinates count the chip's spots.

    Parameters
    ----------
    bin_size
        A bin's side in spots, as in "bin50", which is the default for a file that has no cells.
    """

    name: ClassVar[str] = "stereoseq"
    bin_size: float | None = None

    def find(self, path: Path) -> Mapping[str, Path]:
        files = _files_at(path)
        if len(files) == 1:
            return {_sample_name(files[0]) if path.is_dir() else "": files[0]}
        contents = {file: _contents(file) for file in files}
        return {
            name: min(own, key=lambda file: self._rank(file, contents[file]))
            for name, own in _by_sample(contents).items()
        }

    def read(self, path: Path) -> AnnData:
        contents = _contents(path)
        if contents.has_cells and self.bin_size is None:
            table = gef_cells(path) if _is_gef(path) else _in_cells(gem_rows(path, _CHUNK_ROWS), path)
        else:
            table = self._in_bins(path, contents.bins)
        table.uns["microns_per_unit"] = (contents.nanometres or _pitch_of(contents.chip)) / 1_000
        return table

    def _stored_bin(self, bins: list[int]) -> int | None:
        """The coarsest of a file's bins that add up to those that are wanted."""
        return max((side for side in bins if (self.bin_size or _USUAL_BIN) % side == 0), default=None)

    def _rank(self, file: Path, contents: Contents) -> tuple[Any, ...]:
        """Bins before cells, and the tissue before the whole chip. Then the finest bins, and the quickest."""
        name = file.name.lower()
        is_unfit = self._stored_bin(contents.bins) is None
        cut = ("tissue" not in name, "raw" in name, "adjusted" not in name)
        return contents.has_cells, is_unfit, cut, min(contents.bins, default=0), not _is_gef(file)

    def _in_bins(self, path: Path, bins: list[int]) -> AnnData:
        if not bins:
            raise InputError(f"{path} holds cells, which cannot be binned. Give no bin_size.")
        stored = self._stored_bin(bins) or min(bins)
        size = self.bin_size or (_USUAL_BIN if 1 in bins else stored)
        if size < 1 or size % stored:
            raise InputError(
                f"bin_size must be a whole multiple of {stored}, the bins in {path}, not {size:g}."
            )
        chunks = gef_rows(path, stored, _CHUNK_ROWS) if _is_gef(path) else gem_rows(path, _CHUNK_ROWS)
        sums = Sums(pd.Index([], dtype=np.int64))
        unit = None
        for chunk in with_progress(chunks, path, "blocks"):
            positions = chunk[["x", "y"]].to_numpy(np.float64)
            # A file that is binned already counts either spots or its own bins.
            unit = unit or (stored if np.ptp(positions % stored, axis=0).any() else 1)
            columns, rows = (positions * unit // size).astype(np.int64).T
            sums.add(columns * WIDEST + rows, chunk)
        if unit is None:
            raise InputError(f"{path} has a header and no rows.")
        order = sums.places.argsort()
        corners = int(size) * np.column_stack(np.divmod(sums.places.to_numpy()[order], WIDEST))
        table = sums.table(order, [f"{x}_{y}" for x, y in corners])
        table.obsm["spatial"] = corners + size / 2
        table.uns["spot_diameter"] = float(size)
        return table


def _in_cells(chunks: Iterable[pd.DataFrame], path: Path) -> AnnData:
    """Each cell's counts, at the mean position of its rows. Cell 0 is what lies between the cells."""
    sums = Sums(pd.Index([], dtype=object))
    totals = np.zeros((0, 3))
    for chunk in with_progress(chunks, path, "blocks"):
        if len(inside := chunk[~chunk["cell"].isin(["0", "0.0", "", "NA"])]):
            cells = sums.add(inside["cell"].array, inside)
            totals = np.pad(totals, ((0, len(sums.places) - len(totals)), (0, 0)))
            for column, weights in enumerate([inside["x"], inside["y"], None]):
                totals[:, column] += np.bincount(cells, weights, len(totals))
    if not len(totals):
        raise InputError(f"{path} has no row in any cell. For bins, give bin_size.")
    order = np.lexsort([sums.places.to_numpy(str), sums.places.str.len()])
    table = sums.table(order, sums.places[order])
    table.obsm["spatial"] = totals[order, :2] / totals[order, 2:]
    return table


def _is_gef(path: Path) -> bool:
    return ".gef" in path.name.lower()


def _files_at(path: Path) -> list[Path]:
    if path.is_file():
        return [path] if samples_at(path, [r"\.ge[mf](\.(tsv|txt|csv))?"]) or is_gem(path) else []
    folders = [path, *(folder for stage in _STAGES for folder in sorted(path.glob(stage)))]
    files = [file for folder in folders for file in sorted(folder.glob("[!.]*")) if _ENDING.search(file.name)]
    files = [file for file in files if re.search(r"\.ge[mf]", file.name, re.I)] or list(filter(is_gem, files))
    # The same chip's antibodies are no section of their own.
    return [file for file in files if ".protein." not in file.name] or files


def _sample_name(file: Path) -> str:
    return _VIEW.sub("", _ENDING.sub("", file.name)).strip("-_. ")


def _by_sample(contents: dict[Path, Contents]) -> dict[str, list[Path]]:
    """Group the files that show one section. A chip that has several has them at the same bins."""
    by_chip = defaultdict(list)
    for file, own in contents.items():
        by_chip[own.chip].append(file)
    samples = defaultdict(list)
    for chip, files in by_chip.items():
        views = {(*contents[file].bins, contents[file].has_cells) for file in files}
        names = list(map(_sample_name, files))
        is_one_section = chip and len(set(names)) > 1 and len(views) == len(files)
        for name, file in zip(names, files, strict=True):
            samples[chip if is_one_section else name].append(file)
    return samples


def _contents(path: Path) -> Contents:
    name = _sample_name(path)
    named = name[serial.start() :] if (serial := _SERIAL.search(name)) else ""
    if _is_gef(path):
        bins, has_cells, chip, nanometres = gef_contents(path)
        return Contents(bins, has_cells, chip or named, nanometres)
    comments = gem_comments(path)
    in_name = _BIN.search(path.name)
    side = comments.get("binsize", in_name[1] if in_name else "1")
    chip = comments.get("stereoseqchip") or comments.get("stomicschip") or named
    return Contents([max(int(side), 1) if side.isdecimal() else 1], gem_has_cells(path), chip, None)


def _pitch_of(chip: str) -> int:
    starts = [start for start in _PITCHES if chip.startswith(start)] if _SERIAL.match(chip) else []
    return _PITCHES[max(starts, key=len)] if starts else _USUAL_PITCH


class Sums:
    """Sums of counts by bin or cell, and by gene. Its memory follows the sums that are not zero."""

    def __init__(self, places: pd.Index) -> None:
        self.places = places
        self.genes = pd.Index([], dtype=object)
        self.symbols: dict[str, str] = {}
        self.parts: list[sp.csr_array] = []

    def add(self, places: Any, chunk: pd.DataFrame) -> np.ndarray:
        """Add rows of `gene` and `count`, and return the position of each one's place."""
        self.places, rows = _numbered(self.places, places)
        self.genes, columns = _numbered(self.genes, chunk["gene"].array)
        if "symbol" in chunk:
            self.symbols |= dict(chunk[["gene", "symbol"]].drop_duplicates().to_numpy().tolist())
        shape = (len(self.places), len(self.genes))
        self.parts.append(sp.csr_array((chunk["count"].to_numpy(np.float32), (rows, columns)), shape))
        # Adding parts of like size keeps the whole work near that of one sort.
        while len(self.parts) > 1 and 2 * self.parts[-1].nnz >= self.parts[-2].nnz:
            self._add_last_two()
        return rows

    def _add_last_two(self) -> None:
        last = self.parts.pop()
        self.parts[-1].resize(last.shape)
        self.parts[-1] += last

    def table(self, rows: np.ndarray, ids: Any) -> AnnData:
        """The places in the order of `rows`, and the genes in an order that the file's does not change."""
        while len(self.parts) > 1:
            self._add_last_two()
        columns = self.genes.argsort()
        counts = self.parts.pop()[rows][:, columns]
        counts.sort_indices()
        genes = self.genes[columns]
        var = pd.DataFrame({"gene_ids": genes}, genes.map(self.symbols)) if self.symbols else genes
        return new_table(counts, ids, var)


def _numbered(known: pd.Index, values: Any) -> tuple[pd.Index, np.ndarray]:
    """Add the values that are new to `known`, and give each value's position in it."""
    codes, found = pd.factorize(values)
    distinct = pd.Index(np.asarray(found), dtype=known.dtype)
    if (is_new := known.get_indexer(distinct) < 0).any():
        known = pd.Index(np.concatenate([known, distinct[is_new]]), dtype=known.dtype)
    return known, known.get_indexer(distinct).astype(np.int32)[codes]

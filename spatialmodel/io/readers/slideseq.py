"""Slide-seq pucks, as they are published and as slideseq-tools leaves them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ...core.errors import InputError
from ...data.axes import find_axes
from ...spatial.graph import are_packed
from ..matrices import read_market
from ..reader import Reader
from ..samples import TABLE, Sample, samples_at
from ..text.counts import read_counts
from ..text.delimited import TextTable, open_lines, open_rows
from ..text.locations import Locations, read_locations
from ..text.numbers import is_number

if TYPE_CHECKING:
    from anndata import AnnData


_COUNTS = [
    rf"matched[_.]?digital_expression{TABLE}",
    r"matched[_.]?digital_expression_matrix\.mtx",
    rf"digital_expression{TABLE}",
    r"digital_expression_matrix\.mtx",
    r"MappedDGEForR\.csv",
]
# The counts of every barcode that was sequenced, before they were matched to beads.
_UNMATCHED = re.compile(r"all_?illumina", re.IGNORECASE)
_BEADS = (rf"(matched_?)?bead_?locations?(ForR)?{TABLE}", rf"barcode_matching{TABLE}", rf"barcode_xy{TABLE}")
_PIXEL = 0.65  # µm, of the microscope that locates the beads
_BEAD = 10.0  # µm
_ENOUGH_BEADS = 1_000


@dataclass(frozen=True)
class SlideSeq(Reader):
    """Slide-seq's beads, in the pixels of the puck's image."""

    name: ClassVar[str] = "slideseq"

    def find(self, path: Path) -> Mapping[str, Path]:
        if path.name == "downsample":  # The pipeline's own folder of thinned copies
            return {}
        found = {
            name: file for name, file in samples_at(path, _COUNTS).items() if not _UNMATCHED.search(name)
        }
        # The pipeline writes each library's counts once more as MappedDGEForR.csv.
        return {name: file for name, file in found.items() if name} or found

    def read(self, path: Path) -> AnnData:
        sample = Sample.of(path, _COUNTS)
        sample = replace(sample, others=frozenset(self.find(path.parent)) - {sample.prefix})
        beads = _read_beads(sample)
        if ".mtx" in path.suffixes:
            table = read_market(path, Sample.of(path, [r"matrix\.mtx"]))
            beads.attach(table, partly=True)
            table = beads.drop_unplaced(table)
        else:
            table = read_counts(path, beads, partly=True)
        table.uns["microns_per_unit"] = bead_scale(table.obsm["spatial"], usual=_PIXEL)
        return table


def bead_scale(positions: Any, usual: float) -> float:
    """The micrometres in a unit. No file states them, but beads of 10 µm that touch each other show them."""
    points = np.asarray(positions, np.float64)[:, :2]
    if len(points) < _ENOUGH_BEADS or not np.isfinite(points).all():
        return usual
    nearest = KDTree(points).query(points[:: len(points) // 20_000 + 1], k=[2])[0]
    # Where many beads are missing, few of the others touch, and their distances spread.
    if not are_packed(nearest):
        return usual
    measured = float(_BEAD / np.quantile(nearest, 0.25))
    # The units in use run from the microscope's pixel to the micrometre.
    return measured if 0.5 < measured < 1.1 and abs(measured / usual - 1) > 0.1 else usual


def _read_beads(sample: Sample) -> Locations:
    """The pipeline keeps the beads in a folder that is inside that of the counts, or beside it."""
    folders = [*sample.folder.glob("barcode_matching"), *sample.folder.glob("*/barcode_matching")]
    folders += sample.folder.parent.glob("barcode_matching")
    places = [sample, *(replace(sample, folder=folder) for folder in folders)]
    place = next((place for place in places if place.find(*_BEADS)), sample)
    file = place.require("bead_locations.csv or barcode_matching.txt", *_BEADS)
    with open_rows(file) as rows:
        if find_axes(rows.header) and "barcode_matching" not in file.name:
            return read_locations(file)
        cells = dict(rows.body)
    # These files have no header, or one with other names. They all end in x and y.
    if is_number(rows.header[-1]):
        cells = {rows.header_line: rows.header, **cells}
    columns = pd.DataFrame.from_dict(cells, orient="index")
    frame = columns.iloc[:, -2:].set_axis(["x", "y"], axis=1)
    if texts := [column for column, values in columns.items() if not is_number(values.iloc[0])]:
        # A bead's own barcode follows those that were read for it, which each have a row.
        frame = frame.assign(barcode=columns[texts[-1]]).drop_duplicates("barcode")
    elif (names := place.find(rf"matched_bead_barcodes{TABLE}")) is not None:
        with open_lines(names, "a list of barcodes") as lines:
            barcodes = "".join(lines).split()
        if len(barcodes) != len(frame):
            raise InputError(f"{names} has {len(barcodes):,} beads, and {file} has {len(frame):,}.")
        frame = frame.assign(barcode=barcodes)
    return Locations(TextTable(file, frame, rows.delimiter), [["x", "y"]])

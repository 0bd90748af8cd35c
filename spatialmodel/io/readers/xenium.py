"""Xenium output, with its aligned H&E image."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ...core.errors import InputError, listing
from ...data.elements import Picture
from ...data.tissue import Tissue
from ...results.notes import tell
from ..files import SMALL_JSON_BYTES, PathLike, read_json, reading
from ..images.frames import (
    INSTRUMENT_KEY,
    XENIUM_PIXEL,
    is_instruments_image,
    is_merscopes_matrix,
    parse_alignment,
    placed_by_size,
    read_alignment,
    scaling,
)
from ..images.reading import read_image
from ..matrices import MATRIX_NAMES, matrices_at, read_matrix
from ..reader import Reader
from ..samples import Sample
from ..text.locations import read_locations

if TYPE_CHECKING:
    from anndata import AnnData
    from spatialdata import SpatialData


_CELLS = (r"cells\.parquet", r"cells\.csv")
# 10x calls an image unaligned although its matrix lies beside it.
_HE_IMAGE = (r"h_?e(_image)?\.ome\.tiff?", r"h_?e_unaligned_image\.ome\.tiff?")
_SMALL_FILE = 2**12


@dataclass(frozen=True)
class Xenium(Reader):
    """Xenium's cells, in micrometres.

    Parameters
    ----------
    image
        An H&E image. By default the folder's `*he_image.ome.tif` or `*he_unaligned_image.ome.tif`.
    alignment
        Xenium Explorer's 3 × 3 matrix for that image, as CSV. By default the one beside the image or the
        counts, whatever its name.
    """

    name: ClassVar[str] = "xenium"
    image: PathLike | None = None
    alignment: PathLike | None = None

    def find(self, path: Path) -> Mapping[str, Path]:
        return {name: matrix for name, matrix in matrices_at(path).items() if is_xenium(matrix)}

    def read(self, path: Path) -> AnnData | SpatialData:
        from ..assembly import Scene, assemble, require_on_image

        sample = Sample.of(path, MATRIX_NAMES)
        cells = sample.require("cells.parquet or cells.csv.gz", *_CELLS)
        table = read_matrix(path)
        places = read_locations(cells)
        places.attach(table, partly=True)
        table = places.drop_unplaced(table)
        table.uns["microns_per_unit"] = 1.0
        table.uns[INSTRUMENT_KEY] = scaling(_pixel_size(sample))
        if (picture := self._picture(sample, table)) is None:
            return table
        if self.image is not None:
            require_on_image(np.asarray(table.obsm["spatial"]), picture)
        return assemble(table, {"section": Scene([picture])})

    def _picture(self, sample: Sample, table: AnnData) -> Picture | None:
        image = Path(self.image).expanduser() if self.image else _find_image(sample)
        if image is None:
            if self.alignment is not None:
                raise InputError(f"{sample.folder} has no H&E image for the alignment. Give image (--image).")
            return None
        if alignment := self.alignment or _find_alignment(image, sample):
            # The alignment leads to the pixels of the morphology image.
            return Picture("image", read_image(image), table.uns[INSTRUMENT_KEY] @ read_alignment(alignment))
        if self.image is not None:
            return placed_by_size(Tissue.of(table), image, read_image(image))
        tell(f"{image} was left out, since nothing says where it lies. Give alignment (--alignment).")
        return None


def _pixel_size(sample: Sample) -> float:
    if (run := sample.find(r"experiment\.xenium")) is None:
        return XENIUM_PIXEL
    with reading(run, "a Xenium run's description"):
        return float(read_json(run, max_bytes=SMALL_JSON_BYTES).get("pixel_size", XENIUM_PIXEL))


def _find_image(sample: Sample) -> Path | None:
    """The H&E is a download of its own, which often lies beside `outs`."""
    above = Sample(sample.folder.parent) if sample.folder.name == "outs" else sample
    return sample.find(*_HE_IMAGE) or above.find(*_HE_IMAGE)


def is_xenium(matrix: Path) -> bool:
    """Whether a matrix is Xenium's, by its name or by the table of cells beside it."""
    if "feature_bc_matrix" in matrix.name:
        return False
    return "cell_feature_matrix" in matrix.name or Sample.of(matrix, MATRIX_NAMES).find(*_CELLS) is not None


def _find_alignment(image: Path, sample: Sample) -> Path | None:
    """The matrix that is named after the image, or else the only one that is no other image's or sample's."""
    if is_instruments_image(image):
        return None
    folders = {image.parent.resolve(), sample.folder.resolve()}
    files = sorted(
        file
        for folder in folders
        for pattern in ("[!.]*.csv*", "*alignment*/*.csv")
        for file in folder.glob(pattern)
        if not is_merscopes_matrix(file)
        and file.stat().st_size < _SMALL_FILE
        and parse_alignment(file) is not None
    )
    owners = [_stem(file) for folder in folders for file in folder.glob("[!.]*.tif*")] + list(sample.others)
    named = {file: file.name if file.parent in folders else file.parent.name for file in files}
    own = [file for file, name in named.items() if name.startswith(_stem(image))]
    others = tuple(owner for owner in owners if owner and owner != _stem(image))
    found = own or [file for file, name in named.items() if not name.startswith(others)]
    if len(found) > 1:
        names = listing(file.name for file in found)
        raise InputError(f"{image} could be placed by any of {names}. Give alignment (--alignment).")
    return found[0] if found else None


def _stem(file: Path) -> str:
    return file.name.partition(".")[0].replace("_unaligned", "")

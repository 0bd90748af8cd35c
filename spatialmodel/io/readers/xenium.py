"""Xenium output, with its aligned H&E image."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ...core.errors import InputError, listing
from ...core.tissue_elements import Picture
from ..files import PathLike, read_json, reading
from ..images import read_image
from ..locations import read_locations
from ..matrices import MATRIX_NAMES, matrices_at, read_matrix
from ..reader import Reader
from ..samples import Sample
from ..text import open_lines

if TYPE_CHECKING:
    from anndata import AnnData
    from spatialdata import SpatialData


_CELLS = (r"cells\.parquet", r"cells\.csv")
_USUAL_PIXEL = 0.2125  # µm, of the morphology image, for a folder without experiment.xenium
_SMALL_FILE = 2**12
_SMALL_JSON = 2**22


@dataclass(frozen=True)
class Xenium(Reader):
    """Xenium's cells, in micrometres.

    Parameters
    ----------
    image
        An H&E image. By default the folder's `*he_image.ome.tif`.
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
        read_locations(cells).attach(table)
        table.uns["microns_per_unit"] = 1.0
        if (picture := self._picture(sample)) is None:
            return table
        if self.image is not None:
            require_on_image(np.asarray(table.obsm["spatial"]), picture)
        return assemble(table, {"section": Scene([picture])})

    def _picture(self, sample: Sample) -> Picture | None:
        image = Path(self.image).expanduser() if self.image else sample.find(r"h_?e(_image)?\.ome\.tiff?")
        if image is None:
            if self.alignment is not None:
                raise InputError(f"{sample.folder} has no H&E image for the alignment. Give image (--image).")
            return None
        alignment = Path(self.alignment).expanduser() if self.alignment else _find_alignment(image, sample)
        if alignment is None and self.image is None:
            logging.getLogger("spatialmodel").warning(
                "%s was left out, since nothing says where it lies. Give alignment (--alignment).", image
            )
            return None
        if alignment is None:
            return Picture("image", read_image(image), np.eye(3))
        if (matrix := _read_alignment(alignment)) is None:
            raise InputError(
                f"{alignment} is not an alignment: three rows of three numbers, ending in 0,0,1."
            )
        # The alignment leads to the pixels of the morphology image.
        pixel = _USUAL_PIXEL
        if (run := sample.find(r"experiment\.xenium")) is not None:
            with reading(run, "a Xenium run's description"):
                pixel = float(read_json(run, max_bytes=_SMALL_JSON)["pixel_size"])
        return Picture("image", read_image(image), np.diag([pixel, pixel, 1]) @ matrix)


def is_xenium(matrix: Path) -> bool:
    """Whether a matrix is Xenium's, by its name or by the table of cells beside it."""
    if "feature_bc_matrix" in matrix.name:
        return False
    return "cell_feature_matrix" in matrix.name or Sample.of(matrix, MATRIX_NAMES).find(*_CELLS) is not None


def _find_alignment(image: Path, sample: Sample) -> Path | None:
    """The matrix that is named after the image, or else the only one that is no other image's or sample's."""
    folders = {image.parent.resolve(), sample.folder.resolve()}
    files = sorted(
        file
        for folder in folders
        for pattern in ("[!.]*.csv*", "*alignment*/*.csv")
        for file in folder.glob(pattern)
        if file.stat().st_size < _SMALL_FILE and _read_alignment(file) is not None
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
    return file.name.partition(".")[0]


def _read_alignment(path: Path) -> np.ndarray | None:
    with open_lines(path, "an alignment") as lines:
        rows = [line.replace('"', "").strip() for line in lines if line.strip(",; \t\n")]
    try:
        matrix = np.array(
            [row.replace(",", ".").split(";") if ";" in row else re.split(r"[,\s]+", row) for row in rows],
            float,
        )
    except ValueError:
        return None
    return matrix if matrix.shape == (3, 3) and np.allclose(matrix[2], [0, 0, 1]) else None

"""Where an image's pixels lie on a section. Either the files say so, or the user is asked."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...data.elements import Picture, apply_affine
from ...data.tissue import Tissue
from ...results.notes import tell
from ...spatial.units import instrument_of, microns_per_unit
from ..files import PathLike
from ..text.delimited import find_delimiter, open_lines, split_cells
from ..text.numbers import is_number, parse_numbers
from .reading import microns_per_pixel

#: The entry of `uns` with the matrix from the pixels of the instrument's own image to micrometres.
INSTRUMENT_KEY = "instrument_pixels"
#: What `image` calls that image, which need not have been read.
INSTRUMENT = "instrument"
XENIUM_PIXEL = 0.2125  # µm, on every instrument
_INSTRUMENTS_IMAGE = re.compile(r"morphology|mosaic_")
# In µm. No scan has pixels as large as this, but an array's columns and millimetres are larger.
_COARSEST_PIXEL = 50
# A scanner's figure and the distance between spots agree better than this on one image's pixels.
_AGREEMENT = 1.15
# What pandas and R put above and beside a matrix.
_NUMBERING = (["0", "1", "2"], ["1", "2", "3"])


def scaling(factor: float) -> np.ndarray:
    """The matrix that multiplies x and y."""
    return np.diag([factor, factor, 1.0])


def instrument_pixels(tissue: Tissue, section: str) -> np.ndarray | None:
    """From the pixels of Xenium's morphology image or MERSCOPE's mosaic to micrometres, if that is known."""
    stated = tissue.table.uns.get(INSTRUMENT_KEY)
    if isinstance(stated, Mapping):
        stated = stated.get(tissue.library_id(section))
    elif stated is None and instrument_of(tissue, section) == "Xenium":
        stated = scaling(XENIUM_PIXEL)
    return None if stated is None else np.asarray(stated, np.float64)


def instrument_frame(tissue: Tissue, section: str) -> np.ndarray | None:
    """From the same pixels to the table's coordinates."""
    to_microns = instrument_pixels(tissue, section)
    if to_microns is None or (scale := microns_per_unit(tissue, section)) is None:
        return None
    return scaling(1 / scale.microns) @ to_microns


def require_instrument_frame(tissue: Tissue, section: str) -> np.ndarray:
    if (frame := instrument_frame(tissue, section)) is None:
        raise InputError(
            "The pixels of the instrument's image are known only for Xenium, and for MERSCOPE with its "
            "micron_to_mosaic_pixel_transform.csv."
        )
    return frame


def is_instruments_image(image: PathLike) -> bool:
    """Whether a file is named as Xenium and MERSCOPE name their own images."""
    return _INSTRUMENTS_IMAGE.search(Path(image).name) is not None


def is_merscopes_matrix(alignment: PathLike) -> bool:
    return "micron_to" in Path(alignment).name


def parse_alignment(path: PathLike) -> np.ndarray | None:
    """The 3 × 3 matrix in a file, or None if it holds anything else. Lines of text may stand around it."""
    with open_lines(path, "an alignment") as lines:
        text = list(lines)
        delimiter = find_delimiter(text)
    if not delimiter:
        return None
    filled = [list(filter(None, cells)) for _, cells in split_cells(text, delimiter)]
    rows = [row for row in filled if len(row) > 2 and all(map(is_number, row))]
    if len(rows) == 4 and rows[0] in _NUMBERING:
        rows = rows[1:]
    if [len(row) for row in rows] == [4] * 3 and [row[0] for row in rows] in _NUMBERING:
        rows = [row[1:] for row in rows]
    if [len(row) for row in rows] != [3] * 3:
        return None
    try:
        matrix = parse_numbers([cell for row in rows for cell in row], delimiter, str).reshape(3, 3)
    except InputError:  # Any small table beside an image is tried.
        return None
    return matrix if np.allclose(matrix[2], [0, 0, 1]) and np.linalg.det(matrix) else None


def read_alignment(path: PathLike) -> np.ndarray:
    if (matrix := parse_alignment(path)) is None:
        raise InputError(f"{path} is not an alignment: three rows of three numbers, ending in 0,0,1.")
    return matrix


def aligned_frame(tissue: Tissue, alignment: PathLike) -> np.ndarray:
    """From an image's pixels to the table's coordinates, by either maker's matrix. They run opposite ways."""
    (section,) = tissue.named_sections.categories
    matrix = read_alignment(alignment)
    if is_merscopes_matrix(alignment) or instrument_of(tissue, section) == "MERSCOPE":
        scale = microns_per_unit(tissue, section)
        return scaling(1 / scale.microns if scale else 1) @ np.linalg.inv(matrix)
    if (morphology := instrument_frame(tissue, section)) is None:
        raise InputError(
            "alignment is for Xenium and MERSCOPE, and nothing shows that these data come from either. "
            "Give image_scale (--image-scale)."
        )
    return morphology @ matrix


def placed_by_size(tissue: Tissue, image: PathLike, pixels: Any) -> Picture:
    """Place an image that came with neither a matrix nor a scale."""
    (section,) = tissue.named_sections.categories
    if is_instruments_image(image) and (frame := instrument_frame(tissue, section)) is not None:
        return Picture("image", pixels, frame)
    if (scale := microns_per_unit(tissue, section)) is None:
        return Picture("image", pixels, np.eye(3))
    stated = microns_per_pixel(image)
    question = f"Nothing says where {image} lies: one unit of the coordinates is {scale.microns:.4g} µm, and"
    answer = "Give image_scale (--image-scale)" + " or alignment (--alignment)" * scale.is_micrometre
    if stated is None:
        if scale.is_micrometre or scale.microns > _COARSEST_PIXEL:
            raise InputError(f"{question} the image does not state the size of its pixels. {answer}.")
        return Picture("image", pixels, np.eye(3))
    if not scale.is_micrometre:
        # Coordinates that count pixels count those of this image, unless its own size says otherwise.
        if 1 / _AGREEMENT < stated / scale.microns < _AGREEMENT:
            return Picture("image", pixels, np.eye(3))
        raise InputError(
            f"{question} the image states pixels of {stated:.4g} µm. {answer}: "
            f"{scale.microns / stated:.6g} if both are right, or 1 if the coordinates count its pixels."
        )
    picture = Picture("image", pixels, scaling(stated))
    if "unaligned" in Path(image).name or share_on(picture, tissue.coordinates) < 0.9:
        raise InputError(f"{question} the image was not registered to them. {answer}.")
    tell(f"{image} was placed by its pixels of {stated:.4g} µm, with its corner at the origin.")
    return picture


def share_on(picture: Picture, coordinates: np.ndarray) -> float:
    """The share of the locations that fall on an image."""
    at = apply_affine(np.linalg.inv(picture.affine), coordinates[:, :2])
    return float(((at >= 0) & (at <= picture.pixels.shape[:0:-1])).all(axis=1).mean())

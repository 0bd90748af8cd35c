"""Read an image, after checking from its header how large it becomes."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ...core.limits import require_memory
from ..files import PathLike, read_head, reading, unpacked
from .tiff import MAX_DECODED_PIXELS, read_tiff, require_size, tiff_pixel_size

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_image(path: PathLike) -> Any:
    """Return an image as a (channel, y, x) array: dask for a tiled or very large TIFF."""
    with reading(path, "an image") as found:
        return read_tiff(found) if read_head(found, 4) in _TIFF_SIGNATURES else _read_whole(found)


def microns_per_pixel(path: PathLike) -> float | None:
    """The size of an image's pixels, if its scanner recorded it."""
    with reading(path, "an image") as found:
        return tiff_pixel_size(found) if read_head(found, 4) in _TIFF_SIGNATURES else None


def _read_whole(path: Path) -> Any:
    from PIL import Image

    # Pillow's own limit is below the size of an ordinary Visium scan, and ours takes its place.
    theirs = Image.MAX_IMAGE_PIXELS
    Image.MAX_IMAGE_PIXELS = None
    try:
        opened = Image.open(unpacked(path), formats=["PNG", "JPEG", "JPEG2000", "BMP", "WEBP"])
    finally:
        Image.MAX_IMAGE_PIXELS = theirs
    with opened as image:
        require_size(path, math.prod(image.size), MAX_DECODED_PIXELS, "Save it as a tiled TIFF.")
        require_memory(3 * len(image.getbands()) * math.prod(image.size), f"Decoding {path}")
        is_plain = image.mode in ("L", "I", "I;16", "F", "RGB", "RGBA")
        colours = "RGBA" if image.has_transparency_data else "RGB"
        pixels = np.asarray(image if is_plain else image.convert(colours))
    return np.atleast_3d(pixels).transpose(2, 0, 1)

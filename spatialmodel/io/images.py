"""Read an image, after checking from its header how large it becomes."""

import math
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.limits import require_memory
from .files import PathLike, reading

MAX_DECODED_PIXELS = 500_000_000  # at once: a whole PNG or JPEG, or one tile or strip of a TIFF
MAX_TIFF_PIXELS = 40_000_000_000
_CHUNK = 2_048
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_image(path: PathLike) -> Any:
    """Return an image as a (channel, y, x) array: dask for a tiled or very large TIFF."""
    with reading(path, "an image") as found:
        with found.open("rb") as stream:
            is_tiff = stream.read(4) in _TIFF_SIGNATURES
        return _read_tiff(found) if is_tiff else _read_whole(found)


def _check_size(path: Path, pixels: int, limit: int, advice: str) -> None:
    if pixels > limit:
        raise InputError(f"{path} expands to {pixels:,} pixels, past the limit of {limit:,}. {advice}")


def _read_whole(path: Path) -> Any:
    from PIL import Image

    # Pillow's own limit is below the size of an ordinary Visium scan, and ours takes its place.
    theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        opened = Image.open(path, formats=["PNG", "JPEG", "JPEG2000", "BMP", "WEBP"])
    finally:
        Image.MAX_IMAGE_PIXELS = theirs
    with opened as image:
        _check_size(path, math.prod(image.size), MAX_DECODED_PIXELS, "Save it as a tiled TIFF.")
        require_memory(3 * len(image.getbands()) * math.prod(image.size), f"Decoding {path}")
        is_plain = image.mode in ("L", "I", "I;16", "F", "RGB", "RGBA")
        colours = "RGBA" if image.has_transparency_data else "RGB"
        pixels = np.asarray(image if is_plain else image.convert(colours))
    return np.atleast_3d(pixels).transpose(2, 0, 1)


def _read_tiff(path: Path) -> Any:
    import dask.array as da
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        series, page = tiff.series[0], tiff.series[0].keyframe
        shape = (len(series.pages) * page.samplesperpixel, page.imagelength, page.imagewidth)
        piece = _piece(page)
        _check_size(path, shape[1] * shape[2], MAX_TIFF_PIXELS, "Crop it to the tissue.")
        _check_size(path, math.prod(piece) * math.ceil(shape[0] / 4), MAX_DECODED_PIXELS, "Save it in tiles.")
        if np.add(page.dataoffsets, page.databytecounts).max() > tiff.filehandle.size:
            raise InputError(f"{path} is cut short.")
        if len(series.axes) > 3:
            raise InputError(f"{path} has the axes {series.axes}. Save one plane of it.")
        if not page.is_tiled and math.prod(shape) <= 3 * MAX_DECODED_PIXELS:
            require_memory(2 * math.prod(shape) * series.dtype.itemsize, f"Decoding {path}")
            return _read_window(path, (0, shape[1]), (0, shape[2]))
    chunks = da.core.normalize_chunks((-1, *(max(_CHUNK, side) for side in piece)), shape)
    read = partial(_read_block, path.resolve())
    return da.map_blocks(read, chunks=chunks, dtype=series.dtype, meta=np.empty((0, 0, 0), series.dtype))


def _piece(page: Any) -> tuple[int, int]:
    """The height and width of a tile or a strip."""
    return page.tilelength or page.rowsperstrip, page.tilewidth or page.imagewidth


def _read_block(path: Path, block_info: Any) -> np.ndarray:
    return _read_window(path, *block_info[None]["array-location"][1:])


def _read_window(path: Path, ys: tuple[int, int], xs: tuple[int, int]) -> np.ndarray:
    """Decode the pieces under a window. The file is opened anew, so that a worker can do it."""
    import tifffile

    planes = []
    with tifffile.TiffFile(path) as opened:
        tiff: Any = opened
        first = tiff.series[0].keyframe
        (height, width), (n_planes, _, length, breadth, n_samples) = _piece(first), first.shaped
        grid = (n_planes, math.ceil(length / height), math.ceil(breadth / width))
        rows = range(ys[0] // height, math.ceil(ys[1] / height))
        columns = range(xs[0] // width, math.ceil(xs[1] / width))
        for page, plane in product(tiff.series[0].pages, range(n_planes)):
            whole = np.zeros((len(rows) * height, len(columns) * width, n_samples), first.dtype)
            for (i, row), (j, column) in product(enumerate(rows), enumerate(columns)):
                index = int(np.ravel_multi_index((plane, row, column), grid))
                tiff.filehandle.seek(page.dataoffsets[index])
                if stored := tiff.filehandle.read(page.databytecounts[index]):
                    piece = first.decode(stored, index, jpegtables=page.jpegtables)[0][0]
                    whole[i * height :, j * width :][: piece.shape[0], : piece.shape[1]] = piece
            planes.append(whole[ys[0] % height :, xs[0] % width :][: ys[1] - ys[0], : xs[1] - xs[0]])
    return (planes[0] if len(planes) == 1 else np.dstack(planes)).transpose(2, 0, 1)

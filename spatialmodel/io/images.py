"""Read an image, after checking from its header how large it becomes."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from .files import PathLike, reading

MAX_DECODED_PIXELS = 500_000_000  # at once: a whole PNG or JPEG, or one tile or strip of a TIFF
MAX_TIFF_PIXELS = 40_000_000_000
_CHUNK = 2_048
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_image(path: PathLike) -> Any:
    """Return an image as a (channel, y, x) array: dask for a TIFF, which is read tile by tile."""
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
        is_plain = image.mode in ("L", "I", "I;16", "F", "RGB", "RGBA")
        colours = "RGBA" if image.has_transparency_data else "RGB"
        pixels = np.asarray(image if is_plain else image.convert(colours))
    return np.atleast_3d(pixels).transpose(2, 0, 1)


@dataclass(frozen=True)
class _TiffPlane:
    """Opens the file for each read, so that it holds no handle and can be sent to a worker."""

    path: Path
    shape: tuple[int, ...]
    dtype: Any
    ndim: int

    def __getitem__(self, window: Any) -> Any:
        import tifffile

        return tifffile.imread(self.path, level=0, selection=window)


def _read_tiff(path: Path) -> Any:
    import dask.array as da
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        series, page = tiff.series[0], tiff.series[0].keyframe
        axes, shape, dtype = series.axes, series.shape, series.dtype
        pixels = page.imagelength * page.imagewidth
        _check_size(path, pixels, MAX_TIFF_PIXELS, "Crop it to the tissue.")
        height, width = page.tilelength or page.rowsperstrip, page.tilewidth or page.imagewidth
        _check_size(path, height * width, MAX_DECODED_PIXELS, "Save it in tiles.")
        ends = np.add(page.dataoffsets, page.databytecounts)
        if ends.max() > tiff.filehandle.size:
            raise InputError(f"{path} is cut short.")
    if len(axes) > 3:
        raise InputError(f"{path} has the axes {axes}. Save one plane of it.")
    plane = _TiffPlane(path.resolve(), shape, dtype, len(shape))
    chunks = tuple({"Y": max(_CHUNK, height), "X": max(_CHUNK, width)}.get(axis, -1) for axis in axes)
    lazy = da.from_array(plane, chunks, name=False, meta=np.empty((0,) * len(shape), dtype))
    if len(axes) == 2:
        return lazy[None]
    return da.moveaxis(lazy, [axes.index("Y"), axes.index("X")], [1, 2])

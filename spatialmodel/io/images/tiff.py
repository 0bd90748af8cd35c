"""TIFF and the scanners' formats built on it. tifffile decodes them, and the colours become RGB."""

import math
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.limits import require_memory
from ..files import unpacked

MAX_DECODED_PIXELS = 500_000_000  # at once: a whole PNG or JPEG, or one tile or strip of a TIFF
MAX_TIFF_PIXELS = 40_000_000_000
_CHUNK = 2_048
_MICRONS = {"nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "micron": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_JPEG = (6, 7, 33007, 34892)  # The compressions whose decoder turns YCbCr into RGB itself.


def require_size(path: Path, pixels: int, limit: int, advice: str) -> None:
    if pixels > limit:
        raise InputError(f"{path} expands to {pixels:,} pixels, past the limit of {limit:,}. {advice}")


def read_tiff(path: Path) -> Any:
    """Return the slide in a TIFF file as (channel, y, x): dask if it is tiled or very large."""
    import dask.array as da
    import tifffile

    with tifffile.TiffFile(unpacked(path)) as tiff:
        series = _slide(tiff)
        page = series.keyframe
        piece = _piece(page)
        n_values = series.size
        n_pixels = page.imagelength * page.imagewidth
        require_size(path, n_pixels, MAX_TIFF_PIXELS, "Crop it to the tissue.")
        n_pieces = math.ceil(n_values / n_pixels / 4)
        require_size(path, math.prod(piece) * n_pieces, MAX_DECODED_PIXELS, "Save it in tiles.")
        _require_whole(path, series)
        if path.suffix == ".gz" or (not page.is_tiled and n_values <= 3 * MAX_DECODED_PIXELS):
            require_memory(3 * series.nbytes, f"Decoding {path}")
            pixels = np.moveaxis(series.asarray(), [series.axes.index(axis) for axis in "YX"], [-2, -1])
            return _as_colours(pixels.reshape(-1, *pixels.shape[-2:]), series)
        corner = _as_colours(np.zeros((n_values // n_pixels, 1, 1), series.dtype), series)
    shape = (len(corner), page.imagelength, page.imagewidth)
    chunks = da.core.normalize_chunks((-1, *(side * math.ceil(_CHUNK / side) for side in piece)), shape)
    return da.map_blocks(partial(_read_block, path.resolve()), chunks=chunks, meta=corner[:0, :0, :0])


def tiff_pixel_size(path: Path) -> float | None:
    """The micrometres in a pixel, where a microscope wrote them. Others' dots per inch mean nothing."""
    import tifffile

    with tifffile.TiffFile(unpacked(path)) as tiff:
        page = _slide(tiff).keyframe
        if tiff.is_ome:
            from xml.etree.ElementTree import fromstring

            for pixels in fromstring(tiff.ome_metadata or "<none/>").iterfind(".//{*}Pixels"):
                unit = _MICRONS.get(pixels.get("PhysicalSizeXUnit", "µm"))
                if unit and int(pixels.get("SizeX", 0)) == page.imagewidth:
                    return float(pixels.get("PhysicalSizeX", 0)) * unit or None
            return None
        if tiff.is_svs:
            return float(page.description.partition("|MPP =")[2].partition("|")[0] or 0) or None
        if tiff.is_ndpi or tiff.is_qpi:
            return float(1 / page.get_resolution(tifffile.RESUNIT.MICROMETER)[0])
        unit = _MICRONS.get((tiff.imagej_metadata or {}).get("unit", ""))
        return None if unit is None else float(unit / page.get_resolution()[0])


def _slide(tiff: Any) -> Any:
    """The largest image in the file. The others are its label, an overview or a thumbnail."""
    return max(tiff.series, key=lambda series: series.keyframe.imagelength * series.keyframe.imagewidth)


def _require_whole(path: Path, series: Any) -> None:
    """tifffile would fill what is missing with zeros."""
    if len(series.axes) > 3:
        raise InputError(f"{path} has the axes {series.axes}. Save one plane of it.")
    for page in series.pages:
        if page is None:
            raise InputError(f"{path} is one of several files, and another is missing from its folder.")
        if np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
            raise InputError(
                f"{page.parent.filehandle.path if page.parent is not series.parent else path} is cut short."
            )


def _piece(page: Any) -> tuple[int, int]:
    """The height and width of a tile or a strip."""
    return page.tilelength or page.rowsperstrip, page.tilewidth or page.imagewidth


def _read_block(path: Path, block_info: Any) -> np.ndarray:
    """Decode a block, which begins where a tile does. The file is opened anew, so that a worker can do it."""
    import tifffile

    _, ys, xs = block_info[None]["array-location"]
    with tifffile.TiffFile(path) as tiff:
        series = _slide(tiff)
        return _as_colours(np.concatenate([_read_tiles(page, ys, xs) for page in series.pages]), series)


def _read_tiles(page: Any, ys: tuple[int, int], xs: tuple[int, int]) -> np.ndarray:
    """One page's (sample, y, x). tifffile's zarr store would do this, but breaks with a newer zarr."""
    layout = page.keyframe
    height, width = _piece(layout)
    n_planes, _, length, breadth, n_samples = layout.shaped
    grid = (n_planes, math.ceil(length / height), math.ceil(breadth / width))
    rows = range(ys[0] // height, math.ceil(ys[1] / height))
    columns = range(xs[0] // width, math.ceil(xs[1] / width))
    block = np.zeros((n_planes, n_samples, len(rows) * height, len(columns) * width), layout.dtype)
    with Path(page.parent.filehandle.path).open("rb") as stream:
        for plane, row, column in product(range(n_planes), rows, columns):
            index = int(np.ravel_multi_index((plane, row, column), grid))
            stream.seek(page.dataoffsets[index])
            if stored := stream.read(page.databytecounts[index]):
                tile = layout.decode(stored, index, jpegtables=page.jpegtables, jpegheader=layout.jpegheader)[
                    0
                ][0]
                corner = block[plane, :, row * height - ys[0] :, column * width - xs[0] :]
                corner[:, : tile.shape[0], : tile.shape[1]] = tile.transpose(2, 0, 1)
    return block.reshape(-1, *block.shape[2:])[:, : ys[1] - ys[0], : xs[1] - xs[0]]


def _as_colours(pixels: np.ndarray, series: Any) -> np.ndarray:
    """Turn the stored (sample, y, x) into grey or RGB, followed by any alpha."""
    page = series.keyframe
    top = 1 if pixels.dtype.kind == "f" else 2 ** int(np.max(page.bitspersample)) - 1
    space = page.photometric.name
    if space == "PALETTE":
        colours = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
        return colours.astype(np.uint8)[:, pixels[0]]
    if pixels.dtype.kind in "bu" and top < 255:
        pixels = (pixels * (255 / top)).round().astype(np.uint8)
        top = 255
    if space in ("RGB", "MINISBLACK") or (space == "YCBCR" and _is_rgb_already(page)):
        return pixels
    if space == "MINISWHITE":
        n_colours = len(pixels) - len(page.extrasamples)
        return np.concatenate([top - pixels[:n_colours], pixels[n_colours:]])
    if space == "SEPARATED" and len(pixels) >= 4:
        inks = pixels[:4] / np.float32(top)
        rgb = (1 - inks[:3]) * (1 - inks[3])
    elif space == "YCBCR":
        rgb = _from_ycbcr(pixels[:3], top, page)
    elif space in ("CIELAB", "ICCLAB"):
        rgb = _from_lab(pixels[:3], top, is_signed=space == "CIELAB")
    else:
        raise InputError(f"{series.parent.filename} has the colour space {space}. Save it as RGB.")
    alpha = pixels[4 if space == "SEPARATED" else 3 :]
    rgb = rgb.clip(0, 1) * top
    return np.concatenate([(rgb if top == 1 else rgb.round()).astype(pixels.dtype), alpha])


def _is_rgb_already(page: Any) -> bool:
    return page.compression in _JPEG and page.planarconfig == 1


def _from_ycbcr(pixels: np.ndarray, top: int, page: Any) -> np.ndarray:
    """Section 21 of the TIFF 6.0 specification."""

    def ratios(tag: str, default: list[float]) -> np.ndarray:
        stated = page.tags.valueof(tag)
        return np.array(default if stated is None else np.divide(stated[::2], stated[1::2]), np.float32)

    red, green, blue = ratios("YCbCrCoefficients", [0.299, 0.587, 0.114])
    middle = (top + 1) / 2
    black, white = ratios("ReferenceBlackWhite", [0, top, middle, top, middle, top]).reshape(3, 2).T
    spans = (white - black) * np.array([1, top / (middle - 1), top / (middle - 1)], np.float32)
    luma, to_blue, to_red = (pixels - black[:, None, None]) / spans[:, None, None]
    r = luma + to_red * (2 - 2 * red)
    b = luma + to_blue * (2 - 2 * blue)
    return np.stack([r, (luma - red * r - blue * b) / green, b])


def _from_lab(pixels: np.ndarray, top: int, *, is_signed: bool) -> np.ndarray:
    import warnings

    from skimage.color import lab2rgb

    middle = (top + 1) / 2
    opposed = pixels[1:].astype(np.float32)
    opposed = (opposed + middle) % (top + 1) - middle if is_signed else opposed - middle
    lab = np.concatenate([pixels[:1] * np.float32(100 / top), opposed * np.float32(128 / middle)])
    with warnings.catch_warnings(action="ignore"):  # of colours that RGB cannot show
        return lab2rgb(lab, channel_axis=0)

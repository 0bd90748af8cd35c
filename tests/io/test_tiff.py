"""One picture in every colour space and container."""

import gzip
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage.color import rgb2lab

import spatialmodel as sm
from spatialmodel.io.images.reading import microns_per_pixel, read_image

Y, X = np.mgrid[:48, :64]
RGB = np.dstack([120 + 2 * X, 60 + 3 * Y, 220 - X - Y]).astype(np.uint8) // 16 * 16


def converted(mode):
    return np.asarray(Image.fromarray(RGB).convert(mode))


def palette():
    colours, indices = np.unique(RGB.reshape(-1, 3), axis=0, return_inverse=True)
    colormap = np.zeros((3, 256), np.uint16)
    colormap[:, : len(colours)] = colours.T.astype(np.uint16) * 257
    return {"data": indices.reshape(Y.shape).astype(np.uint8), "photometric": "palette", "colormap": colormap}


def with_black():
    brightest = RGB.max(axis=2, keepdims=True)
    return np.dstack([255 - RGB / brightest * 255, 255 - brightest]).round().astype(np.uint8)


SPACES = {
    "palette": (palette(), 0),
    "CMY": ({"data": converted("CMYK"), "photometric": "separated"}, 0),
    "CMYK": ({"data": with_black(), "photometric": "separated"}, 1),
    "YCbCr": ({"data": converted("YCbCr"), "photometric": "ycbcr", "subsampling": (1, 1)}, 3),
    "JPEG": (
        {"data": RGB, "compression": "jpeg", "compressionargs": {"level": 100}, "subsampling": (1, 1)},
        4,
    ),
    "Lab": (
        {"data": (rgb2lab(RGB) * [2.55, 1, 1]).round().astype(int).astype(np.uint8), "photometric": "cielab"},
        4,
    ),
    "planes": ({"data": RGB.transpose(2, 0, 1), "photometric": "rgb", "planarconfig": "separate"}, 0),
}


@pytest.mark.parametrize("tile", [None, (16, 32)])
@pytest.mark.parametrize(("options", "tolerance"), SPACES.values(), ids=SPACES)
def test_every_colour_space_reads_as_rgb(tmp_path, monkeypatch, options, tolerance, tile):
    monkeypatch.setattr("spatialmodel.io.images.tiff._CHUNK", 20)
    tifffile.imwrite(tmp_path / "a.tif", tile=tile, **options)
    pixels = np.asarray(read_image(tmp_path / "a.tif"))
    assert pixels.dtype == np.uint8
    np.testing.assert_allclose(pixels.transpose(1, 2, 0).astype(int), RGB, atol=tolerance)


def test_white_as_zero_and_a_packed_file(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", 255 - RGB[..., 0], photometric="miniswhite")
    (tmp_path / "a.tif.gz").write_bytes(gzip.compress((tmp_path / "a.tif").read_bytes()))
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif.gz")[0], RGB[..., 0])


def test_the_slide_is_read_and_not_its_label_and_gives_its_scale(table, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(RGB[:9, :9], metadata={"Name": "label", "PhysicalSizeX": 30})
        tiff.write(RGB, tile=(16, 16), metadata={"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"})
    sm.write(table, tmp_path / "a.h5ad")
    sdata = sm.read(tmp_path / "a.h5ad", image=tmp_path / "a.ome.tif", image_scale=0.5)
    np.testing.assert_array_equal(sdata["image"].transpose("y", "x", "c"), RGB)
    assert sdata["table"].uns["microns_per_unit"] == pytest.approx(0.125)
    tifffile.imwrite(tmp_path / "print.tif", RGB, resolution=(300, 300))
    assert microns_per_pixel(tmp_path / "print.tif") is None


@pytest.mark.parametrize("tile", [None, (16, 16)])
def test_an_ome_tiff_with_a_file_for_each_channel(tmp_path, tile):
    planes = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="c{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in range(3)
    )
    for c in range(3):
        description = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{c}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" '
            'SizeX="64" SizeY="48" '
            f'SizeC="3" SizeZ="1" SizeT="1">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(
            tmp_path / f"c{c}.ome.tif", RGB[..., c], description=description, metadata=None, tile=tile
        )
    np.testing.assert_array_equal(read_image(tmp_path / "c0.ome.tif"), RGB.transpose(2, 0, 1))
    (tmp_path / "c2.ome.tif").unlink()
    with pytest.raises(sm.InputError, match="another is missing"):
        read_image(tmp_path / "c0.ome.tif")


def test_ndpi(tmp_path):
    """Hamamatsu stores one JPEG stream, and lists where each of its restart intervals begins."""
    Image.fromarray(RGB).save(tmp_path / "a.jpg", quality=100, subsampling=0, restart_marker_blocks=4)
    stream = (tmp_path / "a.jpg").read_bytes()
    first = stream.index(b"\xff\xda") + 14
    starts = [first] + [
        at + 2 for at in range(first, len(stream) - 1) if stream[at] == 255 and 208 <= stream[at + 1] < 216
    ]
    extra = struct.pack(f"<3H2x2I12s{len(starts)}I", 8, 8, 8, 40_000, 1, b"Hamamatsu", *starts)
    at = 12 + len(stream)
    tags = [
        (256, 4, 1, 64),
        (257, 4, 1, 48),
        (258, 3, 3, at),
        (259, 3, 1, 7),
        (262, 3, 1, 6),
        (271, 2, 10, at + 16),
    ]
    tags += [(273, 4, 1, 12), (277, 3, 1, 3), (278, 4, 1, 48), (279, 4, 1, len(stream)), (282, 5, 1, at + 8)]
    tags += [
        (283, 5, 1, at + 8),
        (296, 3, 1, 3),
        (65420, 4, 1, 1),
        (65421, 11, 1, 0x42200000),
        (65426, 4, len(starts), at + 28),
    ]
    directory = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
    content = (
        b"II*\0" + struct.pack("<Q", at + len(extra)) + stream + extra + directory + bytes(8 + 4 * len(tags))
    )
    (tmp_path / "a.ndpi").write_bytes(content)
    pixels = read_image(tmp_path / "a.ndpi")
    assert hasattr(pixels, "dask")
    np.testing.assert_array_equal(pixels, imagecodecs.jpeg8_decode(stream).transpose(2, 0, 1))
    assert microns_per_pixel(tmp_path / "a.ndpi") == pytest.approx(0.25)

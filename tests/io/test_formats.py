"""Stores, h5ad files, 10x folders and images, alone and as several sections."""

import gzip
import json
import pickle
import shutil
import struct
import subprocess
import sys
import zlib
from types import SimpleNamespace

import anndata
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import spatialmodel as sm
from spatialmodel.data.tissue import Tissue
from spatialmodel.io.files import read_json
from spatialmodel.io.images.reading import read_image
from spatialmodel.io.stores.opening import quiet_libraries

PIXELS = np.random.default_rng(0).integers(0, 255, (40, 50, 3), np.uint8)
SCALES = {"spot_diameter_fullres": 6.0, "tissue_hires_scalef": 0.5, "tissue_lowres_scalef": 0.1}


def assert_same(sdata, table):
    tissue = Tissue.of(sdata)
    assert list(tissue.table.obs_names) == list(table.obs_names)
    assert list(tissue.table.var_names) == list(table.var_names)
    np.testing.assert_array_equal(tissue.counts.select().toarray(), table.X.toarray())
    np.testing.assert_array_equal(tissue.coordinates, table.obsm["spatial"])


@pytest.mark.parametrize(
    ("inner", "positions", "matrix"),
    [
        ("outs", "tissue_positions_list.csv", "filtered_feature_bc_matrix.h5"),
        (".", "tissue_positions.csv", "filtered_feature_bc_matrix"),
        (".", "tissue_positions.csv", "V1_Brain_raw_feature_bc_matrix.h5"),
        ("outs/binned_outputs/square_016um", "tissue_positions.parquet", "filtered_feature_bc_matrix.h5"),
    ],
)
def test_space_ranger(table, tmp_path, inner, positions, matrix, write_visium):
    write_visium(table, tmp_path / inner, positions, matrix)
    sdata = sm.read(tmp_path)
    assert_same(sdata, table)
    assert_same(sm.read(tmp_path / inner / matrix), table)
    np.testing.assert_array_equal(sdata["hires"].transpose("y", "x", "c"), PIXELS)
    np.testing.assert_allclose(Tissue.of(sdata).affine("hires"), np.diag([2, 2, 1]))
    assert set(sdata["locations"]["radius"]) == {3}
    assert sdata["table"].uns["microns_per_unit"] == pytest.approx(10)


def test_visium_hd_offers_its_bin_sizes(table, tmp_path, write_visium):
    for size, n in [(2, 20), (8, 12), (16, 7)]:
        write_visium(table[:n], tmp_path / f"binned_outputs/square_{size:03}um", "tissue_positions.parquet")
    assert [sm.read(tmp_path, bin_size=size)["table"].n_obs for size in (2, None, 16)] == [20, 12, 7]
    with pytest.raises(sm.InputError, match="bin_size from 2, 8, 16"):
        sm.read(tmp_path, bin_size=4)


@pytest.mark.parametrize(
    ("name", "shape", "barcode", "xy"),
    [
        ("seurat_visium_v1", (2695, 100), "AAACAAGTATCTCCCA-1", [8501, 7475]),
        ("sfe_spaceranger_v2", (12, 5), "GTGGCGTGCACCAGAG-1", [19828, 3932]),
        ("visiumio_raw_matrix", (50, 49), "AAACAAGTATCTCCCA-1", [8230, 7237]),
        ("visiumio_hd", (10, 10), "s_002um_00700_02130-1", [5556.658309, 5393.048694]),
    ],
)
def test_real_space_ranger_folders(shared, name, shape, barcode, xy):
    table = sm.read(shared / "data/spaceranger" / name)["table"]
    assert table.shape == shape
    np.testing.assert_allclose(table[barcode].obsm["spatial"][0], xy)


@pytest.mark.parametrize("cells", ["cells.parquet", "cells.csv.gz"])
def test_xenium_marks_controls_and_places_its_stain(table, tmp_path, cells, write_matrix):
    write_matrix(
        table, tmp_path / "cell_feature_matrix.h5", ["Gene Expression"] * 5 + ["Negative Control Probe"]
    )
    frame = pd.DataFrame(table.obsm["spatial"], columns=["x_centroid", "y_centroid"])
    frame = frame.assign(cell_id=list(table.obs_names))[::-1]
    (frame.to_parquet if cells.endswith("parquet") else frame.to_csv)(tmp_path / cells, index=False)
    (tmp_path / "experiment.xenium").write_text('{"pixel_size": 0.25}')
    (tmp_path / "a_he_imagealignment.csv").write_text("0,4,8\n4,0,0\n0,0,1\n")
    tifffile.imwrite(tmp_path / "a_he_image.ome.tif", PIXELS, tile=(16, 16), photometric="rgb")
    sdata = sm.read(tmp_path)
    assert list(sdata["table"].var["is_gene"]) == [True] * 5 + [False]
    np.testing.assert_array_equal(sdata["table"].X.toarray(), table.X.toarray())
    np.testing.assert_array_equal(Tissue.of(sdata).coordinates, table.obsm["spatial"])
    np.testing.assert_allclose(Tissue.of(sdata).affine("image"), [[0, 1, 2], [1, 0, 0], [0, 0, 1]])


def test_scanpys_layout_with_two_libraries(table, tmp_path):
    table.obs["library_id"] = np.repeat(["left slide", "right"], 10)
    table.obs["Cell type"] = "T/NK"
    libraries = {"left slide": (0.5, PIXELS), "right": (0.25, PIXELS[::-1])}
    table.uns["spatial"] = {
        name: {"images": {"hires": pixels / 255}, "scalefactors": SCALES | {"tissue_hires_scalef": scale}}
        for name, (scale, pixels) in libraries.items()
    }
    sm.write(table, tmp_path / "a.h5ad")
    sdata = sm.read(tmp_path / "a.h5ad")
    assert_same(sdata, table)
    assert set(Tissue.of(sdata).obs("Cell type")) == {"T/NK"}
    assert {"hires_left_slide", "hires_right"} == set(sdata.images)
    for name, (scale, pixels) in libraries.items():
        for data in (table, sdata):
            picture = Tissue.of(data).images(name)[0]
            np.testing.assert_allclose(np.moveaxis(picture.pixels, 0, -1), pixels / 255)
            assert picture.affine[0, 0] == pytest.approx(1 / scale)


def test_an_anndata_store_and_coordinates_in_obs(table, tmp_path):
    bare = anndata.AnnData(table.X, table.obs.assign(x=table.obsm["spatial"][:, 0]), table.var)
    bare.obs["Y"] = table.obsm["spatial"][:, 1]
    with quiet_libraries():
        bare.write_zarr(tmp_path / "a.zarr")
    assert_same(sm.read(tmp_path / "a.zarr"), table)


@pytest.fixture
def extras(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "slide.png")
    (tmp_path / "nuclei.csv").write_text("x,y,nucleus_class\n5,6,T/NK\n30,20,Tumor cell\n")
    return {"image": tmp_path / "slide.png", "nuclei": tmp_path / "nuclei.csv"}


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
def test_an_image_and_nuclei_are_placed(table, tmp_path, extras, name):
    table.obsm["spatial"] *= 100
    sm.write(table, tmp_path / name)
    with pytest.raises(sm.InputError, match=r"0% of the locations fall on the image.*image_scale"):
        sm.read(tmp_path / name, **extras)
    tissue = Tissue.of(sm.read(tmp_path / name, image_scale=0.01, **extras))
    np.testing.assert_allclose(tissue.affine("image"), np.diag([100, 100, 1]))
    assert tissue.points("nuclei").to_numpy().tolist() == [[5, 6, "T/NK"], [30, 20, "Tumor cell"]]


@pytest.mark.parametrize("backed", [False, True])
def test_several_inputs_are_sections_that_record_their_panels(table, tmp_path, extras, caplog, backed):
    other = table[:15, [4, 1, 0, 3]].copy()
    other.var_names = other.var_names.str.lower()
    paths = [tmp_path / "one.h5ad", tmp_path / "two.zarr"]
    sm.write(table, paths[0])
    sm.write(other, paths[1])
    sdata = sm.read(paths, nuclei=[None, extras["nuclei"]], image=[extras["image"], None], backed=backed)
    tissue, dense = Tissue.of(sdata), table.X.toarray()
    assert "Only 4 of the 6 genes were measured in every section" in caplog.text
    assert list(tissue.genes) == list(table.var_names)
    assert tissue.measured.tolist() == [[True] * 6, [True, True, False, True, True, False]]
    expected = np.vstack([dense, dense[:15] * tissue.measured[1]])
    np.testing.assert_array_equal(tissue.counts.select().toarray(), expected)
    assert list(tissue.sections) == ["one"] * 20 + ["two"] * 15
    assert list(tissue.table.obs_names[[0, 20]]) == ["s0-one", "s0-two"]
    assert (len(tissue.images("one")), len(tissue.images("two")), len(tissue.points("nuclei", "two"))) == (
        1,
        0,
        2,
    )


def test_what_several_inputs_do_not_share_is_reported(table, tmp_path, caplog):
    paths = [tmp_path / "one.h5ad", tmp_path / "two.h5ad"]
    sm.write(table, paths[0])
    table.obsm["composition"] = pd.DataFrame({"T cell": 1}, table.obs_names)
    sm.write(table, paths[1])
    assert "composition" not in sm.read(paths)["table"].obsm
    assert "Only some of the inputs have a composition" in caplog.text
    table.var_names = list("abcdef")
    sm.write(table, paths[1])
    with pytest.raises(sm.InputError, match="share only 0 genes"):
        sm.read(paths)


def test_sections_are_named_by_the_part_of_their_paths_that_differs(table, tmp_path, write_visium):
    write_visium(table, tmp_path / "patient 1/outs")
    shutil.copytree(tmp_path / "patient 1", tmp_path / "patient 2")
    sdata = sm.read([tmp_path / "patient 1/outs", tmp_path / "patient 2/outs"])
    assert set(sdata.images) == {"hires_patient_1", "hires_patient_2"}


def test_wrong_paths_and_truncated_files_give_one_line(table, tmp_path, write_visium):
    sm.write(table, tmp_path / "a.h5ad")
    write_visium(table, tmp_path / "visium")
    for path in (tmp_path / "a.h5ad", tmp_path / "visium/filtered_feature_bc_matrix.h5"):
        path.write_bytes(path.read_bytes()[:3_000])
    cases = {"a.h5ad": "truncated", "visium": "truncated", "none": "does not exist", "empty": "not a zarr"}
    (tmp_path / "empty").mkdir()
    for name, cause in cases.items():
        with pytest.raises(sm.InputError, match=rf"^[^\n]*{cause}[^\n]*$"):
            sm.read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize(
    "pixels", [PIXELS, np.dstack([PIXELS, PIXELS[..., :1]]), PIXELS[..., 0].astype(np.uint16) * 257]
)
def test_images_keep_their_pixels(tmp_path, name, pixels):
    Image.fromarray(pixels).save(tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name), np.atleast_3d(pixels).transpose(2, 0, 1))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:1_000])
    with pytest.raises(sm.InputError, match=r"truncated|cut short"):
        read_image(tmp_path / name)


@pytest.mark.parametrize(
    "layout",
    [
        {"tile": (16, 32), "photometric": "rgb", "planarconfig": "separate"},
        {"tile": (16, 16), "photometric": "minisblack", "compression": "lzw"},
        {"rowsperstrip": 7, "photometric": "minisblack"},
    ],
)
def test_tiff_layouts_give_the_same_pixels(tmp_path, monkeypatch, layout):
    monkeypatch.setattr("spatialmodel.io.images.tiff._CHUNK", 20)
    tifffile.imwrite(tmp_path / "a.tif", PIXELS.transpose(2, 0, 1), **layout)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), PIXELS.transpose(2, 0, 1))


def test_a_tiff_pyramid_is_read_by_windows_and_saved(table, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(PIXELS, tile=(16, 16), subifds=1, compression="zlib")
        tiff.write(PIXELS[::2, ::2], tile=(16, 16), subfiletype=1)
    window = pickle.loads(pickle.dumps(read_image(tmp_path / "a.ome.tif")))[1, 5:30, 20:]
    np.testing.assert_array_equal(window, PIXELS[5:30, 20:, 1])
    sm.write(table, tmp_path / "a.h5ad")
    sm.write(sm.read(tmp_path / "a.h5ad", image=tmp_path / "a.ome.tif"), tmp_path / "a.zarr")
    np.testing.assert_array_equal(sm.read(tmp_path / "a.zarr")["image"].transpose("y", "x", "c"), PIXELS)


CAPPED = """
import resource, sys
import PIL.Image, dask.array, psutil, tifffile
from spatialmodel.core.errors import InputError
from spatialmodel.io.files import read_json
from spatialmodel.io.images.reading import read_image

cap = psutil.Process().memory_info().vms + 2**29
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for name in sys.argv[1:]:
    try:
        (read_json if name.endswith("json") else read_image)(name)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_oversized_files_are_refused_under_a_memory_cap(tmp_path):
    Image.new("L", (1, 1)).save(tmp_path / "huge.png")
    small = (tmp_path / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + small[24:29]
    (tmp_path / "huge.png").write_bytes(
        small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    )
    tifffile.imwrite(tmp_path / "huge.tif", shape=(30_000, 30_000), dtype=np.uint8, rowsperstrip=30_000)
    with (tmp_path / "huge.json").open("wb") as stream:
        stream.truncate(2**35)
    (tmp_path / "deep.json").write_text("[" * 200_000 + "]" * 200_000)
    (tmp_path / "packed.json").write_bytes(gzip.compress(b" " * 2**22) * 512)
    causes = {
        "huge.png": "3,600,000,000 pixels, past the limit",
        "huge.tif": "900,000,000 pixels, past the limit",
        "huge.json": "past the limit",
        "deep.json": "nested too deeply",
        "packed.json": "memory",
    }
    command = [sys.executable, "-c", CAPPED, *causes]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    for line, cause in zip(said.splitlines(), causes.values(), strict=True):
        assert cause in line


def test_small_files_that_would_fill_the_free_memory_are_refused(tmp_path, monkeypatch):
    (tmp_path / "lists.json").write_text(json.dumps([[]] * 20_000))
    (tmp_path / "text.json").write_text(json.dumps("x" * 80_000))
    for name in ("flat.png", "flat.tif"):
        Image.new("RGB", (600, 600)).save(tmp_path / name)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=2**20))
    assert len(read_json(tmp_path / "text.json")) == 80_000
    for read, name in [(read_json, "lists.json"), (read_image, "flat.png"), (read_image, "flat.tif")]:
        with pytest.raises(sm.InputError, match=rf"{name} needs about .* of memory"):
            read(tmp_path / name)

"""Counts meet their locations by id, and by row only if one file has no ids."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spatialmodel as sm
from spatialmodel.io.text.counts import read_counts
from spatialmodel.io.text.locations import read_locations
from spatialmodel.spatial.graph import measure_spacing
from spatialmodel.spatial.units import microns_per_unit

pytestmark = pytest.mark.filterwarnings("ignore:Observation names are not unique")

N = 40
RANDOM = np.random.default_rng(0)
COUNTS = pd.DataFrame(RANDOM.poisson(3, (N, 4)), columns=["ACTB", "IDS", "CD3E", "Total"])
XY = pd.DataFrame(RANDOM.uniform(0, 100, (N, 2)).round(2), columns=["x", "y"])
NUMBERS = RANDOM.permutation(N) + 99_980
SPARSE = RANDOM.choice(10**6, N, replace=False)
LONG = 112_824_700_230_101_249 + 3 * np.arange(N)
BARCODES = pd.Index(["".join(RANDOM.choice(list("ACGT"), 16)) for _ in range(N)])
FOV, CELL = np.array(np.divmod(np.arange(N), 10)) + 1
ORDER = RANDOM.permutation(N)


def joined(folder, ours, theirs, order=ORDER, counts=COUNTS):
    pd.concat([pd.DataFrame(ours), counts], axis=1).to_csv(folder / "counts.csv", index=False)
    pd.concat([pd.DataFrame(theirs), XY], axis=1).iloc[order].to_csv(folder / "places.csv", index=False)
    return read_counts(folder / "counts.csv", read_locations(folder / "places.csv"))


JOINED = {
    "other titles": ({"label": NUMBERS}, {"cell_id": NUMBERS}),
    "unknown titles": ({"nucleus": SPARSE}, {"EntityID": SPARSE}),
    "decimals": ({"cell": NUMBERS}, {"cell": NUMBERS.astype(float)}),
    "exponents": ({"label": [f"{n:.0e}" if n == 10**5 else n for n in NUMBERS]}, {"cell_id": NUMBERS}),
    "thousands": ({"cell": [f"{n:,}" for n in LONG]}, {"EntityID": LONG}),
    "long": ({"cell": LONG}, {"EntityID": LONG}),
    "within fields": ({"fov": FOV, "cell_ID": CELL}, {"cell_ID": CELL, "fov": FOV}),
    "within samples": (
        {"sample": FOV, "barcode": BARCODES[CELL]},
        {"barcode": BARCODES[CELL], "sample": FOV},
    ),
    "joined with the field": (
        {"cell": [f"{f}_{c}" for f, c in zip(FOV, CELL, strict=True)]},
        {"fov": FOV, "cell_ID": CELL},
    ),
    "a suffix here": ({"barcode": BARCODES + "_1"}, {"barcode": BARCODES}),
    "a suffix there": ({"": BARCODES + "-1"}, {"": BARCODES + "-1_1"}),
}


@pytest.mark.parametrize("ids", JOINED.values(), ids=JOINED)
def test_ids_are_joined_however_they_are_spelt(tmp_path, ids):
    table = joined(tmp_path, *ids)
    np.testing.assert_array_equal(table.obsm["spatial"], XY)
    pd.testing.assert_frame_equal(
        table.to_df().reset_index(drop=True), COUNTS, check_dtype=False, check_column_type=False
    )
    assert table.obs_names.is_unique


REFUSED = {
    "other numbers": ({"label": NUMBERS}, {"cell_id": NUMBERS + 500}),
    "unknown titles": ({"nucleus": SPARSE}, {"cell_id": NUMBERS}),
    "numbers and barcodes": ({"cell": np.arange(N) + 1}, {"barcode": BARCODES}),
    "rounded here": ({"cell": LONG // 1_000 * 1_000}, {"EntityID": LONG}),
    "rounded in both": ({"cell": ["1.12825E+17"] * N}, {"EntityID": ["1.12825E+17"] * N}),
    "no field there": ({"cell_ID": CELL, "fov": FOV}, {"cell_ID": CELL}),
    "another library": ({"barcode": BARCODES + "-1"}, {"spot": BARCODES + "-2"}),
}


@pytest.mark.parametrize(("ours", "theirs"), REFUSED.values(), ids=REFUSED)
def test_ids_that_differ_are_refused_naming_both_columns(tmp_path, ours, theirs):
    with pytest.raises(sm.InputError, match=rf"'{next(iter(theirs))}'.*counts \(column '{next(iter(ours))}"):
        joined(tmp_path, ours, theirs)


@pytest.mark.parametrize(
    "ids",
    [
        ({"barcode": BARCODES}, {"area": NUMBERS % 7}),
        ({"fov": FOV}, {"cell_id": NUMBERS}),
        ({"": np.arange(N)}, {"": np.arange(N) + 1}),
        ({"": np.arange(N) + 1}, {"barcode": BARCODES}),
    ],
)
def test_a_file_without_ids_is_joined_by_row(tmp_path, ids):
    table = joined(tmp_path, *ids, order=np.arange(N))
    np.testing.assert_array_equal(table.obsm["spatial"], XY)
    assert list(table.var_names) == list(COUNTS)


@given(
    name=st.sampled_from(["IDS", "Ids", "ID", "row", "CELL", "Name", "X", "V1", "INDEX", "SUM", "Spot"]),
    at=st.integers(0, 4),
    has_ids=st.booleans(),
)
def test_a_gene_is_kept_whatever_its_name(tmp_path_factory, name, at, has_ids):
    counts = COUNTS.rename(columns={"IDS": "GAPDH"})
    counts.insert(at, name, COUNTS["IDS"])
    ids = {"barcode": BARCODES} if has_ids else {"fov": FOV}
    table = joined(tmp_path_factory.mktemp("genes"), ids, ids, np.arange(N), counts)
    assert list(table.var_names) == list(counts)
    np.testing.assert_array_equal(table.X.toarray(), counts)


def test_annotations_among_the_counts_go_to_obs(tmp_path):
    counts = COUNTS.assign(fov=FOV, volume=XY["x"], nCount_RNA=7)
    table = joined(tmp_path, {"cell": NUMBERS}, {"cell": NUMBERS}, counts=counts)
    assert list(table.var_names) == list(COUNTS)
    assert table.obs.to_dict("list") == counts[["fov", "volume", "nCount_RNA"]].to_dict("list")


def test_ids_that_are_positions_check_a_join_by_row(tmp_path):
    ids = {"": [f"{x:g}x{y:g}" for x, y in (XY * 3 + 1_000).round(1).to_numpy()]}
    np.testing.assert_array_equal(joined(tmp_path, ids, {}, np.arange(N)).obsm["spatial"], XY)
    with pytest.raises(sm.InputError, match="another order"):
        joined(tmp_path, ids, {})


@pytest.mark.parametrize(("name", "places"), [("C2", "selection"), ("C1", "labeled_coordinates")])
def test_the_published_her2_files(shared, name, places):
    folder = shared / "data/originals"
    sdata = sm.read(folder / f"{name}.tsv.gz", folder / f"{name}_{places}.tsv")
    listed = pd.read_csv(folder / f"{name}_{places}.tsv", sep="\t").dropna(subset="x")
    listed.index = [f"{round(x)}x{round(y)}" for x, y in zip(listed["x"], listed["y"], strict=True)]
    table = sdata["table"]
    np.testing.assert_allclose(table.obsm["spatial"], listed.loc[table.obs_names, ["pixel_x", "pixel_y"]])
    with gzip.open(folder / f"{name}.tsv.gz", "rt") as counts:
        assert list(table.var_names) == counts.readline().rstrip("\n").split("\t")[1:]
    assert "IDS" in table.var_names
    if name == "C2":
        assert microns_per_unit(sm.Tissue.of(sdata)).microns == pytest.approx(0.69, 0.03)


@pytest.mark.parametrize("form", ["text", "obs", "frame", "array"])
def test_visiums_array_positions_are_hexagons(tmp_path, table, form):
    row, column = np.divmod(np.arange(100), 10)
    places = pd.DataFrame({"array_row": row, "array_col": 2 * column + row % 2}, np.arange(100).astype(str))
    data = type(table)(np.ones((100, 2)), places)
    if form == "text":
        data.to_df().add_prefix("g").to_csv(tmp_path / "counts.csv")
        places.to_csv(tmp_path / "places.csv")
        data = sm.read(tmp_path / "counts.csv", tmp_path / "places.csv")
    elif form == "obs":
        sm.write(data, tmp_path / "a.h5ad")
        data = sm.read(tmp_path / "a.h5ad")
    else:
        data.obsm["spatial"] = places if form == "frame" else places.to_numpy()
    assert measure_spacing(sm.Tissue.of(data).coordinates) == (pytest.approx(2), "hexagonal")


def test_the_names_in_a_frame_decide_which_is_x(table):
    xy = table.obsm["spatial"]
    table.obsm["spatial"] = pd.DataFrame({"imagerow": xy[:, 1], "imagecol": xy[:, 0]}, table.obs_names)
    np.testing.assert_array_equal(sm.Tissue.of(table).coordinates, xy)


def test_parquet_and_zip_are_read(tmp_path):
    COUNTS.set_axis(BARCODES).to_csv(tmp_path / "counts.csv")
    cells = XY.add_suffix("_centroid").assign(cell_id=[name.encode() for name in BARCODES], cell_area=2.5)
    cells.iloc[ORDER].to_parquet(tmp_path / "cells.parquet", index=False)
    point = '{"type": "Feature", "geometry": {"type": "Point", "coordinates": [3, 4]}, "properties": {}}'
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("export.geojson", f"[{point}]")
        archive.writestr("__MACOSX/._export.geojson", "")
    sdata = sm.read(
        tmp_path / "counts.csv", tmp_path / "cells.parquet", nuclei=tmp_path / "export.zip", nuclei_scale=2
    )
    np.testing.assert_array_equal(sdata["table"].obsm["spatial"], XY)
    assert sdata["nuclei"].compute()[["x", "y"]].to_numpy().tolist() == [[6, 8]]

"""Tissue and Counts on every layout and storage."""

from types import SimpleNamespace

import anndata
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from spatialdata import SpatialData
from spatialdata.models import Image2DModel, Labels2DModel, PointsModel
from spatialdata.transformations import Identity, Scale, Translation, set_transformation

import spatialmodel as sm
from spatialmodel.data import counts as counts_module
from spatialmodel.data.elements import apply_affine
from spatialmodel.data.tissue import Tissue, match_genes

STORAGE = {
    "csr": sp.csr_matrix,
    "csc": sp.csc_array,
    "dense": np.array,
    "uint16": lambda dense: dense.astype(np.uint16),
    "float16": lambda dense: dense.astype(np.float16),
    "int64": lambda dense: sp.csr_array(dense.astype(np.int64)),
    "dask": lambda dense: da.from_array(dense, (7, 4)),
    "dask csr": lambda dense: da.from_array(dense, (7, -1)).map_blocks(sp.csr_matrix),
    "dask csc": lambda dense: da.from_array(dense, (-1, 4)).map_blocks(sp.csc_matrix),
}


def assert_counts(data, dense):
    tissue = Tissue.of(data)
    some = np.arange(len(dense)) % 3 > 0
    np.testing.assert_array_equal(tissue.counts.select().toarray(), dense)
    np.testing.assert_array_equal(tissue.subset(some).counts.select().toarray(), dense[some])
    np.testing.assert_array_equal(tissue.counts.margins.gene_totals, dense.sum(axis=0))
    np.testing.assert_array_equal(tissue.counts.margins.location_detections, (dense > 0).sum(axis=1))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(counts_module, "BLOCK_ROWS", 6)
    monkeypatch.setattr(counts_module, "DENSE_CELLS", 24)


@pytest.mark.parametrize("store", STORAGE.values(), ids=STORAGE)
def test_every_storage_gives_the_same_counts(table, store, small_blocks):
    dense = table.X.toarray()
    table.X = store(dense)
    assert_counts(table, dense)
    assert_counts(table[::-1], dense[::-1])


@pytest.mark.parametrize("store", ["csr", "csc", "dense"])
def test_counts_on_disk(table, store, tmp_path, small_blocks):
    dense = table.X.toarray()
    table.X = STORAGE[store](dense)
    sm.write(table, tmp_path / "a.h5ad")
    sm.write(table, tmp_path / "a.zarr")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert_counts(backed, dense)
    assert_counts(backed[3:11], dense[3:11])
    backed.file.close()
    for name in ("a.h5ad", "a.zarr"):
        lazy = sm.read(tmp_path / name, backed=True)
        assert isinstance(lazy["table"].X, da.Array)
        assert_counts(lazy, dense)


def test_counts_stored_by_gene_are_loaded_only_if_they_fit(table, tmp_path, monkeypatch):
    table.X = table.X.tocsc()
    sm.write(table, tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=100))
    for data in (backed, sm.read(tmp_path / "a.h5ad")):
        with pytest.raises(sm.InputError, match=r"stored by gene.*of memory"):
            _ = Tissue.of(data).counts
    backed.file.close()


@pytest.mark.parametrize("left_out", [[3], [3, 4]], ids=["empty", "not empty"])
def test_a_subset_has_its_own_margins(table, left_out):
    dense, kept = table.X.toarray(), ~np.isin(np.arange(20), left_out)
    dense[3] = 0
    table.X = dense
    tissue = Tissue.of(table)
    source, counts = tissue.counts.source, tissue.subset(kept).counts
    assert counts.source is source
    expected = [part.sum(axis=axis) for axis in (1, 0) for part in (dense[kept], dense[kept] > 0)]
    for found, margin in zip(counts.margins, expected, strict=True):
        np.testing.assert_array_equal(found, margin)


def test_a_table_with_lazy_obs_is_refused(table, tmp_path):
    sm.write(table, tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad") as file, pytest.raises(sm.InputError, match="backed=True"):
        Tissue.of(anndata.experimental.read_lazy(file))


def test_untidy_sparse_counts_are_read_and_not_changed():
    data, indices = np.array([2, 0, 1, 3], np.float32), np.array([2, 1, 0, 2], np.int32)
    table = anndata.AnnData(sp.csr_matrix((data.copy(), indices.copy(), [0, 4]), shape=(1, 3)))
    assert Tissue.of(table).counts.select().toarray().tolist() == [[1, 0, 5]]
    assert (table.X.data.tolist(), table.X.indices.tolist()) == (data.tolist(), indices.tolist())


@pytest.mark.parametrize(
    ("value", "message"), [(-1, "negative"), (np.nan, "NaN"), (np.inf, "infinite"), (0.5, "normalised")]
)
def test_values_that_are_not_counts_are_refused_naming_where_counts_are(table, value, message):
    table.raw = table.copy()
    table.layers["umi"], table.layers["scaled"] = table.X.copy(), table.X / 3
    table.X.data[-1] = value
    with pytest.raises(sm.InputError, match=rf"{message}.*Counts are in layer='umi' or raw"):
        _ = Tissue.of(table).counts


def test_empty_tables_are_refused(table):
    with pytest.raises(sm.InputError, match="no rows"):
        Tissue.of(table[:0])
    with pytest.raises(sm.InputError, match="no genes"):
        _ = Tissue.of(table[:, :0]).counts


def test_genes_are_matched_by_name_then_by_case():
    genes = pd.Index(["Actb", "mt-a", "MT-A", "Gfap", "Sox2"])
    wanted = ["GFAP", "Actb", "ACTB", "Mt-a", "new", "SOX2", "sox2"]
    assert match_genes(wanted, genes).tolist() == [3, 0, -1, -1, -1, -1, -1]


def test_a_missing_coordinate_is_named(table):
    table.obsm["spatial"][7, 1] = np.nan
    with pytest.raises(sm.InputError, match="missing coordinate: 's7'"):
        _ = Tissue.of(table).coordinates


def test_coordinates_in_a_frame_are_taken_by_name(table):
    xy = table.obsm["spatial"]
    table.obsm["spatial"] = pd.DataFrame({"y": xy[:, 1], "x": xy[:, 0], "z": 1}, table.obs_names)
    np.testing.assert_array_equal(Tissue.of(table).coordinates, xy)


def test_rows_are_joined_by_region_and_id(table, circles, annotating):
    xy = table.obsm.pop("spatial")
    ids, regions = np.tile(np.arange(10), 2), np.repeat(["a", "b"], 10)
    points = PointsModel.parse(pd.DataFrame(xy[10:], columns=["x", "y"]))
    shuffled = np.random.default_rng(0).permutation(20)
    table = annotating(table[shuffled].copy(), regions[shuffled], ids[shuffled])
    sdata = SpatialData(
        shapes={"a": circles(xy[9::-1], ids[9::-1])}, points={"b": points}, tables={"t": table}
    )
    tissue = Tissue.of(sdata)
    np.testing.assert_allclose(tissue.coordinates, xy[shuffled])
    assert list(tissue.sections) == list(regions[shuffled])
    table.obs["number"] += 1
    with pytest.raises(sm.InputError, match="ids that 'a' lacks: '10'"):
        _ = Tissue.of(sdata).coordinates


@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # used by spatialdata
@pytest.mark.parametrize("microns", [None, 0.2125])
def test_a_table_that_annotates_labels(table, annotating, microns):
    xy = table.obsm.pop("spatial")
    raster = np.zeros((40, 50), np.uint32)
    for label, (x, y) in enumerate(xy.astype(int), 1):
        raster[y - 1 : y + 2, x - 1 : x + 2] = label
    if microns:
        table.obsm["spatial"] = xy * microns
    sdata = SpatialData(
        labels={"cells": Labels2DModel.parse(raster, dims=("y", "x"), scale_factors=[2])},
        points={"nuclei": PointsModel.parse(xy)},
        tables={"table": annotating(table, "cells", range(1, 21))},
    )
    tissue = Tissue.of(sdata)
    np.testing.assert_allclose(tissue.coordinates, xy * (microns or 1))
    np.testing.assert_allclose(tissue.points("nuclei")[["x", "y"]], tissue.coordinates)


def test_images_and_points_are_placed_through_a_shared_system(sdata):
    axes = ("x", "y")
    set_transformation(sdata["spots"], {"full": Identity(), "small": Scale([0.1, 0.1], axes)}, set_all=True)
    set_transformation(sdata["nuclei"], {"small": Translation([1, 2], axes)}, set_all=True)
    pixels = sdata["slide"].data
    moves = {"small": Identity(), "full": Scale([10, 10], axes)}
    sdata["slide"] = Image2DModel.parse(pixels, ("c", "y", "x"), transformations=moves, scale_factors=[2])
    sdata["elsewhere"] = Image2DModel.parse(pixels, ("c", "y", "x"), transformations={"other": Identity()})
    tissue = Tissue.of(sdata)
    np.testing.assert_allclose(
        tissue.points("nuclei")[["x", "y"]], (tissue.coordinates + np.array([2, 3])) * 10
    )
    corners = [apply_affine(p.affine, np.array([p.pixels.shape[:0:-1]]))[0] for p in tissue.images()]
    np.testing.assert_allclose(corners, [[500, 400]] * 2)
    assert tissue.affine("elsewhere") is None
    set_transformation(sdata["nuclei"], Identity(), "full")
    with pytest.raises(sm.InputError, match="'full', 'small' disagree"):
        tissue.points("nuclei")


def test_several_tables_list_the_choices(sdata):
    sdata["notes"] = anndata.AnnData(obs=pd.DataFrame(index=["a"]))
    assert Tissue.of(sdata).table is sdata["counts"]
    sdata["other"] = sdata["counts"].copy()
    with pytest.raises(sm.InputError, match="table_key: 'counts', 'notes', 'other'"):
        Tissue.of(sdata)
    assert Tissue.of(sdata, table_key="other").table is sdata["other"]

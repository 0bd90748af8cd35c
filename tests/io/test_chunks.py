"""A store that has lost a chunk file is refused, and one that left out its zeros is not."""

import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from anndata.io import write_elem
from spatialdata import SpatialData

import spatialmodel as sm
from spatialmodel.io.stores.opening import quiet_libraries


def assert_each_loss_is_noticed(store, arrays):
    for name in arrays:
        files = (path for path in (store / name).rglob("[0-9]*") if path.is_file())
        lost = sorted(files)[-1]
        kept = lost.rename(store.parent / "kept")
        with pytest.raises(sm.InputError, match=f"incomplete: {name.removesuffix('indptr')}"):
            sm.read(store)
        kept.rename(lost)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("storage", [sp.csr_matrix, sp.csc_matrix])
def test_anothers_store(table, tmp_path, version, storage):
    dense = table.X.toarray()
    dense[:9], dense[-1] = 0, [1, 0, 0, 0, 0, 0]
    table.X, table.obs["blank"] = storage(dense), 0
    table.obsm["spatial"] = np.column_stack([table.obsm["spatial"] - 5.5, np.zeros(20)])
    root = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=version)
    with quiet_libraries():
        write_elem(root, "/", table)
        # By rows, the first chunk of indptr and the last of indices are zeros, and so have no file.
        for name, size in [("indptr", 5), ("indices", table.X.nnz - 1)]:
            root["X"].create_array(name, data=getattr(table.X, name), chunks=(size,), overwrite=True)
        write_elem(root["obsm"], "spatial", table.obsm["spatial"], dataset_kwargs={"chunks": (10, 2)})
    np.testing.assert_array_equal(sm.read(tmp_path / "a.zarr")["table"].X.toarray(), dense)
    (tmp_path / "a.zarr/X/indices" / ("0" if version == 2 else "c/0")).rename(tmp_path / "first")
    with pytest.raises(sm.InputError, match="incomplete: X/indices"):
        sm.read(tmp_path / "a.zarr")
    (tmp_path / "first").rename(tmp_path / "a.zarr/X/indices" / ("0" if version == 2 else "c/0"))
    assert_each_loss_is_noticed(tmp_path / "a.zarr", ["X/data", "X/indptr", "obsm/spatial", "obs/_index"])


def test_in_our_own_store_dense_counts_and_labels_are_covered_too(table, tmp_path):
    table.X, table.obs["blank"], table.obs["score"] = table.X.toarray(), 0, 1.5
    sm.write(table, tmp_path / "a.zarr")
    assert_each_loss_is_noticed(tmp_path / "a.zarr", ["tables/table/X", "tables/table/obs/score"])


def test_so_are_its_images_also_after_its_table_is_rewritten(sdata, tmp_path):
    sm.write(sdata, tmp_path / "a.zarr")
    sm.io.write_table(sm.read(tmp_path / "a.zarr"))
    chunk = next(path for path in (tmp_path / "a.zarr/images/slide").rglob("[0-9]*") if path.is_file())
    chunk.unlink()
    with pytest.raises(sm.InputError, match="incomplete: images/slide"):
        sm.read(tmp_path / "a.zarr")


def test_our_own_zeros_are_not_taken_for_a_lost_chunk(table, tmp_path):
    """A cohort's store is laid out from the first row of each section, which on a grid is at the origin."""
    table.obs["library_id"], table.obsm["spatial"] = table.obs_names, np.zeros((20, 2))
    sm.write(SpatialData(tables={"table": table}), tmp_path / "a.zarr")
    assert not sm.read(tmp_path / "a.zarr")["table"].obsm["spatial"].any()

"""One store from parts that are written apart, against `anndata.concat`."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import spatialmodel as sm
from spatialmodel.io.stores import stacking


def part(number, n):
    rng = np.random.default_rng(number)
    obs = pd.DataFrame(
        {
            "kind": pd.Categorical(rng.choice(["shared", f"own {number}"], n)),
            "count": pd.array(np.where(rng.random(n) < 0.3, None, 7), "Int32"),
        },
        [f"{number}-{row}" for row in range(n)],
    )
    counts = rng.poisson(0.5 * (number != 2), (n, 5)).astype(np.float32)
    table = anndata.AnnData(counts if number % 2 else sp.csr_matrix(counts), obs)
    table.obsm["spatial"] = rng.random((n, 2))
    table.obsp["graph"] = sp.csr_matrix(np.eye(n, k=1, dtype=np.float32))
    return table


@pytest.mark.parametrize("sizes", [(8, 1, 2, 30, 3), (3, 20, 9, 1, 7)])
def test_parts_of_any_size_fill_the_store_in_any_order(sizes, tmp_path, monkeypatch):
    monkeypatch.setattr(stacking, "_CHUNK_ROWS", 8)
    monkeypatch.setattr(stacking, "_CHUNK_VALUES", 16)
    parts = [part(number, n) for number, n in enumerate(sizes)]
    store = tmp_path / "store.zarr"
    stack = stacking.lay_out(parts[0][:1], "table", {}, list(map(stacking.Extent.of, parts)), [], store)
    folders = [tmp_path / str(number) for number in range(len(parts))]
    rest = {i: stacking.write_rows(stack, store, i, parts[i], folders[i]) for i in (3, 0, 4, 2, 1)}
    assert all(len(piece.values) < 16 for pieces in rest.values() for piece in pieces)
    stacking.close(stack, store, folders, [piece for number in sorted(rest) for piece in rest[number]])

    found = sm.read(store)["table"]
    expected = anndata.concat(parts, pairwise=True)
    assert found.obs.astype(str).equals(expected.obs.astype(str))
    assert np.array_equal(found.obsm["spatial"], expected.obsm["spatial"])
    assert (sp.csr_matrix(expected.X) != found.X).nnz == 0
    assert (found.obsp["graph"] != expected.obsp["graph"]).nnz == 0

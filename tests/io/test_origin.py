"""What may replace a file that spatialmodel did not write."""

import anndata
import pytest

import spatialmodel as sm
from spatialmodel.io.stores.h5ad_writing import write_h5ad


def test_a_table_whose_genes_were_renamed_still_replaces_its_own_file(tmp_path):
    table = sm.datasets.tissue(100, 20)
    write_h5ad(table, path := tmp_path / "a.h5ad")
    other = sm.datasets.tissue(100, 20, rng=1)
    table.var_names = other.var_names = [f"SYMBOL{number}" for number in range(20)]
    with pytest.raises(sm.InputError, match="nor do these data come from it"):
        sm.write(other, path)
    sm.write(table, path)
    assert anndata.read_h5ad(path).var_names[0] == "SYMBOL0"

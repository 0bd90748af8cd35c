import numpy as np
import pytest

import spatialmodel as sm


@pytest.mark.parametrize("column", [-1, -60, 60, 2**30])
def test_an_entry_outside_the_columns_is_refused(column):
    section = sm.datasets.tissue(100, 60)
    section.X.indices[7] = column
    with pytest.raises(sm.InputError, match="damaged"):
        sm.tl.markers(section, "true_domain")


@pytest.mark.parametrize("name", ["section.zarr", "section.h5ad"])
def test_counts_on_disk_survive_a_change_of_folder(name, tmp_path, monkeypatch):
    section = sm.datasets.tissue(100, 60)
    sm.write(section, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    backed = sm.read(name, backed=True)
    monkeypatch.chdir(tmp_path.parent)
    totals = sm.Tissue.of(backed).counts.margins.gene_totals
    np.testing.assert_array_equal(totals, np.ravel(section.X.sum(axis=0)))

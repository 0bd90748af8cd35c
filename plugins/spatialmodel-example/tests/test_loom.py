"""The loom reader keeps its contract, and `sm.read` finds it."""

import h5py
import numpy as np
from spatialmodel_example import Loom

import spatialmodel as sm


def test_a_folder_of_loom_files_is_read_as_sections(tmp_path):
    counts = np.random.default_rng(0).poisson(2, (2, 3))
    for name in ("left", "right"):
        with h5py.File(tmp_path / f"{name}.loom", "w") as file:
            file["matrix"] = counts
            file["row_attrs/Gene"] = [b"Gad2", b"Rorb"]
            file["col_attrs/CellID"] = [b"a", b"b", b"c"]
            file["col_attrs/X"] = [0.0, 1.0, 2.0]
            file["col_attrs/Y"] = [5.0, 3.0, 4.0]
    sm.testing.check_reader(Loom(), tmp_path)
    table = sm.read(tmp_path)["table"]
    assert list(table.obs["library_id"]) == ["left"] * 3 + ["right"] * 3
    np.testing.assert_array_equal(table.X.toarray(), np.vstack([counts.T] * 2))
    table = sm.read(tmp_path / "left.loom", reader=Loom(0.065))["table"]
    assert table.obsm["spatial"].tolist() == [[0, 5], [1, 3], [2, 4]]
    assert table.uns["microns_per_unit"] == 0.065

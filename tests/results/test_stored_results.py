"""What any release stored opens in this one, with the same values."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spatialmodel as sm

ARCHIVES = sorted((Path(__file__).parents[1] / "io" / "stored").glob("*.zip"))
TEXT = dict.fromkeys(["gene", "group", "domain", "module", "cell_type", "status"], str)


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.stem)
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored") / request.param.stem
    shutil.unpack_archive(request.param, folder)
    return folder


def assert_holds(found, expected):
    for name, column in expected.items():
        if name in TEXT or column.dtype.kind not in "if":
            assert list(found[name].astype(str)) == list(column.astype(str))
        else:
            np.testing.assert_allclose(found[name], column, rtol=1e-5)


def test_this_release_has_a_stored_result():
    assert sm.__version__ in [path.stem for path in ARCHIVES]


@pytest.mark.parametrize("name", ["result.zarr", "result.h5ad"])
def test_a_stored_table_gives_its_results(stored, name):
    sdata = sm.read(stored / name)
    table, expected = sdata["table"], pd.read_csv(stored / "locations.csv", index_col=0, dtype=TEXT)
    assert_holds(table.obs.join(table.obsm["modules"]), expected)
    for getter in ("markers", "module_genes", "composition"):
        expected = pd.read_csv(stored / f"{getter}.csv", dtype=TEXT)
        assert len(expected)
        assert_holds(getattr(sm.get, getter)(sdata), expected)


def test_stored_fits_annotate_without_their_plugins_and_transfer(stored):
    table = sm.read(stored / "result.h5ad")["table"]
    expected = pd.read_csv(stored / "locations.csv", index_col=0, dtype=TEXT)
    for name in ("domains", "markers", "modules"):
        fit = sm.Fit.load(stored / f"{name}.zarr")
        assert (fit.settings["seed"], fit.settings["package_version"]) == (7, stored.name.split("-")[0])
        fit.annotate(table, f"old_{name}")
    assert list(table.obs["old_domains"]) == list(expected["domain"])
    assert_holds(table.obsm["old_modules"], expected.filter(like="module"))
    assert_holds(sm.get.markers(table, key="old_markers"), pd.read_csv(stored / "markers.csv", dtype=TEXT))
    sm.tl.transfer(table, stored / "domains.zarr", key_added="moved")
    assert np.mean(table.obs["moved"].to_numpy() == expected["domain"].to_numpy()) > 0.9

"""The framework, driven by a model and an inference that it does not know."""

from dataclasses import dataclass

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import spatialmodel as sm
from spatialmodel.results.slots import categorical, stored


class Dense(sm.DataProfile):
    def usable(self, tissue):
        return tissue.counts.margins.location_totals > 0

    def extract(self, tissue, runtime, learnt=None):
        genes = xr.Dataset(coords={"gene": list(tissue.genes)})
        return sm.View((tissue.counts.select().toarray(), tissue.genes), genes)


class Direct(sm.Inference):
    def run(self, model, problem, runtime):
        return problem[0].sum(axis=1)


@dataclass(frozen=True)
class Depth(sm.Model):
    default_inference = Direct()
    extra: bool = True

    def profiles(self):
        return {"counts": Dense()}

    def prepare(self, views, runtime):
        return views["counts"]

    def summarize(self, problem, totals):
        counts, genes = problem
        estimates = xr.Dataset(
            {
                "value": categorical("location", totals > 5, ["low", "T/NK"]),
                "share": (("location", "level"), np.column_stack([totals <= 5, totals > 5]).astype(float)),
                "mean": ("gene", counts.mean(axis=0)[1:]),
                "status": categorical(("gene", "level"), [[0, 1], [1, -1]], ["ok", "bad"]),
                "none": (("location", "nothing"), np.empty((len(totals), 0))),
                "size": ("level", [np.sum(totals <= 5), np.sum(totals > 5)]),
                "verdict": "fine",
                "words": ("level", ["few", "many"]),
            },
            {"level": ["low", "T/NK"], "gene": list(genes[1:])},
        )
        return {"estimates": estimates.assign(total=("location", totals)) if self.extra else estimates}


@pytest.fixture
def table():
    counts = np.array([[1, 1, 1], [0, 0, 0], [4, 2, 3], [1, 0, 8]], np.float32)
    with pytest.warns(UserWarning, match="not unique"):
        obs, var = pd.DataFrame(index=list("abcd")), pd.DataFrame(index=["NA", "G", "G"])
        return anndata.AnnData(counts, obs, var, obsm={"spatial": np.arange(8.0).reshape(4, 2)})


def test_estimates_go_to_the_slots_of_their_dimensions(table):
    fit = sm.fit(table, Depth())
    assert table.obs.empty
    fit.annotate(table, "depth")
    assert table.obs["depth"].cat.codes.tolist() == [0, -1, 1, 1]
    assert table.obs["depth"].cat.categories.tolist() == ["low", "T/NK"]
    np.testing.assert_array_equal(table.obs["depth_total"], [3, np.nan, 9, 9])
    np.testing.assert_array_equal(table.obsm["depth_share"], [[1, 0], [np.nan, np.nan], [0, 1], [0, 1]])
    np.testing.assert_array_equal(table.var["depth_mean"], [np.nan, 1, 4])
    np.testing.assert_array_equal(table.uns["depth"]["size"], [1, 2])
    assert "1 of 4 locations" in fit.settings["notes"][0]


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize("suffix", [".h5ad", ".zarr"])
def test_results_survive_subsetting_and_storage(table, tmp_path, suffix):
    fit = sm.fit(table, Depth())
    fit.annotate(table, "depth")
    sm.write(table[[3, 2]].copy(), tmp_path / f"out{suffix}")
    estimates, settings = stored(sm.read(tmp_path / f"out{suffix}")["table"], "depth")
    by_gene = ["mean", "status", "gene"]
    xr.testing.assert_identical(
        estimates.drop_vars(by_gene), fit.estimates.drop_vars(by_gene).isel(location=[3, 2])
    )
    np.testing.assert_array_equal(estimates["status"], [[-1, -1], [0, 1], [1, -1]])
    assert settings == fit.settings


def test_a_second_run_replaces_the_first_wholly(table):
    sm.fit(table, Depth()).annotate(table, "depth")
    table.uns["depth_colors"] = ["red", "blue", "of a third label"]
    sm.fit(table, Depth(extra=False)).annotate(table, "depth")
    assert list(table.obs) == ["depth"]
    assert list(table.uns) == ["depth", "depth_colors"]
    assert table.uns["depth_colors"] == ["#0072b2", "#e69f00"]


def test_one_key_cannot_take_the_slots_of_another(table):
    fit = sm.fit(table, Depth())
    fit.annotate(table, "depth")
    with pytest.raises(sm.InputError, match="belongs to the results called 'depth'"):
        fit.annotate(table, "depth_total")
    assert table.obs["depth_total"].iloc[0] == 3


def test_a_users_own_column_is_set_aside(table):
    table.obs["depth"] = list("wxyz")
    sm.fit(table, Depth()).annotate(table, "depth")
    assert table.obs["depth_previous"].tolist() == list("wxyz")
    assert table.obs["depth"].iloc[0] == "low"


def test_a_fit_does_not_annotate_other_locations(table):
    fit = sm.fit(table, Depth())
    table.obs_names = list("abcx")
    with pytest.raises(sm.InputError, match="not made on these locations: 'x'"):
        fit.annotate(table, "depth")
    assert table.obs.empty


@pytest.mark.parametrize("key", ["my key", "a/b", "", "__x"])
def test_a_key_that_cannot_be_saved_is_refused(table, key):
    with pytest.raises(sm.InputError, match="cannot be saved"):
        sm.fit(table, Depth()).annotate(table, key)


def test_a_saved_fit_loads_whole_without_its_model(table, tmp_path):
    fit = sm.fit(table, Depth(), rng=7)
    fit.save(tmp_path / "fit")
    fit.save(tmp_path / "fit")
    loaded = sm.Fit.load(tmp_path / "fit")
    assert loaded.tree.identical(fit.tree)
    assert loaded.settings == fit.settings
    assert loaded.settings["seed"] == 7
    assert loaded.settings["model"]["name"].endswith("test_fit.Depth")
    assert list(loaded.learnt("counts")["gene"]) == ["NA", "G", "G#1"]
    loaded.annotate(table, "depth")
    assert table.obs["depth"].iloc[2] == "T/NK"


def test_saving_never_replaces_other_files(table, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(sm.InputError, match="not a saved fit"):
        sm.fit(table, Depth()).save(tmp_path)
    assert (tmp_path / "thesis.txt").read_text() == "mine"
    with pytest.raises(sm.InputError, match="not a saved spatialmodel fit"):
        sm.Fit.load(tmp_path)


def test_a_later_format_is_refused(table):
    sm.fit(table, Depth()).annotate(table, "depth")
    table.uns["depth"]["format_version"] = 99
    with pytest.raises(sm.InputError, match="format 99"):
        stored(table, "depth")


def test_a_path_from_the_home_folder_is_checked_too(table, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "thesis.txt").write_text("mine")
    fit = sm.fit(table, Depth())
    with pytest.raises(sm.InputError, match="not a saved fit"):
        fit.save("~/thesis.txt")
    fit.save("~/fit")
    assert sm.Fit.load("~/fit").settings == fit.settings


@pytest.mark.parametrize("damage", [lambda chunk: chunk.unlink(), lambda chunk: chunk.write_bytes(b"cut")])
def test_a_damaged_fit_is_refused(table, tmp_path, damage):
    sm.fit(table, Depth()).save(tmp_path / "fit")
    damage(tmp_path / "fit" / "estimates" / "total" / "c" / "0")
    with pytest.raises(sm.InputError, match="is damaged"):
        sm.Fit.load(tmp_path / "fit")


def test_repeated_ids_are_never_matched_to_the_wrong_rows(table):
    table.obs_names = list("abab")
    fit = sm.fit(table, Depth())
    fit.annotate(table, "depth")
    np.testing.assert_array_equal(table.obs["depth_total"], [3, np.nan, 9, 9])
    with pytest.warns(UserWarning, match="not unique"):
        second_half = table[2:].copy()
    with pytest.raises(sm.InputError, match="repeats location ids"):
        fit.annotate(second_half, "depth")

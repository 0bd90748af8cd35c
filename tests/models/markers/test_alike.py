"""A group without a marker against the rest is compared with one like it."""

import anndata
import numpy as np
import pytest
import scipy.sparse as sp
import xarray as xr

import spatialmodel as sm

OPTIONS = {"within": "kind", "size_factors": "depth", "section_key": "section", "n_jobs": 1}


@pytest.fixture(scope="module")
def between(simulate):
    """Ten genes rise from "a" over "b" to "c", so "b" has none against the rest."""
    data = simulate(40, n_marked=0)
    means = np.full(data.shape, 2.0)
    means[:, :10] *= data.obs["stripe"].map({"a": 1, "b": 2, "c": 3}).to_numpy(float)[:, None]
    means[np.ix_(data.obs["stripe"] == "a", [10])] *= 3
    data.layers["mean"] = means * data.obs[["depth"]].to_numpy()
    data.X = sp.csr_matrix(np.random.default_rng(0).poisson(data.layers["mean"]))
    return data


def test_a_group_in_between_gets_the_markers_against_its_like(between, table):
    found = table(between.copy())
    assert found.groupby("group")["reference"].first().to_dict() == {"a": "rest", "b": "a", "c": "rest"}
    direct = table(between.copy(), groups=["b"], reference="a")
    np.testing.assert_allclose(found.loc[direct.index, "padj"], direct["padj"], rtol=1e-6)
    assert (direct.loc[[f"g{j}" for j in range(10)], "padj"] < 0.05).all()
    assert set(table(between.copy(), reference="rest")["reference"]) == {"rest"}


@pytest.fixture(scope="module")
def two_kinds(between):
    """Two sections with two kinds of cell. In the kind "own", "b" has a gene of its own."""
    data = anndata.concat([between, between], label="section", keys=["one", "two"], index_unique="-")
    data.obs["kind"] = np.resize(["own", "between"], len(data))
    means = data.layers.pop("mean")
    means[(data.obs["kind"] == "own") & (data.obs["stripe"] == "b"), 11] *= 4
    data.X = sp.csr_matrix(np.random.default_rng(1).poisson(means))
    return data


def test_each_type_has_its_own_second_comparison(two_kinds):
    data = two_kinds.copy()
    options = OPTIONS | {"labels": "fitted"}
    fit = sm.tl.markers(data, "stripe", **options)
    found = sm.get.markers(data, "b").set_index(["within", "gene"]).sort_index()
    assert found.groupby("within")["reference"].first().to_dict() == {"between": "a", "own": "rest"}
    assert any("Within 'between'" in note and "'b' with 'a'" in note for note in fit.settings["notes"])
    sm.tl.markers(data, "stripe", groups=["b"], reference="a", **options)
    direct = sm.get.markers(data).set_index(["within", "gene"]).sort_index()
    np.testing.assert_allclose(found.loc["between", "padj"], direct.loc["between", "padj"], rtol=1e-6)


def test_parts_that_are_visited_again_give_the_comparisons_of_one_table(two_kinds, parts_of):
    whole = sm.tl.markers(two_kinds.copy(), "stripe", **OPTIONS)

    def fit_parts(model):
        return (sm.fit(part, model, section_key="section", n_jobs=1) for part in parts_of(two_kinds))

    combined = whole.model.combine_and_revisit(fit_parts(whole.model), None, fit_parts)
    assert "a" in combined["reference"]
    xr.testing.assert_identical(combined["status"], whole.estimates["status"])
    xr.testing.assert_allclose(combined["log2_fold_change"], whole.estimates["log2_fold_change"], atol=0.05)


def test_the_reference_follows_a_renaming(between):
    data = between.copy()
    sm.tl.markers(data, "stripe", size_factors="depth")
    data.obs["stripe"] = data.obs["stripe"].replace("a", "rim")
    assert set(sm.get.markers(data, "b")["reference"]) == {"rim"}


def test_tissue_without_differences_gets_no_second_chance(simulate, table):
    assert set(table(simulate(40, n_marked=0))["reference"]) == {"rest"}

"""A group without a marker against the rest is compared with one like it."""

import numpy as np
import pytest
import scipy.sparse as sp

import spatialmodel as sm


@pytest.fixture(scope="module")
def between(simulate):
    """Ten genes rise from "a" over "b" to "c", so "b" has none against the rest."""
    data = simulate(40, n_marked=0)
    means = np.full(data.shape, 2.0)
    means[:, :10] *= data.obs["stripe"].map({"a": 1, "b": 2, "c": 3}).to_numpy(float)[:, None]
    means[np.ix_(data.obs["stripe"] == "a", [10])] *= 3
    data.X = sp.csr_matrix(np.random.default_rng(0).poisson(means * data.obs[["depth"]].to_numpy()))
    return data


def test_a_group_in_between_gets_the_markers_against_its_like(between, table):
    found = table(between.copy())
    assert found.groupby("group")["reference"].first().to_dict() == {"a": "rest", "b": "a", "c": "rest"}
    direct = table(between.copy(), groups=["b"], reference="a")
    np.testing.assert_allclose(found.loc[direct.index, "padj"], direct["padj"], rtol=1e-6)
    assert (direct.loc[[f"g{j}" for j in range(10)], "padj"] < 0.05).all()
    assert set(table(between.copy(), reference="rest")["reference"]) == {"rest"}


def test_the_reference_follows_a_renaming(between):
    data = between.copy()
    sm.tl.markers(data, "stripe", size_factors="depth")
    data.obs["stripe"] = data.obs["stripe"].replace("a", "rim")
    assert set(sm.get.markers(data, "b")["reference"]) == {"rim"}


def test_tissue_without_differences_gets_no_second_chance(simulate, table):
    assert set(table(simulate(40, n_marked=0))["reference"]) == {"rest"}

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment

import spatialmodel as sm


@pytest.fixture
def mixed():
    random = np.random.default_rng(0)
    truth, profiles = random.dirichlet(np.ones(4), 400), random.dirichlet(np.full(120, 0.5), 4)
    table = anndata.AnnData(random.poisson(600 * truth @ profiles), obsm={"truth": truth})
    table.obs["n_nuclei"] = random.poisson(8, 400)
    return table


def test_simulated_mixtures_are_recovered(mixed):
    mixed.X[7] = 0
    sm.pp.deconvolve(mixed, 4)
    found, kept = mixed.obsm["composition_proportions"].to_numpy(), np.arange(400) != 7
    r = np.corrcoef(mixed.obsm["truth"][kept].T, found[kept].T)[:4, 4:]
    assert r[linear_sum_assignment(-r)].min() > 0.95
    assert np.isnan(found[7]).all()
    np.testing.assert_allclose(mixed.obsm["composition"].sum(axis=1), mixed.obs["n_nuclei"] * kept)
    np.testing.assert_allclose(mixed.varm["composition_profiles"].sum(), 1)


def test_order_and_storage_do_not_matter(mixed):
    other = mixed[::-1, ::-1].copy()
    other.X = sp.csc_matrix(other.X, dtype=np.float32)
    sm.pp.deconvolve(mixed, 4, n_jobs=1)
    sm.pp.deconvolve(other, 4, n_jobs=2)
    np.testing.assert_allclose(other.obsm["composition"][::-1], mixed.obsm["composition"], atol=1e-3)


def test_a_transfer_finds_the_same_types_and_writes_the_same_slots(mixed, tmp_path):
    other = mixed[:100, ::-1].copy()
    sm.pp.deconvolve(mixed, 4).save(tmp_path / "fit")
    sm.tl.transfer(other, tmp_path / "fit")
    for key in ("composition", "composition_proportions"):
        pd.testing.assert_frame_equal(other.obsm[key], mixed.obsm[key][:100])
    pd.testing.assert_frame_equal(
        other.varm["composition_profiles"][::-1], mixed.varm["composition_profiles"]
    )
    assert list(other.uns["composition"]["classes"]) == ["type 1", "type 2", "type 3", "type 4"]
    assert sm.profiles.Image().extract(sm.Tissue.of(other), sm.Runtime.create()).value.from_counts


def test_a_panel_that_favours_one_type_does_not_inflate_it(mixed):
    panel = mixed.copy()
    fit = sm.pp.deconvolve(mixed, 4)
    profiles = mixed.varm["composition_profiles"]
    panel = panel[:, profiles["type 1"].rank() > 60].copy()
    sm.tl.transfer(panel, fit)
    difference = panel.obsm["composition_proportions"] - mixed.obsm["composition_proportions"]
    assert difference.mean().abs().max() < 0.03
    with pytest.raises(sm.InputError, match="cannot tell 4 types apart"):
        sm.tl.transfer(panel[:, :3].copy(), fit)


def test_one_composition_replaces_another(mixed):
    mixed.obs["in_tissue"] = np.arange(400) > 0
    sm.pp.deconvolve(mixed, proportions="truth")
    sm.pp.deconvolve(mixed, 3)
    sm.pp.deconvolve(mixed, 2)
    assert mixed.obsm["composition"].iloc[0].tolist() == [0, 0]
    assert not [key for key in [*mixed.obsm, *mixed.uns] if "previous" in key]
    sm.pp.deconvolve(mixed, proportions="truth")
    assert sorted(mixed.obsm) == ["composition", "composition_proportions", "truth"]


def test_the_model_keeps_the_contract(mixed):
    sm.testing.check_model(sm.models.TopicModel(3), mixed)


def test_another_methods_proportions_are_joined_by_location(mixed):
    sm.pp.deconvolve(mixed, 4)
    given = pd.DataFrame(100 * mixed.obsm["truth"], mixed.obs_names, ["T/NK", "b", "c", "d"])
    sm.pp.deconvolve(mixed, proportions=given[:0:-1])
    expected = mixed.obsm["truth"] * mixed.obs[["n_nuclei"]].to_numpy()
    found = sm.profiles.Image().extract(sm.Tissue.of(mixed), sm.Runtime.create()).value
    np.testing.assert_allclose(found.counts[1:], expected[1:])
    assert found.classes[0] == "T/NK"
    assert not found.counts[0].any()
    assert "composition_profiles" not in mixed.varm
    sm.pp.deconvolve(mixed, proportions="truth")
    np.testing.assert_allclose(mixed.obsm["composition"], expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "Give n_types"),
        ({"n_types": 1}, "from 2"),
        ({"n_types": 3, "n_nuclei": "cells"}, "no column 'cells'"),
        ({"n_types": 3, "proportions": "truth"}, "have 4 types"),
        ({"proportions": np.ones((5, 2))}, "5 rows"),
        ({"proportions": -np.ones((400, 2))}, "negative"),
        ({"proportions": pd.DataFrame({"a": [1.0]}, ["elsewhere"])}, "lacks most"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(mixed, options, cause):
    with pytest.raises(sm.InputError, match=cause):
        sm.pp.deconvolve(mixed, **options)
    assert list(mixed.obsm) == ["truth"]

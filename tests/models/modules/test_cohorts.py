"""Several sections: levels that compare, samples, panels, workers and old fits."""

import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spatialmodel as sm
from spatialmodel.models.modules import ModuleDefaults
from spatialmodel.models.modules.levels import section_levels
from spatialmodel.models.modules.sample import balanced_sample
from spatialmodel.spatial.layout import Layout

MEANS = np.random.default_rng(0).lognormal(0.5, 0.6, 120)
POINTS = np.stack(np.meshgrid(np.arange(18.0), np.arange(18.0)), axis=-1).reshape(-1, 2)
DISC = np.linalg.norm(POINTS - 6, axis=1) < 5
BAND = POINTS[:, 0] > 12


def patient(height, rare, seed, depth=1.0):
    """Genes 0-19 rise in a disc by `height`. Genes 20-29 have no counts at all, unless `rare`."""
    rng = np.random.default_rng(seed)
    activity = height * (0.2 + DISC)
    mean = np.outer(depth * rng.lognormal(0, 0.2, len(POINTS)), MEANS * rng.lognormal(0, 0.25, 120))
    mean[:, :20] *= 0.2 + activity[:, None]
    mean[:, 20:30] *= 3 * BAND[:, None] * rare + 0.01
    obs = pd.DataFrame({"truth": activity}, index=[f"{seed}-{i}" for i in range(len(POINTS))])
    return anndata.AnnData(rng.poisson(mean), obs, obsm={"spatial": POINTS})


@pytest.fixture(scope="module")
def cohort():
    parts = {
        "low": patient(0.3, 0, 1, depth=2),
        "middle": patient(2, 1, 2),
        "high": patient(6, 0, 3, depth=0.5),
    }
    data = anndata.concat(parts, label="patient")
    data = data[np.random.default_rng(0).permutation(data.n_obs)].copy()
    return data, sm.tl.modules(data, 4, section_key="patient")


def module_of(data, gene):
    return data.obsm["modules"][data.varm["modules_loading"].loc[gene].idxmax()]


def test_levels_follow_the_truth_across_depths_and_batch_effects(cohort):
    data = cohort[0]
    assert module_of(data, "0").corr(data.obs["truth"]) > 0.97
    np.testing.assert_allclose(data.obsm["modules"].std(ddof=0), 1)


def test_a_programme_of_one_patient_is_found_and_is_off_in_the_others(cohort):
    data = cohort[0]
    truth = (data.obs["patient"] == "middle") & (data.obsm["spatial"][:, 0] > 12)
    assert module_of(data, "25").corr(truth) > 0.95
    assert data.obsm["modules"].shape[1] == 2


def test_a_transfer_repeats_the_joint_fit_and_places_a_new_patient(cohort):
    data, fit = cohort
    alone = data[data.obs["patient"] == "high"].copy()
    sm.tl.transfer(alone, fit, key_added="again")
    np.testing.assert_allclose(alone.obsm["again"], alone.obsm["modules"], atol=1e-4)
    new = patient(4, 0, 9, depth=3)
    sm.tl.transfer(new, fit)
    line = np.polyfit(data.obs["truth"], module_of(data, "0"), 1)
    assert np.abs(module_of(new, "0") - np.polyval(line, new.obs["truth"])).mean() < 0.2


def test_a_prediction_has_its_sections_level(cohort):
    data, fit = cohort
    for name, rows in data.obs.groupby("patient", observed=True).indices.items():
        found = sm.tl.predict_modules(fit, data.obsm["spatial"][rows], name)["value"]
        np.testing.assert_allclose(found.mean("point"), data.obsm["modules"].iloc[rows].mean(), atol=0.05)


def test_zeros_for_genes_that_a_panel_lacks_do_not_lower_the_level(cohort):
    whole = patient(4, 0, 9)
    filled = whole.copy()
    filled.X[:, :12] = 0
    for table in (whole, filled):
        sm.tl.transfer(table, cohort[1])
    assert module_of(filled, "0").mean() == pytest.approx(module_of(whole, "0").mean(), abs=0.25)


def test_controls_join_no_module_and_a_section_of_one_location_is_mapped():
    data = patient(4, 0, 1)
    data.var_names = ["NegPrb1", "Blank-2", *data.var_names[2:]]
    data.obs["slide"] = ["speck", *["slide"] * (data.n_obs - 1)]
    sm.tl.modules(data, 2, section_key="slide")
    assert data.varm["modules_pip"].iloc[:2].isna().all(axis=None)
    assert np.isfinite(data.obsm["modules"]).all(axis=None)
    assert module_of(data, "5").corr(data.obs["truth"]) > 0.95


def test_the_level_of_a_signature_is_measured_against_the_other_genes(cohort):
    data = cohort[0].copy()
    sm.tl.modules(data, 1, genes=data.var_names[:8], section_key="patient")
    assert data.obsm["modules"]["module_1"].corr(data.obs["truth"]) > 0.93


@pytest.mark.parametrize("preset", [None, "stmodule"])
def test_sections_that_differ_only_by_batch_have_no_module_of_it(preset):
    data = anndata.concat(
        {name: patient(0, 0, seed)[:100] for seed, name in enumerate("ab")}, label="patient"
    )
    maps = sm.tl.modules(data, 2, preset, section_key="patient").estimates["value"]
    assert np.isfinite(maps).all()
    assert preset or maps.sizes["module"] == 0


def test_a_transfer_names_a_section_that_lacks_the_genes(cohort):
    both = anndata.concat(
        {"whole": patient(1, 0, 4), "panel": patient(1, 0, 5)[:, 40:50]},
        join="outer",
        label="slide",
        fill_value=0,
    )
    with pytest.raises(sm.InputError, match="section 'panel'"):
        sm.tl.transfer(both, cohort[1], section_key="slide")


def test_a_stored_graph_decides_what_counts_as_spatial():
    data = patient(4, 0, 1)
    graph = Layout.of(POINTS).graph
    order = np.random.default_rng(0).permutation(len(POINTS))
    data.obsp["true"], data.obsp["shuffled"] = graph, graph[order][:, order]
    fit = sm.tl.modules(data, 1, graph_key="true")
    assert sm.tl.transfer(patient(4, 0, 2), fit).estimates.sizes["module"] == 1
    assert sm.tl.modules(data, 1, graph_key="shuffled").estimates.sizes["module"] == 0


@settings(max_examples=15, deadline=None)
@given(seed=st.integers(0, 999), depth=st.sampled_from([1e3, 1e6]))
def test_levels_are_recovered_at_any_depth_despite_stray_genes(seed, depth):
    rng = np.random.default_rng(seed)
    fold = 0.5 * (np.arange(200)[:, None] // 30 == np.arange(3))
    levels = rng.uniform(-1.5, 3, 3)
    reference = rng.lognormal(0, 1, 200)
    totals = depth * reference * (1 + fold @ levels)
    totals[::40] *= 50
    found, _ = section_levels(totals, reference, fold, ModuleDefaults(), depth_known=False)
    np.testing.assert_allclose(found, levels, atol=0.25)


def test_slight_loadings_on_many_genes_do_not_outvote_a_modules_own():
    fold = np.repeat([0.5, 0.1, 0], [15, 400, 600])[:, None]
    # The module's genes are halved. Those that barely load on it rise, for reasons of their own.
    totals = np.repeat([500.0, 1_500, 1_000], [15, 400, 600])
    found, _ = section_levels(totals, np.full(len(fold), 1e3), fold, ModuleDefaults(), depth_known=True)
    assert found.item() == pytest.approx(-1, abs=0.05)


def test_the_sample_is_even_among_sections_and_keeps_neighbours_together():
    sizes = [300, 6_000, 20_000]
    points = np.random.default_rng(0).random((sum(sizes), 2))
    layout = Layout.of(points, np.repeat([0, 1, 2], sizes))
    chosen = balanced_sample(layout, np.ones(len(points)), ModuleDefaults(sample_size=6_300))
    np.testing.assert_allclose(np.bincount(layout.sections[chosen]), [300, 3_000, 3_000], atol=3)
    assert layout.graph[chosen][:, chosen].nnz > 0.85 * layout.graph[chosen].nnz


def test_loadings_from_a_sample_map_the_whole_section():
    data = sm.datasets.planted_modules(2_500, 150, n_modules=2, fold_change=3)
    sm.tl.modules(data, 3, ModuleDefaults(sample_size=900))
    scores = sm.datasets.score_modules(data)
    assert scores["auroc"].min() > 0.99
    assert scores["power"].min() > 0.9


def test_a_fit_in_format_1_transfers_and_predicts(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[2] / "io" / "stored" / "0.1.0.zip", tmp_path)
    table = sm.read(tmp_path / "result.h5ad")["table"]
    fit = sm.Fit.load(tmp_path / "modules.zarr")
    fit.settings["model"]["kernel"] = "matern"  # Its own is not installed.
    sm.tl.transfer(table, fit, key_added="moved")
    assert np.abs(table.obsm["moved"] - table.obsm["modules"]).mean().max() < 0.15
    assert set(sm.get.modules(table)["status"]) == set(sm.get.modules(table, key="moved")["status"])
    predicted = sm.tl.predict_modules(fit, table.obsm["spatial"])["value"].to_pandas()
    assert predicted.corrwith(table.obsm["modules"].reset_index(drop=True)).min() > 0.8

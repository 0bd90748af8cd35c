"""Inputs, invariances, transfer and the tables."""

import anndata
import dask.array
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import spatialmodel as sm


@pytest.fixture(scope="module")
def fitted():
    data = sm.datasets.planted_modules(625, 200, n_modules=2, fold_change=3)
    return data, sm.tl.modules(data, 2, n_jobs=1)


@pytest.fixture
def data(fitted):
    return fitted[0].copy()


def test_slots(data):
    names, loading = ["module_1", "module_2"], data.varm["modules_loading"]
    for table in (data.obsm["modules"], data.obsm["modules_sd"], loading, data.varm["modules_pip"]):
        assert table.columns.tolist() == names
    np.testing.assert_allclose(data.obsm["modules"].std(ddof=0), 1)
    assert (loading.max() > -loading.min()).all()
    assert sm.get.modules(data)["variance_explained"].is_monotonic_decreasing


def reorder(data):
    rng = np.random.default_rng(0)
    return data[rng.permutation(data.n_obs)][:, rng.permutation(data.n_vars)].copy()


def move(data):
    turn = np.array([[np.cos(0.7), np.sin(0.7)], [np.sin(0.7), -np.cos(0.7)]])
    data.obsm["spatial"] = data.obsm["spatial"] @ turn * 0.013 - 1e4
    return data


def store(convert):
    def change(data):
        data.X = convert(data.X)
        return data

    return change


@pytest.mark.parametrize(
    "change",
    [
        reorder,
        move,
        store(sparse.csc_matrix),
        store(lambda counts: counts.toarray().astype(np.uint16)),
        store(lambda counts: dask.array.from_array(counts.toarray(), chunks=(200, -1))),
    ],
)
def test_order_frame_and_storage_do_not_matter(fitted, data, change):
    changed = change(data)
    sm.tl.modules(changed, 2)
    original = fitted[0]
    np.testing.assert_allclose(
        changed.obsm["modules"].loc[original.obs_names], original.obsm["modules"], atol=1e-5
    )
    np.testing.assert_allclose(
        changed.varm["modules_pip"].loc[original.var_names], original.varm["modules_pip"], atol=1e-5
    )


def test_threads_give_the_same_bits(data, monkeypatch):
    monkeypatch.setattr("spatialmodel.data.counts.BLOCK_ROWS", 200)
    assert sm.tl.modules(data, 2, n_jobs=1).estimates.equals(sm.tl.modules(data, 2, n_jobs=3).estimates)


@pytest.mark.parametrize("preset", [None, "stmodule"])
def test_awkward_rows_and_genes_harm_nothing(data, preset):
    counts = data.X.toarray()
    counts[:, -3:] = [0, 1, 0]
    counts[5, -1], counts[0] = 5_000, 0
    data.X = sparse.csr_matrix(counts)
    data.obsm["spatial"][1:4] = [data.obsm["spatial"][4], data.obsm["spatial"][4], [1e6, 1e6]]
    data.var_names = ["NA", "twin", "twin", *data.var_names[3:]]
    sm.tl.modules(data, 3, preset)
    maps = data.obsm["modules"]
    assert maps.iloc[0].isna().all()
    assert np.isfinite(maps.iloc[1:]).all(axis=None)
    assert data.varm["modules_pip"].iloc[[-3, -1]].isna().all(axis=None)
    assert sm.datasets.score_modules(data)["auroc"].min() > 0.95
    assert (sm.get.module_genes(data, "module_1")["gene"] == "twin").sum() in (0, 2)


@pytest.mark.parametrize("preset", [None, "stmodule"])
@pytest.mark.parametrize(("n_locations", "n_genes"), [(3, 50), (2, 50), (60, 4)])
def test_tiny_tables_give_a_finite_result(data, n_locations, n_genes, preset):
    tiny = data[:n_locations, :n_genes].copy()
    estimates = sm.tl.modules(tiny, preset=preset, key_added="tiny").estimates
    assert np.isfinite(estimates["value"][np.ravel(tiny.X.sum(axis=1)) > 0]).all()
    assert preset or estimates.sizes["module"] == 0


def test_a_small_panel_of_scattered_cells_in_three_dimensions():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 1, (1_000, 3))
    inside = points[:, 2] > 0.6
    data = anndata.AnnData(rng.poisson(2 + 4 * np.outer(inside, np.arange(33) < 6)), obsm={"spatial": points})
    sm.tl.modules(data)
    assert set(sm.get.module_genes(data)["gene"]) == set("012345")
    assert roc_auc_score(inside, data.obsm["modules"]["module_1"]) > 0.99
    with pytest.raises(sm.InputError, match="positive semi-definite in 3"):
        sm.tl.modules(data, kernel="periodic")


def used(data, **settings):
    profile = sm.models.SpatialFactorization(**settings).profiles()["expression"]
    return set(profile.extract(sm.Tissue.of(data), sm.Runtime.create()).value.genes)


def test_variable_given_and_combined_genes(data):
    given, planted = {"gene197", "gene198", "gene199"}, set(data.var_names[:90])
    variable = used(data, n_variable=40)
    assert len(variable) == 40
    assert len(variable & planted) > 35
    assert used(data, genes=["GENE197", "gene198", "gene199", "absent"]) == given
    assert used(data, genes=given, n_variable=40) == given | variable
    assert len(used(data, preset="stmodule", n_variable=40) & planted) > 35


def test_a_gene_that_one_section_lacks_is_not_taken_as_zero(data):
    data = anndata.AnnData(data.X, data.obs, data.var, obsm={"spatial": data.obsm["spatial"]})
    both = anndata.concat({"a": data[::2], "b": data[1::2, 5:]}, join="outer", label="slide")
    fit = sm.tl.modules(both, 2, section_key="slide", key_added="joint")
    assert set(data.var_names) - set(fit.estimates["gene"].to_numpy()) == set(data.var_names[:5])
    assert "unmeasured" in " ".join(fit.settings["notes"])


def test_gene_and_bead_filters(data):
    detected = data.X > 0
    common = set(data.var_names[np.ravel(detected.sum(axis=0)) >= 500])
    assert used(data, min_locations=500) == used(data, min_locations=0.8) == common
    sm.tl.modules(data, 2, min_genes=120)
    shallow = np.ravel(detected.sum(axis=1)) < 120
    assert shallow.any()
    np.testing.assert_array_equal(data.obsm["modules"]["module_1"].isna(), shallow)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"n_modules": 0}, "n_modules"),
        ({"n_modules": 10_000}, "n_modules"),
        ({"preset": "iimpact"}, "preset"),
        ({"kernel": "rbf"}, "squared_exponential"),
        ({"prior": "flat"}, "spike_and_slab"),
        ({"genes": "gene1"}, "list of names"),
        ({"genes": 2_000}, "n_variable"),
        ({"genes": ["absent"]}, "absent"),
        ({"genes": []}, "None of the given genes"),
        ({"genes": ["gene1"]}, "at least 3 genes"),
        ({"min_locations": 9_999}, "min_locations"),
        ({"min_locations": -1}, "min_locations"),
        ({"inference": "gibbs"}, "protocol"),
    ],
)
def test_bad_settings_are_named_and_nothing_is_written(data, settings, cause):
    with pytest.raises(sm.InputError, match=cause):
        sm.tl.modules(data, key_added="bad", **settings)
    assert "bad" not in data.obsm


def test_any_kernel_and_prior_work_unregistered(data):
    class Cauchy(sm.Kernel):
        def __call__(self, distance, length_scale):
            return 1 / (1 + (distance / length_scale) ** 2) ** 2

    class Counting(sm.models.modules.SpikeAndSlab):
        def posterior(self, estimate, precision, state=None):
            calls.append(len(estimate))
            return super().posterior(estimate, precision, state)

    calls = []
    fit = sm.tl.modules(data, 2, kernel=Cauchy(), prior=Counting())
    assert set(calls) == {200}
    assert fit.settings["model"]["kernel"]["name"].endswith("Cauchy")
    assert sm.datasets.score_modules(data)["auroc"].min() > 0.99


def test_a_fit_that_stops_early_says_so(data):
    fit = sm.tl.modules(data, 2, inference=sm.inference.VariationalBayes(max_iterations=2))
    assert not fit.estimates["converged"]
    assert "max_iterations" in " ".join(fit.settings["notes"])


def test_transfer_from_a_saved_fit(fitted, data, tmp_path):
    fitted[1].save(tmp_path / "fit")
    sm.tl.transfer(data, sm.Fit.load(tmp_path / "fit"))
    assert data.obsm["modules"].corrwith(fitted[0].obsm["modules"]).min() > 0.99
    np.testing.assert_allclose(data.obsm["modules"].std(), 1, rtol=0.05)
    pd.testing.assert_frame_equal(data.varm["modules_loading"], fitted[0].varm["modules_loading"])


def test_transfer_to_other_genes_depth_and_geometry(fitted):
    other = sm.datasets.planted_modules(900, 200, n_modules=2, fold_change=3, mean_count=0.7, rng=5)[
        :, ::-2
    ].copy()
    other.var_names = other.var_names.str.upper()
    fit = sm.tl.transfer(other, fitted[1])
    assert "100 of the fit's 200 genes" in " ".join(fit.settings["notes"])
    assert sm.datasets.score_modules(other)["auroc"].min() > 0.97
    with pytest.raises(sm.InputError, match="Only 5 of"):
        sm.tl.transfer(other[:, :5].copy(), fitted[1])


def test_a_module_with_no_measured_gene_has_no_map(fitted, data):
    other = data[:, data.varm["modules_pip"]["module_2"] < 0.5].copy()
    fit = sm.tl.transfer(other, fitted[1])
    assert other.obsm["modules"].isna().mean().tolist() == [0, 1]
    assert "module_2" in " ".join(fit.settings["notes"])


@pytest.mark.parametrize("n_locations", [400, 1_600])
def test_maps_at_new_coordinates(n_locations, tmp_path):
    whole = sm.datasets.planted_modules(n_locations, 150, n_modules=1, length_scale=3)
    held = np.random.default_rng(0).random(n_locations) < 0.1
    sm.tl.modules(whole[~held].copy(), 1).save(tmp_path / "fit")
    fit = sm.Fit.load(tmp_path / "fit")
    found = sm.tl.predict_modules(fit, [*whole.obsm["spatial"][held], [1e5, 1e5]]).isel(module=0)
    assert np.corrcoef(found["value"][:-1], 2 ** whole.obsm["true_modules"][held, 0])[0, 1] > 0.95
    assert abs(found["value"][-1]) < 0.01
    assert found["sd"][-1] > 0.7 > found["sd"][:-1].max()
    inside, (low, high) = whole.obsm["spatial"][held], np.quantile(whole.obsm["spatial"], [0, 1], axis=0)
    around = np.random.default_rng(0).uniform(low - 5 * (high - low), high + 5 * (high - low), (2_000, 2))
    among = sm.tl.predict_modules(fit, [*inside, *around]).isel(module=0, point=slice(len(inside)))
    flat = sm.tl.predict_modules(fit, np.pad(inside, ((0, 0), (0, 1)))).isel(module=0)
    for other in (among, flat):
        np.testing.assert_allclose(other.to_dataarray(), found.to_dataarray()[:, :-1], atol=0.01)
    for points in ([[1, 2, 3], [1, 2, 4]], [[1, np.nan]], [["a", "b"]]):
        with pytest.raises(sm.InputError, match="coordinates"):
            sm.tl.predict_modules(fit, points)


def test_debris_around_the_tissue_changes_no_length_scale():
    whole = sm.datasets.planted_modules(3_600, 150, n_modules=1, length_scale=2)
    clean = sm.tl.modules(whole, 1).estimates
    points, rng = whole.obsm["spatial"].astype(float), np.random.default_rng(0)
    points[rng.choice(3_600, 150, replace=False)] = np.ptp(points) * rng.uniform(-10, 10, (150, 2))
    whole.obsm["spatial"] = points
    littered = sm.tl.modules(whole, 1).estimates
    np.testing.assert_allclose(littered["length_scale"], clean["length_scale"], rtol=0.2)
    np.testing.assert_allclose(littered["spatial_share"], clean["spatial_share"], atol=0.1)
    assert np.corrcoef(littered["value"][:, 0], clean["value"][:, 0])[0, 1] > 0.98


def test_gene_tables(data):
    table, pip = sm.get.module_genes(data), data.varm["modules_pip"]
    first = table[table["module"] == "module_1"]
    assert set(first["gene"]) == set(pip.index[pip["module_1"] > 0.5])
    assert first["loading"].abs().is_monotonic_decreasing
    data.varm["modules_loading"].loc[first["gene"].iloc[0], "module_1"] *= -1
    assert (
        sm.get.module_genes(data, "module_1", direction="negative", n_genes=1)["gene"].item()
        == first["gene"].iloc[0]
    )
    assert set(sm.get.spatial_genes(data)["gene"][:80]) <= set(data.var_names[:90])
    with pytest.raises(sm.InputError, match="module_1"):
        sm.get.module_genes(data, "module_9")


def test_enrichment_has_the_tested_genes_as_background(data):
    table = sm.get.enrichment(
        data, {"first": data.var_names[:40], "idle": data.var_names[150:]}, key="modules"
    )
    assert table.loc[table["padj"] < 0.01, "gene_set"].tolist() == ["first"]


def test_map_transforms(data):
    maps = data.obsm["modules"]
    np.testing.assert_allclose(sm.get.module_maps(data, "scaled"), stats.zscore(maps))
    np.testing.assert_allclose(np.expm1(sm.get.module_maps(data, "signed_log").abs()), maps.abs())


def test_module_by_domain(data):
    inside = data.obsm["true_modules"][:, 0] > 0
    data.obs["domain"] = pd.Categorical(np.where(inside, "in", "out"))
    row = sm.get.module_domains(data).set_index(["module", "domain"]).loc["module_2", "in"]
    assert row["auroc"] == pytest.approx(roc_auc_score(inside, data.obsm["modules"]["module_2"]))
    assert row["mean"] == pytest.approx(data.obsm["modules"]["module_2"][inside].mean())


def test_overlap_is_fishers_exact_test(fitted, data):
    table = sm.get.module_overlap(fitted[1], data, n_genes=30)
    assert table["overlap"].tolist()[::3] == [30, 30]
    both = table["overlap"][1]
    expected = stats.fisher_exact([[both, 30 - both], [30 - both, 140 + both]], alternative="greater").pvalue
    assert table["pvalue"][1] == pytest.approx(expected)


def test_the_best_threshold_ari(data):
    data.obsm["modules"] += np.random.default_rng(0).standard_normal((625, 2))
    score = sm.datasets.score_modules(data).iloc[0]
    values, region = data.obsm["modules"][score["module"]], data.obsm["true_modules"][:, 0]
    cuts = np.sort(values)[400:]
    assert score["ari"] == pytest.approx(max(adjusted_rand_score(region, values >= cut) for cut in cuts))

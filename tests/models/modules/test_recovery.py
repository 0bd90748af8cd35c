"""The default finds what was planted, and nothing else."""

from unittest.mock import patch

import anndata
import numpy as np
import pytest
from scipy import sparse
from scipy.ndimage import gaussian_filter

import spatialmodel as sm
from spatialmodel.models.modules import model


def assert_recovered(data, n_modules=3):
    assert data.obsm["modules"].shape[1] == n_modules
    scores = sm.datasets.score_modules(data)
    assert scores["auroc"].min() > 0.98
    assert scores["power"].min() >= 0.9
    assert scores["fdr"].max() <= 0.15


def test_surplus_modules_are_switched_off():
    data = sm.datasets.planted_modules(1_600, 400)
    sm.tl.modules(data)
    assert_recovered(data)


@pytest.mark.parametrize("scenario", [3, 5, 7])
def test_scenarios(scenario):
    data = sm.datasets.module_scenario(scenario)
    sm.tl.modules(data, 4)
    assert_recovered(data, data.obsm["true_modules"].shape[1])


def test_a_programme_dealt_to_two_factors_is_joined():
    data = sm.datasets.module_scenario(4, rng=2)
    sm.tl.modules(data, rng=2)
    assert_recovered(data, 2)


def test_multiplied_effects_on_shared_genes_make_no_module():
    data = sm.datasets.planted_modules(8_000, 300, length_scale=6, fold_change=3)
    sm.tl.modules(data, 4)
    assert_recovered(data)


def test_a_correction_that_grows_after_the_search_is_no_module():
    data = sm.datasets.planted_modules(8_000, 300, fold_change=3, rng=4)
    assert sm.tl.modules(data).estimates.sizes["module"] == 3


def test_the_granule_layer_keeps_its_module_though_the_other_layers_predict_it(section):
    data = section("st_mob_rep12")
    sm.tl.modules(data, 10)
    assert sm.get.modules(data)["top_genes"].str.startswith("Nrgn").any()


def test_the_factor_that_is_found_redundant_at_the_end_is_the_one_left_out(monkeypatch):
    """The fit's order of factors is not that of the modules."""

    def weakest_first(state):
        state.keep(np.argsort(np.sum(state.loadings**2, axis=1) * state.means.var(axis=1)))
        return state

    def that_of_the_first_gene(state, defaults):
        return np.arange(len(state.rows)) == np.abs(state.loadings[:, 0] * state.means.std(axis=1)).argmax()

    simplest_start = model.simplest_start
    monkeypatch.setattr(model, "simplest_start", lambda *start: weakest_first(simplest_start(*start)))
    monkeypatch.setattr(model, "late_corrections", that_of_the_first_gene)
    data = sm.datasets.planted_modules(400, 150, n_modules=2, fold_change=3)
    sm.tl.modules(data, 2)
    members = data.varm["modules_pip"].to_numpy() > 0.5
    assert members.shape[1] == 1
    assert not members[0, 0]


def test_a_module_that_raises_the_total_does_not_lower_other_genes():
    data = sm.datasets.planted_modules(2_500, 150, n_modules=1, fold_change=5)
    sm.tl.modules(data, 2)
    assert_recovered(data, 1)
    assert sm.get.module_genes(data, direction="negative").shape[0] <= 2


def test_modules_are_told_from_the_domains_beneath_them():
    data = sm.datasets.tissue()
    sm.tl.modules(data, 6)
    members = data.varm["modules_pip"] > 0.5
    for truth, name in zip(data.obsm["true_modules"].T, data.var["true_module"].cat.categories, strict=True):
        correlation = data.obsm["modules"].apply(lambda found, truth=truth: np.corrcoef(found, truth)[0, 1])
        assert correlation.max() > 0.95
        assert (members[correlation.idxmax()] != (data.var["true_module"] == name)).sum() <= 3


def test_a_list_of_one_programmes_genes_is_one_module():
    data = sm.datasets.tissue(400, 150, n_domains=1, n_modules=2)
    sm.tl.modules(data, genes=data.var_names[data.var["true_module"] == "module 1"])
    assert data.obsm["modules"].shape[1] == 1
    assert len(sm.get.module_genes(data, direction="positive")) >= 20


def test_a_rare_focal_programme_survives_beside_large_ones():
    data, rng = sm.datasets.planted_modules(2_500, 300), np.random.default_rng(0)
    focus = np.linalg.norm(data.obsm["spatial"] - 1_000, axis=1) < 170
    counts = data.X.toarray()
    counts[:, -5:] = rng.poisson(np.where(focus[:, None], 8, 0.05), (2_500, 5))
    data.X = sparse.csr_matrix(counts)
    sm.tl.modules(data, 5)
    module = data.varm["modules_loading"].iloc[-1].idxmax()
    assert focus.sum() == 9
    assert set(sm.get.module_genes(data, module, n_genes=5)["gene"]) == set(data.var_names[-5:])
    assert focus[np.argsort(-data.obsm["modules"][module].to_numpy())[:9]].all()


def test_length_scales_come_in_the_units_of_the_data():
    data = sm.datasets.planted_modules(2_500, 200, n_modules=2, length_scale=3)
    sm.tl.modules(data, 2)
    table = sm.get.modules(data)
    np.testing.assert_allclose(table["length_scale"], 300, rtol=0.3)
    assert table["spatial_share"].min() > 0.8


def test_uncertainty_covers_the_true_map():
    data = sm.datasets.planted_modules(2_500, 200, n_modules=1, length_scale=3, fold_change=1.4)
    sm.tl.modules(data, 1)
    found, sd = data.obsm["modules"].iloc[:, 0], data.obsm["modules_sd"].iloc[:, 0]
    truth = 1.4 ** data.obsm["true_modules"][:, 0]
    # The scale is arbitrary. A posterior mean is uncorrelated with its error, so the truth has slope 1 on it.
    slope, intercept = np.polyfit(found, truth, 1)
    assert 0.88 < np.mean(np.abs((truth - intercept) / slope - found) < 1.96 * sd) < 0.995


@pytest.mark.parametrize("shuffled", [False, True])
def test_no_module_is_said_plainly(shuffled, tmp_path):
    data = sm.datasets.planted_modules(900, 300, n_modules=3 * shuffled)
    data.obsm["spatial"] = np.random.default_rng(0).permutation(data.obsm["spatial"])
    fit = sm.tl.modules(data, 3)
    assert "No module was found" in " ".join(fit.settings["notes"])
    fit.save(tmp_path / "fit")
    sm.tl.transfer(data, tmp_path / "fit")
    assert data.obsm["modules"].shape == (900, 0)
    assert sm.get.module_genes(data).columns.tolist() == ["module", "gene", "loading", "pip"]
    assert sm.get.modules(data).empty
    assert sm.get.module_overlap(fit, data).empty
    assert (sm.get.spatial_genes(data)["score"] == 0).all()


def test_sections_share_loadings_across_units_and_batches():
    data, rng = sm.datasets.planted_modules(1_800, 300, fold_change=3), np.random.default_rng(0)
    first, second = data[::2].copy(), data[1::2].copy()
    second.obsm["spatial"] = second.obsm["spatial"] * 10
    second.X = sparse.csr_matrix(rng.binomial(second.X.toarray().astype(int), rng.uniform(0.3, 1, 300)))
    both = anndata.concat({"a": first, "b": second}, label="slide", merge="first")
    sm.tl.modules(both, 5, section_key="slide")
    assert_recovered(both)


def top(data, sign=None):
    loading = data.varm["modules_loading"]
    return [
        set((values.abs() if sign is None else sign * values).nlargest(15).index)
        for _, values in loading.items()
    ]


def test_the_preset_finds_the_published_programmes(section):
    data = section("st_breast_layer2")
    sm.tl.modules(data, preset="stmodule")
    assert data.varm["modules_pip"].notna().sum().eq(2_000).all()
    for genes in ("SPINT2 FXYD3", "COL1A1 COL1A2 COL3A1", "FN1 POSTN", "IGLL5 JCHAIN"):
        assert any(set(genes.split()) <= leading for leading in top(data))


def test_a_signature_whose_genes_are_all_members(section):
    data, genes = section("st_pdac_a"), ["CTRB1", "CTRB2", "PRSS2", "PRSS1", "CELA3A", "CPA1", "PNLIP"]
    sm.tl.modules(data, genes=[*genes, "REG1A"])
    assert set(genes) <= set(sm.get.module_genes(data, "module_1", direction="positive")["gene"])


def test_breast_programmes_and_their_transfer(section):
    data, other = section("st_breast_layer2"), section("st_breast_layer1")
    fit = sm.tl.modules(data)
    for genes in ("SPINT2", "COL1A1", "IGLL5 JCHAIN", "CD74"):
        assert any(set(genes.split()) <= leading for leading in top(data))
    sm.tl.transfer(other, fit)
    share = np.ravel(other[:, ["COL1A1", "COL1A2", "COL3A1"]].X.sum(axis=1) / other.X.sum(axis=1))
    fibroblast = other.obsm["modules"][data.varm["modules_loading"].loc["COL1A1"].idxmax()]
    assert np.corrcoef(fibroblast, share)[0, 1] > 0.8


def test_choosing_among_many_genes_makes_no_module_of_shuffled_spots(section):
    data = section("st_mob_rep12")
    data.obsm["spatial"] = np.random.default_rng(0).permutation(data.obsm["spatial"])
    assert sm.tl.modules(data).estimates.sizes["module"] == 0


@pytest.mark.parametrize("n_tiles", [2, 3, 5])
def test_programmes_that_tile_the_tissue_get_a_module_each(n_tiles):
    data = sm.datasets.planted_modules(900, 120, n_modules=0)
    tile = np.argsort(np.argsort(data.obsm["spatial"][:, 0], kind="stable")) * n_tiles // 900
    data.obsm["true_modules"] = np.eye(n_tiles)[tile]
    data.varm["true_modules"] = np.arange(120)[:, None] // 12 == np.arange(n_tiles)
    fold = 1 + 2 * data.obsm["true_modules"] @ data.varm["true_modules"].T
    data.X = np.random.default_rng(0).poisson(2 * fold)
    sm.tl.modules(data)
    assert_recovered(data, n_tiles)


def test_a_few_genes_that_fall_stay_in_their_module():
    data = sm.datasets.planted_modules(625, 150, n_modules=0)
    sign = np.repeat([1, -1, 0], [24, 6, 120])
    data.X = np.random.default_rng(0).poisson(3 * 2.0 ** np.outer(data.obsm["spatial"][:, 0] < 900, sign))
    sm.tl.modules(data)
    assert data.obsm["modules"].shape[1] == 1
    assert set(sm.get.module_genes(data, direction="negative")["gene"]) >= set(data.var_names[24:30])


def test_genes_with_smooth_fields_of_their_own_join_no_module():
    data, rng = sm.datasets.planted_modules(1_600, 300, n_modules=2), np.random.default_rng(0)
    fields = np.array([gaussian_filter(noise, 2).ravel() for noise in rng.standard_normal((60, 40, 40))]).T
    counts = data.X.toarray()
    depth = counts[:, 100:].mean(axis=1, keepdims=True)
    counts[:, -60:] = rng.poisson(depth * np.exp(0.3 * fields / fields.std()))
    data.X = counts
    sm.tl.modules(data, 2)
    assert (data.varm["modules_pip"].iloc[-60:] > 0.5).any(axis=1).sum() <= 3
    assert_recovered(data, 2)


def test_a_technical_module_is_named_and_gives_way_to_others():
    data = sm.datasets.planted_modules(625, 250, n_modules=2, fold_change=3)
    data.var_names = [
        f"MT-{name}" if 40 <= number < 90 else name for number, name in enumerate(data.var_names)
    ]
    table = sm.get.modules(sm.tl.modules(data, 2))
    assert sorted(table["status"]) == ["ok", "technical: mitochondrial"]
    assert table["reproducibility"].min() > 0.8
    leading = sm.get.module_genes(data, "module_1")["gene"][[1, 3, 6, 8, 11, 13]]
    assert sm.get.modules(sm.tl.modules(data, 1))["status"].item() == "ok"
    # Six of its 15 leading genes, of two classes, are enough.
    new = dict(zip(leading, ["Rpl3", "Rpl4", "Malat1", "Rps5", "Neat1", "Rps6"], strict=True))
    data.var_names = [new.get(name, name.removeprefix("MT-")) for name in data.var_names]
    assert sm.get.modules(sm.tl.modules(data, 1))["status"].item() == "technical: ribosomal protein"


def rooms_tried(data, sizes, **constants):
    """The numbers of modules that one automatic fit made room for."""
    preset = sm.models.modules.ModuleDefaults(auto_sizes=sizes, spare_factors=0, **constants)
    engine = sm.inference.VariationalBayes
    with (
        patch.object(model, "first_loadings", wraps=model.first_loadings) as starts,
        patch.object(engine, "run", autospec=True, side_effect=engine.run) as fits,
    ):
        sm.tl.modules(data, preset=preset)
    assert fits.call_count == 1
    return [call.args[2] for call in starts.call_args_list]


@pytest.fixture
def five_modules():
    return sm.datasets.planted_modules(625, 400, n_modules=5, fold_change=3, length_scale=2)


@pytest.mark.parametrize(("sizes", "tried"), [((1, 8), [1, 8]), ((8, 16), [8])])
def test_auto_makes_more_room_only_when_the_modules_fill_it(five_modules, sizes, tried):
    assert rooms_tried(five_modules, sizes) == tried
    assert five_modules.obsm["modules"].shape[1] == 5


def test_a_fit_that_is_not_screened_gets_more_room_too(five_modules):
    assert rooms_tried(five_modules, (1, 8), screen=False) == [1, 8]


def test_faint_modules_do_not_fill_the_room():
    data = sm.datasets.planted_modules(625, 400, n_modules=8, fold_change=1.5, length_scale=2)
    assert rooms_tried(data, (6, 12)) == [6]
    assert rooms_tried(data, (6, 12), clearly_reproducible=0) == [6, 12]


@pytest.mark.parametrize(("most", "is_told"), [(3, True), (8, False)])
def test_a_note_says_when_the_largest_room_is_full(five_modules, most, is_told, caplog):
    preset = sm.models.modules.ModuleDefaults(auto_sizes=(1, most))
    sm.tl.modules(five_modules, preset=preset)
    assert (f"stopped at {most} modules" in caplog.text) == is_told


def test_the_islets_of_the_pancreas_are_found(section):
    data = section("st_pdac_a")
    sm.tl.modules(data)
    assert any({"INS", "PPY"} <= leading for leading in top(data))


def test_components_that_are_not_spatial_do_not_use_up_the_modules_asked_for(section):
    data = section("starmap_mpfc_BZ5")
    sm.tl.modules(data, 3)
    assert data.obsm["modules"].shape[1] == 3


def test_the_extreme_residuals_of_sparse_beads_do_not_hide_modules(section):
    data = section("slideseq_cerebellum")
    sm.tl.modules(data)
    assert data.obsm["modules"].shape[1] >= 10

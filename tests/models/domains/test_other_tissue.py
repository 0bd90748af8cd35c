"""Fits that meet other genes, other shares of their tissue, and tissue that they never saw."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score

import spatialmodel as sm
from spatialmodel.models.domains.defaults import Defaults
from spatialmodel.models.domains.embedding.alignment import align_batches
from spatialmodel.profiles.molecular import MolecularDefaults

pytestmark = pytest.mark.usefixtures("few_replicates")


def fit(data, k, **options):
    return sm.tl.domains(data, k, inference="icm", n_jobs=1, **options)


def moved(data, result):
    data = data.copy()
    sm.tl.transfer(data, result, n_jobs=1)
    return data.obs


def is_right(obs, source):
    names = pd.crosstab(source.obs["true_domain"], source.obs["domain"]).idxmax(axis=1).to_dict()
    return obs["domain"].astype(object) == obs["true_domain"].astype(object).map(names)


def labelled(truth, points, seed, n_genes=60, factors=1.0):
    """Each label triples eight genes."""
    rng = np.random.default_rng(seed)
    means = np.random.default_rng(0).lognormal(0, 0.5, n_genes) * factors
    means = (
        means * 3.0 ** (np.arange(n_genes) // 8 == truth[:, None]) * rng.lognormal(0, 0.3, (len(truth), 1))
    )
    data = anndata.AnnData(sp.csr_matrix(rng.poisson(means), dtype=np.float32))
    data.obs["true_domain"] = truth
    data.obsm["spatial"] = points + rng.normal(0, 0.1, points.shape)
    return data


def grid(side):
    return np.indices((side, side)).reshape(2, -1).T


@pytest.fixture(scope="module")
def wide():
    """Two sections, and a fit to the first."""
    source, target = (sm.datasets.tissue(900, 600, n_domains=5, n_modules=0, rng=seed) for seed in (0, 1))
    return source, target, fit(source, 5, preset=Defaults(n_replicates=4))


@pytest.mark.parametrize("preset", [None, "iimpact"])
def test_a_fit_to_a_panel_reads_a_whole_transcriptome_as_that_panel(wide, preset, tmp_path):
    source, target, _ = wide
    source = source[:, ::6].copy()
    fit(source, 5, preset=preset, n_components=6).save(tmp_path / "fit.zarr")
    target = target.copy()
    target.X = sp.csr_matrix(target.X.toarray() * (np.arange(600) % 6 + np.arange(900)[:, None] > 0))
    saved = sm.Fit.load(tmp_path / "fit.zarr")
    whole, cut = (moved(data, saved) for data in (target, target[:, ::6]))
    pd.testing.assert_frame_equal(whole, cut)
    assert list(np.flatnonzero(whole["domain"].isna())) == [0]
    assert is_right(whole, source).mean() > 0.9


def test_a_fit_to_a_whole_transcriptome_labels_a_panel(wide):
    source, target, result = wide
    assert is_right(moved(target[:, ::10], result), source).mean() > 0.9
    # Genes that the fit never saw change nothing, and neither do another panel's zeros.
    panel = target[:, ::10].copy()
    others = target[:, 1::10].copy()
    others.var_names = "new " + others.var_names
    padded = target.copy()
    padded.X = sp.csr_matrix(target.X.toarray() * (np.arange(600) % 10 == 0))
    for data in (anndata.concat([panel, others], axis=1, merge="same"), padded):
        pd.testing.assert_frame_equal(moved(data, result), moved(panel, result))


def test_a_panel_without_a_domains_markers_is_not_sure_of_it(wide):
    source, target, result = wide
    lost = ["domain 1", "domain 2", "domain 4"]
    obs = moved(target[:, ~target.var["true_domain"].isin(lost)], result)
    is_lost = obs["true_domain"].isin(lost)
    assert is_right(obs, source)[~is_lost].mean() > 0.95
    assert is_right(obs, source)[obs["domain_confidence"] >= 0.9].mean() > 0.95
    assert obs["domain_confidence"][is_lost].mean() < 0.6 < 0.75 < obs["domain_confidence"][~is_lost].mean()


def test_another_platform_is_labelled_whatever_genes_it_counts_well():
    points = grid(30)
    source = labelled(points[:, 0] // 8, points, 0)
    factors = np.random.default_rng(1).lognormal(0, 1.2, 60)
    obs = moved(labelled(points[:, 1] // 8, points, 1, factors=factors), fit(source, 4))
    assert is_right(obs, source).mean() > 0.95


@pytest.mark.parametrize("width", [8, 4])
def test_a_section_that_is_mostly_new_keeps_the_labels_of_the_rest(width):
    points = grid(36)
    source = labelled(points[:, 0] // 18, points, 0)
    obs = moved(labelled(np.minimum(points[:, 0] // width, 2), points, 1), fit(source, 2))
    assert obs["domain"][obs["true_domain"] == 2].isna().mean() > 0.95
    assert is_right(obs, source)[obs["true_domain"] < 2].mean() > 0.9


def test_a_uniform_section_is_labelled_only_if_the_fit_knows_its_tissue():
    points = grid(24)
    source = labelled(points[:, 0] // 8, points, 0, 200)
    result = fit(source, 3)
    factors = np.random.default_rng(1).lognormal(0, 0.1, 200)
    known, new = (labelled(np.full(576, label), points, 1, 200, factors) for label in (1, 5))
    assert is_right(moved(known, result), source).mean() > 0.95
    assert moved(new, result)["domain"].isna().all()


def test_nuclei_of_other_classes_do_not_stop_a_transfer():
    source, target = (sm.datasets.tissue(400, 60, n_domains=3, n_modules=0, rng=seed) for seed in (0, 1))
    sm.pp.composition(source, sm.datasets.nuclei(source))
    nuclei = sm.datasets.nuclei(target)
    sm.pp.composition(target, nuclei.assign(nucleus_class=nuclei["nucleus_class"].str.upper()))
    notes = sm.tl.transfer(target, fit(source, 3)).settings["notes"]
    assert any("by expression alone" in note for note in notes)
    assert is_right(target.obs, source).mean() > 0.9


def test_small_sections_of_the_fits_own_tissue_are_all_labelled():
    parts = [sm.datasets.tissue(251, 60, layout="irregular", rng=seed) for seed in range(16)]
    data = anndata.concat(parts, label="library_id", index_unique="-")
    result = fit(data[np.arange(data.n_obs) % 251 < 250].copy(), 4)
    assert moved(data, result)["domain"].notna().all()


@pytest.mark.parametrize("k", [3, "auto"])
def test_a_patch_that_the_sample_missed_joins_no_ordinary_domain(k):
    preset = Defaults(n_replicates=4, sample_size=1_000, molecular=MolecularDefaults(sample_size=1_000))
    points = grid(150)
    in_patch = np.hypot(*(points - [25, 110]).T) < 9
    data = labelled(np.where(in_patch, 6, points[:, 0] // 50), points, 0)
    result = fit(data, k, preset=preset)
    for obs in (data.obs, moved(data, result)):
        ordinary = obs["domain"][~in_patch].value_counts().loc[lambda sizes: sizes > 100].index
        assert obs["domain"][in_patch].isin(ordinary).mean() < 0.1
        assert obs["domain"][~in_patch].isna().mean() < 0.005
        assert obs["domain_leaf"].isna().equals(obs["domain"].isna())


@pytest.mark.parametrize("share", [0.89, 0.97])
def test_a_section_that_is_nearly_all_tumour_keeps_its_label(share):
    points = grid(22)
    rank = np.hypot(*(points - 10.3).T).argsort().argsort() / len(points)
    parts = [
        labelled(
            (rank > own).astype(int), points, seed, factors=np.random.default_rng(seed).lognormal(0, 0.3, 60)
        )
        for seed, own in enumerate([0.35, 0.35, 0.35, share])
    ]
    data = anndata.concat(parts, label="slide", index_unique="-")
    fit(data, 2, section_key="slide")
    assert adjusted_rand_score(data.obs["true_domain"], data.obs["domain"]) > 0.9


def test_sections_of_one_tissue_keep_its_label_under_a_large_batch_effect():
    points = grid(20)
    truths = [points[:, 0] // 7] * 3 + [np.where(points[:, 0] < 2, 0, 2), np.full(400, 1)]
    factors = np.random.default_rng(0).lognormal(0, 0.7, (5, 200))
    parts = [labelled(truth, points, seed, 200, factors[seed]) for seed, truth in enumerate(truths)]
    data = anndata.concat(parts, label="slide", index_unique="-")
    fit(data, 3, section_key="slide")
    assert adjusted_rand_score(data.obs["true_domain"], data.obs["domain"]) > 0.9


@pytest.mark.parametrize("effect", [0.06, 0.12, 0.2])
def test_a_faint_batch_effect_makes_no_domain(effect):
    points = grid(24)
    factors = np.random.default_rng(5).lognormal(0, effect, (3, 60))
    parts = [labelled(points[:, 0] // 8, points, seed, factors=own) for seed, own in enumerate(factors)]
    data = anndata.concat(parts, label="slide", index_unique="-")
    fit(data, "auto", section_key="slide")
    assert adjusted_rand_score(data.obs["true_domain"], data.obs["domain"]) > 0.97


def test_a_tilt_that_batches_share_is_kept_and_their_own_is_removed():
    rng = np.random.default_rng(0)
    batch = np.repeat(np.arange(6), 300)
    main = rng.uniform(-3, 3, 1_800)

    def slopes_after(directions):
        scores = np.column_stack([main, main[:, None] * 0.3 * np.eye(6)[directions][batch]])
        scores += rng.normal(0, 0.5, scores.shape) + rng.normal(0, 2, (6, 7))[batch]
        aligned = align_batches(scores, batch, Defaults().alignment).apply(scores, batch)
        return np.array(
            [np.polyfit(main[batch == code], aligned[batch == code, 1:], 1)[0] for code in range(6)]
        )

    assert np.ptp(slopes_after(np.arange(6)), axis=0).max() < 0.08
    assert np.ptp(slopes_after(np.arange(6) // 3), axis=0).max() > 0.18


@pytest.mark.parametrize("seed", range(3))
def test_a_smooth_programme_within_a_layer_is_no_further_domain(seed):
    data = sm.datasets.tissue(900)
    sm.pp.composition(data, sm.datasets.nuclei(data))
    assert fit(data, "auto", rng=seed).estimates.attrs["n_domains"] == 4


def test_another_cancer_is_left_unassigned_and_the_same_one_is_not(section):
    result = fit(section("her2_C1"), 3)
    assert moved(section("st_pdac_a"), result)["domain"].isna().all()
    assert moved(section("her2_C2"), result)["domain"].notna().all()
    other_patient = moved(section("her2_F1"), result)
    assert other_patient["domain"].notna().mean() > 0.99
    assert (other_patient["domain_confidence"] >= 0.9).mean() < 0.05


@pytest.mark.parametrize(
    ("source", "target"),
    [("merfish_hypothalamus_04", "merfish_hypothalamus_14"), ("dlpfc_151674", "dlpfc_151507")],
)
def test_an_annotation_is_carried_over_and_its_confident_labels_are_right(section, source, target):
    source = section(source)
    result = fit(source, source.obs["label"].nunique(), known="label")
    obs = moved(section(target), result).dropna(subset="label")
    right = obs["domain"].astype(object) == obs["label"].astype(object)
    is_sure = obs["domain_confidence"] >= 0.9
    assert right.mean() > 0.7
    assert is_sure.mean() > 0.15
    assert right[is_sure].mean() >= 0.85


def test_sections_of_different_layers_are_fitted_as_the_one_batch_that_they_are(section):
    data = section("dlpfc_151673")
    data = data[data.obs["label"].notna()].copy()
    data.obs["slide"] = data.obs["label"].isin(["L5", "L6", "WM"]).astype(str)
    data.obs["run"] = "one"
    told, found = (fit(data, 7, section_key="slide", batch_key=key) for key in ("run", None))
    assert adjusted_rand_score(told.estimates["value"], found.estimates["value"]) > 0.99
    # A transfer must read the genes that were chosen last.
    assert found.learnt("molecular").equals(told.learnt("molecular"))


def test_white_matter_that_the_fit_never_saw_is_left_unassigned(section):
    source = section("dlpfc_151674")
    source = source[source.obs["label"].notna() & (source.obs["label"] != "WM")].copy()
    obs = moved(section("dlpfc_151673"), fit(source, 6))
    assert obs["domain"][obs["label"] == "WM"].isna().mean() > 0.9
    assert obs["domain"][obs["label"].isin(["L1", "L2", "L3", "L4", "L5"])].isna().mean() < 0.01


def test_a_patient_who_is_nearly_all_tumour_shares_the_others_tumour(section):
    parts = {patient: section(f"her2_{patient}1") for patient in "ABH"}
    data = anndata.concat(parts, join="outer", label="patient", index_unique="-")
    fit(data, 3, section_key="patient")
    obs = data.obs
    stroma = obs["domain"][(obs["patient"] != "A") & (obs["label"] == "connective tissue")].mode()[0]
    assert (
        obs["domain"][(obs["patient"] == "A") & (obs["label"] == "invasive cancer")] == stroma
    ).mean() < 0.15

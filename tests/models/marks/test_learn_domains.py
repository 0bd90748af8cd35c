"""Domains from marks as a user meets them: in the table, in other sections and in later steps."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score

import spatialmodel as sm
from spatialmodel.data.tissue import PART_KEY
from spatialmodel.models.markers.origin import LabelOrigin


def marked(n_marks=40, **options):
    data = sm.datasets.tissue(400, 60, n_domains=3, n_modules=0, **options)
    data.obs["marks"] = data.obs["true_domain"].astype(object).sample(n_marks, random_state=0)
    return data


def right(data):
    return (data.obs["domain"].astype(object) == data.obs["true_domain"].astype(object)).mean()


@pytest.fixture(scope="module")
def learnt():
    data = marked()
    return data, sm.tl.learn_domains(data, "marks")


def test_the_model_keeps_the_contract():
    data = marked()
    sm.pp.composition(data, sm.datasets.nuclei(data))
    sm.testing.check_model(sm.models.MarkClassifier("marks"), data)


def test_the_order_of_the_table_changes_nothing(learnt):
    data, _ = learnt
    mixed = marked()[np.random.default_rng(0).permutation(400)].copy()
    sm.tl.learn_domains(mixed, "marks")
    columns = ["domain", "domain_confidence"]
    pd.testing.assert_frame_equal(mixed.obs.loc[data.obs_names, columns], data.obs[columns], atol=0.01)
    assert list(sm.get.questions(mixed, 3).index) == list(sm.get.questions(data, 3).index)


def test_questions_cover_all_that_is_not_marked_by_now(learnt):
    data = learnt[0].copy()
    asked = sm.get.questions(data, 1_000)
    assert sorted(asked.index) == sorted(data.obs_names[data.obs["marks"].isna()])
    data.obs.loc[asked.index[:2], "marks"] = "domain 1"
    after = sm.get.questions(data, 3)
    assert list(after.index) == list(asked.index[2:5])
    assert after.attrs["stale"]


def test_later_steps_know_how_the_labels_were_made(learnt):
    data = learnt[0].copy()
    behind = LabelOrigin("domain").extract(sm.Tissue.of(data), sm.Runtime.create()).value
    assert behind.sum() >= 50
    sm.tl.rename_domains(data, {"domain 1": "pia"})
    assert sm.get.domains(data)["domain"].tolist() == ["pia", "domain 2", "domain 3"]
    assert len(sm.get.marks(data)) == 40
    verdict = " ".join(str(sm.report.verdict(data)).split())
    assert "learnt from marks" in verdict
    assert f"An estimated {sm.get.marks(data).attrs['accuracy']:.0%}" in verdict


def test_a_telling_measurement_is_worth_more_than_noise():
    data = marked(80, fold_change=1.01)
    noise = np.random.default_rng(0).normal(size=(2, 400, 3))
    data.obsm["protein"] = 5 * np.eye(3)[data.obs["true_domain"].cat.codes] + noise[0]
    data.obsm["position"] = noise[1]
    worth = sm.tl.learn_domains(data, modalities=["protein", "position"]).estimates.attrs["worth"]
    assert worth["protein"] > 5 * worth["obsm[position]"]
    assert sum(worth.values()) == pytest.approx(1)
    assert right(data) > 0.95


def test_a_wholly_annotated_section_labels_the_others_which_are_asked_about():
    data = sm.datasets.cohort(4, 225, 60)
    first = data.obs["library_id"] == data.obs["library_id"].iloc[0]
    data.obs["marks"] = data.obs["true_domain"].where(first)
    sm.tl.learn_domains(data)
    assert right(data) > 0.95
    assert sm.get.questions(data, 4)["section"].nunique() == 3


def test_a_saved_fit_is_carried_without_reading_the_other_marks(learnt, tmp_path):
    learnt[1].save(tmp_path / "fit.zarr")
    other = marked(rng=1)
    other.obs["marks"] = "domain 1"
    sm.tl.transfer(other, tmp_path / "fit.zarr")
    assert right(other) > 0.95
    assert len(sm.get.questions(other, 5)) == 5
    assert sm.get.marks(other).empty


def test_a_transfer_leaves_unknown_tissue_unassigned():
    data = sm.datasets.tissue(900, 100, n_domains=4, n_modules=0)
    is_unknown = data.obs["true_domain"] == "domain 4"
    fit = sm.tl.learn_domains(data[~is_unknown].copy(), "true_domain")
    sm.tl.transfer(data, fit)
    assert data.obs["domain"][is_unknown].isna().mean() > 0.9
    assert right(data[~is_unknown]) > 0.95
    assert is_unknown[sm.get.questions(data, 1).index].all()


def test_a_tiny_fit_knows_its_own_tissue():
    data = marked()
    data = data[np.argsort(np.linalg.norm(data.obsm["spatial"], axis=1))[:30]].copy()
    data.obs["marks"] = ["a", "b"] * 3 + [None] * 24
    sm.tl.transfer(data, sm.tl.learn_domains(data))
    assert data.obs["domain"].notna().all()


def test_a_transfer_names_a_class_that_it_gives_no_location(learnt):
    data, fit = learnt
    assert "No location" not in " ".join(sm.tl.transfer(data.copy(), fit).settings["notes"])
    others = data[data.obs["true_domain"] != "domain 3"].copy()
    assert "No location was labelled 'domain 3'" in " ".join(sm.tl.transfer(others, fit).settings["notes"])


def test_a_part_of_the_cohort_brings_its_own_marks(learnt):
    part = marked(100)
    part.uns[PART_KEY] = "section"
    carried = sm.tl.transfer(part, learnt[1])
    assert carried.estimates.attrs["n_marks"] == 100
    assert (part.obs["domain_confidence"][part.obs["marks"].notna()] == 1).all()


def test_an_embedding_serves_without_counts_and_a_missing_modality_is_left_out():
    data = marked()
    noise = np.random.default_rng(0).normal(size=(2, 400, 3))
    data.obsm["X_pca"], data.obsm["protein"] = 5 * np.eye(3)[data.obs["true_domain"].cat.codes] + noise
    data = data[:, :0].copy()
    fit = sm.tl.learn_domains(data, use_rep="X_pca", modalities=["protein"])
    assert not fit.estimates.attrs["from_counts"]
    del data.obsm["protein"]
    assert "'protein', which this table lacks" in " ".join(sm.tl.transfer(data, fit).settings["notes"])
    assert right(data) > 0.95


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        ({}, "has no marks"),
        ({1: "tumour", 2: " tumour ", 3: ""}, "marks only 'tumour'"),
        ({0: "fat", 1: "tumour", 2: "stroma"}, "Every mark of 'fat'"),
        (dict(enumerate(range(400))), "400 different values"),
    ],
)
def test_bad_marks_are_named_and_the_table_is_kept(marks, cause):
    data = marked()
    data.X = sp.diags_array(np.r_[0, np.ones(399)]) @ data.X
    data.obs["marks"] = [marks.get(row) for row in range(400)]
    with pytest.raises(sm.InputError, match=cause):
        sm.tl.learn_domains(data)
    assert "domain" not in data.obs


@pytest.mark.parametrize("filler", ["unannotated", -1])
def test_a_label_that_stands_for_no_mark_is_no_class(learnt, filler):
    data = marked()
    data.obs["marks"] = data.obs["marks"].fillna(filler)
    sm.tl.learn_domains(data)
    assert data.obs["domain"].equals(learnt[0].obs["domain"])
    assert sm.get.questions(data).equals(sm.get.questions(learnt[0]))
    known = sm.models.MRFMixture(3, known="marks").profiles()["known"]
    assert len(known.extract(sm.Tissue.of(data), sm.Runtime.create()).value.categories) == 3


def test_no_accuracy_is_claimed_where_everything_is_marked():
    data = marked()
    data.obs["marks"] = data.obs["marks"].fillna("other")
    sm.tl.learn_domains(data)
    verdict = " ".join(str(sm.report.verdict(data)).split())
    assert "none was left to label" in verdict and "An estimated" not in verdict


def test_no_accuracy_is_claimed_from_few_marks(tmp_path):
    data = marked()
    truth = data.obs["true_domain"]
    data.obs["marks"] = truth.groupby(truth, observed=True).sample(2, random_state=0)
    sm.tl.learn_domains(data).save(tmp_path / "fit.zarr")
    data.write_h5ad(tmp_path / "data.h5ad")
    data = anndata.read_h5ad(tmp_path / "data.h5ad")
    assert np.isnan(sm.get.marks(data).attrs["accuracy"])
    verdict = " ".join(str(sm.report.verdict(data)).split())
    assert "too few marks to estimate" in verdict and "An estimated" not in verdict
    assert np.isnan(sm.tl.transfer(data, tmp_path / "fit.zarr").estimates.attrs["accuracy"])


def test_the_marks_are_a_column_that_the_results_do_not_replace():
    data = marked()
    with pytest.raises(sm.InputError, match="name of a column"):
        sm.tl.learn_domains(data, data.obs["marks"])
    with pytest.raises(sm.InputError, match="would replace the marks"):
        sm.tl.learn_domains(data, "marks", key_added="marks")


def test_asking_beats_marking_at_random_on_real_cortex(shared):
    data = anndata.read_h5ad(shared / "data" / "sections" / "baristaseq_1.h5ad")
    truth = data.obs["label"].cat.codes.to_numpy()
    learner = sm.models.MarkClassifier().learner(sm.Tissue.of(data))
    scores = []
    for seed in range(3):
        mixed = data.obs.reset_index().sample(frac=1, random_state=seed).groupby("label", observed=True)
        at_random = mixed.head(10).index.to_numpy()
        asked = mixed.head(3).index.to_numpy()
        while len(asked) < len(at_random):
            asked = np.r_[asked, learner.learn(asked, truth[asked], 6).questions(6)]
        for rows in at_random, asked:
            lesson = learner.learn(rows, truth[rows], 6)
            labels, others = np.delete([lesson.predict().argmax(axis=1), truth], rows, axis=1)
            scores.append((adjusted_rand_score(others, labels), lesson.accuracy - (labels == others).mean()))
    (at_random, _), (asked, overestimate) = np.reshape(scores, (3, 2, 2)).mean(axis=0)
    assert asked > at_random + 0.03 > 0.8
    assert abs(overestimate) < 0.05


@pytest.mark.parametrize("name", ["her2_B1", "her2_C1"])
def test_three_marks_a_class_are_not_too_sure_on_real_tumours(shared, name):
    data = anndata.read_h5ad(shared / "data" / "sections" / f"{name}.h5ad")
    truth, classes = pd.factorize(data.obs["label"])
    learner = sm.models.MarkClassifier().learner(sm.Tissue.of(data))
    excess, when_sure = [], []
    for seed in range(24):
        mixed = pd.Series(truth)[truth >= 0].sample(frac=1, random_state=seed)
        rows = mixed.groupby(mixed).head(3).index.to_numpy()
        others = np.setdiff1d(mixed.index, rows)
        lesson = learner.learn(rows, truth[rows], len(classes))
        probability = lesson.predict(others)
        is_right = probability.argmax(axis=1) == truth[others]
        assert np.isnan(lesson.accuracy)
        excess.append(probability.max(axis=1).mean() - is_right.mean())
        when_sure.extend(is_right[probability.max(axis=1) >= 0.9])
    assert abs(np.mean(excess)) < 0.1
    assert sum(when_sure) >= 0.92 * len(when_sure)

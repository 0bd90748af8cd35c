"""Marks, splits, cuts, edits and transfers, used together."""

import anndata
import numpy as np
import pandas as pd
import pytest

import spatialmodel as sm
from spatialmodel.models.domains.defaults import PRESETS, Defaults

pytestmark = pytest.mark.usefixtures("few_replicates")


def tissue(n=400, k=3, **options):
    return sm.datasets.tissue(n, 60, n_domains=k, n_modules=0, **options)


def fit(data, k=3, **options):
    return sm.tl.domains(data, k, inference="icm", n_jobs=1, **options)


def text(column):
    return column.astype(object)


@pytest.mark.parametrize(("role", "k"), [("known", "auto"), ("init", 4)])
def test_small_strokes_name_the_domains_of_tissue_far_larger_than_the_sample(monkeypatch, role, k):
    monkeypatch.setitem(PRESETS, None, Defaults(n_replicates=4, sample_size=1_000))
    data = tissue(6_400, 4)
    truth = text(data.obs["true_domain"])
    points = data.obsm["spatial"]
    marked = np.zeros(data.n_obs, bool)
    rng = np.random.default_rng(0)
    for name in truth.unique():
        centre = points[rng.choice(np.flatnonzero(truth == name))]
        marked[np.linalg.norm(points - centre, axis=1).argsort()[:12]] = True
    data.obs["marks"] = truth.where(marked)
    fit(data, k, **{role: "marks"})
    assert (text(data.obs["domain"]) == truth).mean() > 0.9


@pytest.mark.parametrize("options", [{"grid": 250}, {"min_island": 5}])
def test_a_lone_mark_is_kept_on_a_grid_and_among_islands(options):
    data = tissue()
    marks = text(data.obs["true_domain"]).where(np.arange(400) % 2 == 0)
    marks.iloc[[45, 355]] = "vessel"
    data.obs["marks"] = marks
    fit(data, "auto", known="marks", **options)
    held = data.obs[marks.notna()]
    assert list(held["domain"]) == list(held["marks"])
    assert (held["domain_confidence"] == 1).all()


def test_the_tree_takes_new_names(tmp_path):
    data = tissue()
    fit(data)
    sm.tl.rename_domains(data, {"1": "2", "2": "1", "3": "pia"})
    sm.tl.cut_domains(data, 3)
    assert list(data.obs["domain_3"]) == list(data.obs["domain"])
    data.obs["domain"] = data.obs["domain"].cat.rename_categories({"1": "grey", "2": "white"})
    sm.tl.cut_domains(data, 7)
    assert list(text(data.obs["domain_7"]).str.split().str[0]) == list(data.obs["domain"])
    assert {label.get_text() for label in sm.pl.domain_tree(data).texts} == {"grey", "white", "pia"}
    sm.report.write(data, tmp_path / "report.html")

    sm.tl.merge_domains(data, ["grey", "white"], "cortex")
    sm.tl.rename_domains(data, {"pia": "1"})
    sm.tl.cut_domains(data, 3)
    assert data.obs["domain_3"].nunique() == 3
    assert list(data.obs["domain_3"] == "1") == list(data.obs["domain"] == "1")


def test_a_finer_cut_counts_as_fitted_to_the_counts():
    data = tissue()
    fit(data)
    sm.tl.cut_domains(data, 6)
    assert "fitted to these same counts" in sm.tl.markers(data, "domain_6").estimates.attrs["null"]
    fit(data, 2, restrict_to=("domain_6", [data.obs["domain_6"].iloc[0]]), key_added="parts")
    assert (data.var["parts_used"] >= data.var["domain_used"]).all()
    assert data.obsp["parts_connectivities"].nnz == data.obsp["domain_connectivities"].nnz


def test_a_split_is_transferred_within_the_domain_that_it_divided(tmp_path):
    data = tissue(k=4)
    other = tissue(k=4, rng=1)
    first = fit(data)
    fit(data, 2, restrict_to=("domain", ["1"])).save(tmp_path / "split.zarr")
    with pytest.raises(sm.InputError, match="Transfer the domains that it divides first"):
        sm.tl.transfer(other, tmp_path / "split.zarr")
    sm.tl.transfer(other, first)
    sm.tl.transfer(other, tmp_path / "split.zarr")
    names = pd.crosstab(data.obs["true_domain"], data.obs["domain"]).idxmax(axis=1)
    assert set(names) == {"1,1", "1,2", "2", "3"}
    assert (text(other.obs["domain"]) == text(other.obs["true_domain"]).map(names)).mean() > 0.9


@pytest.mark.parametrize("column", ["domain", "text"])
def test_a_split_gives_the_same_columns_however_few_of_its_locations_a_table_has(column):
    data = tissue(k=4, fold_change=4)
    first = fit(data, 4)
    parents = text(data.obs["domain"])
    data.obs["text"] = parents
    split = fit(data, 2, restrict_to=(column, ["2", "1"]), key_added="parts")
    rank = parents.groupby(parents).cumcount()
    # None of either label, none with counts, a single location, and one label alone.
    for n_kept, has_counts in ((0, True), (3, False), (1, True), (400, True)):
        part = tissue(k=4, fold_change=4)[(parents == "3") | ((parents == "2") & (rank < n_kept))].copy()
        sm.tl.transfer(part, first)
        part.obs["domain"] = pd.Categorical(parents[part.obs_names], list("1234"))
        part.obs["text"] = parents
        inside = (part.obs["text"] == "2").to_numpy()
        part.X = part.X.multiply((has_counts | ~inside)[:, None]).tocsr()
        sm.tl.transfer(part, split)
        assert set(part.obs) == set(data.obs)
        assert set(part.obsm) == set(data.obsm)
        assert list(part.obs["parts"].cat.categories) == ["3", "4", "1-2,1", "1-2,2"]
        assert list(part.obsm["parts_probability"]) == list(data.obsm["parts_probability"])
        assert (part.obs["parts"][~inside] == "3").all()
        assert (part.obs["parts"][inside].isin(["1-2,1", "1-2,2"]) == has_counts).all()


def test_a_split_is_not_transferred_to_domains_with_other_names():
    data = tissue()
    fit(data)
    split = fit(data, 2, restrict_to=("domain", ["1"]), key_added="parts")
    sm.tl.rename_domains(data, {"1": "pia"})
    with pytest.raises(sm.InputError, match="no label '1'"):
        sm.tl.transfer(data, split)


@pytest.mark.parametrize("has_nuclei", [True, False])
def test_a_transfer_writes_what_a_fit_does_and_its_tree_can_be_cut(has_nuclei, tmp_path):
    data, other = (tissue(600, 5, rng=seed) for seed in (0, 1))
    for table in (data, other) if has_nuclei else (data,):
        sm.pp.composition(table, sm.datasets.nuclei(table))
    source = fit(data, image_weight=0.2)
    source.save(tmp_path / "fit.zarr")
    moved = sm.tl.transfer(other, tmp_path / "fit.zarr")
    by_location = [
        {name: item.dims for name, item in own.estimates.items() if "location" in item.dims}
        for own in (source, moved)
    ]
    assert by_location[0] == by_location[1]
    pd.testing.assert_frame_equal(sm.get.domain_tree(other), sm.get.domain_tree(data))

    sm.tl.cut_domains(other, 3)
    assert list(other.obs["domain_3"]) == list(other.obs["domain"])
    for table in (data, other):
        sm.tl.cut_domains(table, 5)
    names = pd.crosstab(data.obs["true_domain"], data.obs["domain_5"]).idxmax(axis=1)
    assert names.nunique() == 5
    assert (text(other.obs["domain_5"]) == text(other.obs["true_domain"]).map(names)).mean() > 0.85

    # A table with one domain only has empty branches.
    part = other[other.obs["true_domain"] == names.index[0]].copy()
    sm.tl.transfer(part, source)
    assert list(part.obs["domain_leaf"].cat.categories) == list(data.obs["domain_leaf"].cat.categories)
    sm.tl.rename_domains(part, {"1": "a1", "2": "b1", "3": "c1"})
    sm.tl.cut_domains(part, 3)
    assert list(part.obs["domain_3"]) == list(part.obs["domain"])
    sm.report.write(part, tmp_path / "report.html")


def test_a_label_added_by_hand_can_be_divided_and_names_stay_distinct():
    data = tissue()
    fit(data)
    data.obs["domain"] = data.obs["domain"].cat.add_categories("fold")
    data.obs.loc[data.obs_names[100:160], "domain"] = "fold"
    fit(data, 2, restrict_to=("domain", ["fold"]))
    sm.tl.rename_domains(data, {"fold,2": "fold"})
    fit(data, 2, restrict_to=("domain", ["fold"]))
    assert data.obs["domain"].nunique() == 6
    np.testing.assert_allclose(data.obsm["domain_probability"].sum(axis=1), 1, atol=1e-5)


def test_a_split_keeps_the_sections_and_reads_numbers_with_gaps():
    data = anndata.concat({"a": tissue(), "b": tissue(rng=1)}, label="core", index_unique="_")
    data.obsm["spatial"][400:] += 10_000
    fit(data, section_key="core")
    fit(data, 2, restrict_to=("domain", [1]))
    assert list(sm.get.domain_sections(data)) == ["a", "b"]
    data.obs["region"] = np.repeat([1, 2, np.nan, np.nan], 200)
    fit(data, 2, restrict_to=("region", [2]), key_added="parts")
    assert set(data.obs["parts"].dropna()) == {"1", "2,1", "2,2"}


def test_long_numbers_stay_apart_and_missing_marks_as_text_are_none():
    data = tissue()
    ids = data.obs["true_domain"].cat.codes.astype(int) + 484_682_470
    numbers = ids.where(np.arange(400) % 13 == 0)
    for marks in (numbers, [f"{number:.0f}" for number in numbers]):
        data.obs["marks"] = marks
        fit(data, known="marks")
        assert (text(data.obs["domain"]) == ids.astype(str)).mean() > 0.95


def test_a_scale_that_differs_between_sections_is_reported():
    sections = {"a": tissue(layout="irregular"), "b": tissue(layout="irregular", rng=1, pitch=25)}
    data = anndata.concat(sections, label="library_id", index_unique="_")
    notes = fit(data, scale=400).settings["notes"]
    assert any("The sections differ in the distance" in note for note in notes)

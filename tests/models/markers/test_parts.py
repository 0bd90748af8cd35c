"""Markers and trends of a cohort that is tested part by part, against those of one table."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr

import spatialmodel as sm
from spatialmodel.models.markers.table import STATUS_NAMES
from spatialmodel.results.notes import collected

OPTIONS = {"size_factors": "depth", "section_key": "section", "n_jobs": 1}
#: Each of the last genes' counts: sections, groups, and at how many locations of each.
RARE = {
    "one in each": [("012", "c", 1)],
    "on both sides": [("0", "c", 3), ("1", "b", 2)],
    "two in all": [("01", "b", 1)],
    "beside no a": [("0", "b", 5)],
    "nowhere": [],
}


@pytest.fixture(scope="module")
def cohort(simulate):
    """The first section lacks "a", the last is a little deeper, and each has two locations of "few"."""
    sections = [simulate(90, 20, scale=2, fold=2.5, n_marked=24, seed=seed) for seed in range(3)]
    sections[0] = sections[0][sections[0].obs["stripe"] != "a"]
    data = anndata.concat(sections, label="section", index_unique="-")
    section = data.obs["section"].to_numpy()
    labels = np.where(data.obs.groupby("section", observed=True).cumcount() < 2, "few", data.obs["stripe"])
    data.obs["stripe"] = pd.Categorical(labels, ["c", "a", "few", "b"])
    data.obs["height"] = data.obsm["spatial"][:, 1]
    data.obs["depth"] *= np.where(section == "2", 1.5, 1)
    counts = data.X.toarray()
    counts[:, -len(RARE) :] = 0
    for gene, places in enumerate(RARE.values(), -len(RARE)):
        for names, group, n in places:
            for name in names:
                counts[np.flatnonzero((section == name) & (labels == group))[:n], gene] = 1
    data.X = sp.csr_matrix(counts)
    data.var_names = [*data.var_names[: -len(RARE)], *RARE]
    return data


@pytest.fixture
def both_markers(parts_of):
    def run(data, groupby="stripe", groups_of_sections=None, keep=lambda fit: fit, **options):
        whole = sm.tl.markers(data.copy(), groupby, **OPTIONS, **options)
        parts = parts_of(data, groups_of_sections)
        fits = [keep(sm.tl.markers(part, groupby, **OPTIONS, **options)) for part in parts]
        assert not any("not tested" in note for fit in fits for note in fit.settings["notes"])
        with collected(quiet=True) as notes:
            combined = whole.model.combine(iter(fits), None)
        assert notes == whole.settings["notes"]
        return whole.estimates.drop_dims("location"), combined

    return run


def assert_same_layout(whole, combined):
    assert {name: own.dims for name, own in combined.items()} == {
        name: own.dims for name, own in whole.items()
    }
    xr.testing.assert_identical(combined["status"], whole["status"])
    xr.testing.assert_equal(combined["pvalue"].isnull(), whole["pvalue"].isnull())
    assert combined.attrs == whole.attrs


def assert_same_markers(whole, combined):
    assert_same_layout(whole, combined)
    exact = ["share_inside", "share_outside", "n_inside", "n_outside"]
    xr.testing.assert_allclose(combined[exact], whole[exact])
    is_ok = whole["status"] == 0
    ratio = (combined["se"] / whole["se"]).where(is_ok)
    assert abs(ratio.median() - 1) < 0.03
    assert abs(ratio - 1).quantile(0.9) < 0.15
    shift = (combined["log2_fold_change"] - whole["log2_fold_change"]) / whole["se"]
    assert abs(shift.where(is_ok)).quantile(0.9) < 0.35
    assert xr.corr(np.log(combined["pvalue"]), np.log(whole["pvalue"])) > 0.97


def status(estimates, gene, group):
    return STATUS_NAMES[int(estimates["status"].sel(gene=gene, contrast=group))]


def test_stored_parts_give_the_markers_of_one_table(cohort, both_markers, stored):
    whole, combined = both_markers(cohort, keep=stored)
    assert_same_markers(whole, combined)
    assert list(combined["group"]) == ["c", "a", "few", "b"]
    expected = ["only inside", "ok", "too sparse", "only outside", "no counts"]
    assert [status(combined, gene, "c") for gene in RARE] == expected
    assert status(combined, "beside no a", "a") == "confounded"
    assert status(combined, "g0", "few") == "ok"
    assert abs(combined["morans_i"] - whole["morans_i"]).median() < 0.005
    assert abs((combined["dispersion"] / whole["dispersion"]).median() - 1) < 0.1


@pytest.mark.parametrize(
    "options",
    [{"labels": "fitted"}, {"errors": "independent"}, {"reference": "a"}, {"groups": ["a"]}],
    ids=str,
)
def test_options_hold_where_a_part_lacks_the_group_that_they_name(cohort, both_markers, options):
    assert_same_markers(*both_markers(cohort, groups_of_sections=[["0"], ["1", "2"]], **options))


def test_one_part_is_the_table(cohort, both_markers):
    whole, combined = both_markers(cohort, groups_of_sections=[["0", "1", "2"]], errors="independent")
    is_ok = whole["status"] == 0
    for name in "log2_fold_change", "se", "dispersion":
        xr.testing.assert_allclose(combined[name].where(is_ok), whole[name].where(is_ok), rtol=1e-3)


def test_groups_that_are_whole_parts_are_confounded_in_their_natural_order(cohort, both_markers):
    data = cohort[:, :10].copy()
    data.obs["dose"] = data.obs["section"].map({"0": 10, "1": 2, "2": 1}).astype(int)
    whole, combined = both_markers(data, "dose")
    assert_same_layout(whole, combined)
    assert list(combined["group"]) == ["1", "2", "10"]
    assert status(combined, "g0", "2") == "confounded"


@pytest.mark.parametrize("options", [{"reference": "z"}, {"groups": ["a", "z"]}], ids=str)
def test_a_group_that_no_part_has_is_refused(cohort, parts_of, options):
    fits = [sm.tl.markers(part, "stripe", **OPTIONS, **options) for part in parts_of(cohort[:, :5])]
    with pytest.raises(sm.InputError, match="no group is called 'z'"):
        fits[0].model.combine(fits, None)


def test_parts_say_that_they_keep_their_baselines(cohort, parts_of):
    parts = parts_of(cohort[:, :5], [["0"], ["1", "2"]])
    fits = [sm.tl.markers(part, "stripe", section_effects=False, **OPTIONS) for part in parts]
    with collected(quiet=True) as notes:
        fits[0].model.combine(fits, None)
    assert "despite section_effects=False" in notes[0]


def test_zones_that_some_parts_lack_are_tested(cohort, both_markers):
    data = cohort[(cohort.obs["stripe"] != "few").to_numpy(), :40].copy()
    y = data.obsm["spatial"][:, 1]
    data.obs["stripe"] = pd.Categorical(np.array(["a", "b", "c"])[(y * 3 // 20).astype(int)])
    data.obsm["stripe_probability"] = 1 / (1 + np.abs(y[:, None] - [3, 10, 17]))
    section = data.obs["section"]
    data.obs["stripe_zone"] = ((abs(y - 6.5) < 2) & (section == "2")) | (
        (abs(y - 13.5) < 2) & (section != "0")
    )
    whole, combined = both_markers(data, zones=True)
    assert_same_markers(whole, combined)
    assert list(combined["reference"]) == ["a", "b", "b", "c"]


def test_rare_genes_in_a_small_group_keep_their_error_rate_over_many_parts(simulate, both_markers):
    sections = [simulate(400, 10, mean=0.05, seed=seed) for seed in range(12)]
    data = anndata.concat(sections, label="section", index_unique="-")
    data.obs["small"] = np.where(np.arange(data.n_obs) % 100 < 8, "in", "out")
    whole, combined = both_markers(data, "small", errors="independent", groups=["in"])
    assert_same_markers(whole, combined)
    assert (combined["pvalue"] < 0.05).mean() < 0.08
    assert abs(combined["statistic"].mean() - whole["statistic"].mean()) < 0.05


def test_real_sections_that_lack_regions_agree_with_one_table(section, both_markers):
    sections = {name: section(f"her2_{name}1") for name in "BCH"}
    data = anndata.concat(sections, label="section", index_unique="-")
    data.obs["depth"] = np.ravel(data.X.sum(axis=1))
    labelled = data[data.obs["label"].notna()].copy()[:, ::50].copy()
    assert_same_markers(*both_markers(labelled, "label", reference="rest"))


@pytest.fixture
def both_trends(parts_of, tiles_of):
    def run(data, share, keep=lambda fit: fit, **options):
        whole = sm.tl.trends(data.copy(), "height", **OPTIONS, **options)
        sample = keep(sm.tl.trends(tiles_of(data, share), "height", **OPTIONS, **options))
        fits = (keep(sm.tl.transfer(part, sample, section_key="section")) for part in parts_of(data))
        return whole.estimates.drop_dims("location"), whole.model.combine(fits, sample)

    return run


def assert_same_trends(whole, combined):
    assert_same_layout(whole, combined)
    errors = combined["curve_se"].median("position") / whole["curve_se"].median("position")
    assert abs(errors.median() - 1) < 0.1
    assert abs((combined["statistic"] / whole["statistic"]).median() - 1) < 0.1
    assert xr.corr(np.log(combined["pvalue"]), np.log(whole["pvalue"])) > 0.95
    is_clear = whole["padj"] < 0.01
    assert is_clear.sum() >= 10
    assert (combined["padj"][is_clear] < 0.05).all()
    assert (combined["shape"] == whole["shape"])[is_clear].mean() > 0.85
    assert abs(combined["log2_range"] / whole["log2_range"] - 1)[is_clear].median() < 0.1


def test_stored_parts_give_the_trends_of_one_table(cohort, both_trends, stored):
    whole, combined = both_trends(cohort, 0.7, keep=stored)
    assert_same_trends(whole, combined)
    statuses = [STATUS_NAMES[code] for code in combined["status"][-len(RARE) :].to_numpy()]
    assert statuses == ["ok", "ok", "too sparse", "ok", "no counts"]


def test_parts_agree_on_a_column_that_was_fitted(cohort, both_trends):
    assert_same_trends(*both_trends(cohort, 1, fitted=True))


def test_a_part_with_two_levels_of_the_column_adds_to_the_others(cohort, both_trends):
    data = cohort.copy()
    data.obs.loc[data.obs["section"] == "0", "height"] = np.where(data.obs["height"] < 14, 10, 17)[:260]
    assert_same_trends(*both_trends(data, 1))


def test_a_gene_that_is_absent_from_a_stretch_has_a_trend(simulate):
    data = simulate(300, 20, mean=0.03)
    data.obs["height"] = data.obsm["spatial"][:, 1] + np.random.default_rng(0).random(data.n_obs)
    sm.tl.trends(data, "height", size_factors="depth")
    found = sm.get.trends(data)
    assert "not converged" not in set(found["status"])
    assert (found["pvalue"] < 0.05).mean() < 0.08


def test_parts_with_other_genes_are_refused(cohort, parts_of):
    first, second, _ = parts_of(cohort[:, :6])
    fit = sm.tl.trends(first, "height", **OPTIONS)
    fits = [sm.tl.transfer(part, fit) for part in (first, second[:, ::-1].copy())]
    with pytest.raises(sm.InputError, match="same genes"):
        fit.model.combine(fits, fit)

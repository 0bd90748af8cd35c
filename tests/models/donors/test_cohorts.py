"""Tests of a condition, with donors as the replicates."""

import anndata
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as statsmodels
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import spatialmodel as sm
from spatialmodel.models.donors.between_donors import compare_levels, compare_shares


def summed(counts, condition, donor=None, **columns):
    """A table with a row for each sample and domain, whose `n` is its number of locations."""
    counts = np.asarray(counts)
    samples = pd.DataFrame({"condition": condition, "donor": donor or range(len(counts)), **columns})
    obs = samples.loc[samples.index.repeat(counts.shape[1])].reset_index(drop=True)
    obs["domain"] = np.tile(list("abcdef")[: counts.shape[1]], len(counts))
    obs["n"] = counts.ravel()
    return anndata.AnnData(obs=obs.rename(index=str))


def abundance(data, **options):
    sm.tl.abundance(data, "condition", "donor", weights="n", **options)
    return sm.get.abundance(data).set_index("group")


def draw(rng, sizes, spread=0.3, totals=2_000):
    sizes = np.asarray(sizes) * rng.lognormal(0, spread, np.shape(sizes))
    return rng.multinomial(totals, sizes / sizes.sum(axis=1, keepdims=True))


def two_groups(n, m):
    return np.column_stack([np.ones(n + m), np.repeat([0, 1], [n, m])])


@pytest.fixture(scope="module")
def simulated():
    return sm.datasets.cohort()


@pytest.fixture
def cohort(simulated):
    return simulated.copy()


def test_shares_of_equal_sections_get_the_quasi_binomial_f_test():
    rng = np.random.default_rng(0)
    counts = draw(rng, np.ones((10, 2)), totals=100_000)
    design = np.column_stack([np.ones(10), rng.normal(size=10), np.arange(10) % 2])
    full, null = (
        statsmodels.GLM(counts, columns, statsmodels.families.Binomial()).fit()
        for columns in (design, design[:, :2])
    )
    expected = stats.f.sf((null.deviance - full.deviance) / (full.deviance / 7), 1, 7)
    assert compare_shares(counts, design)["pvalue"] == pytest.approx(expected, rel=0.02)


@given(st.integers(0, 1_000))
def test_levels_get_students_and_the_paired_test(seed):
    levels = np.random.default_rng(seed).normal(size=(8, 3))
    unpaired = compare_levels(levels, two_groups(4, 4))
    assert unpaired["pvalue"] == pytest.approx(stats.ttest_ind(levels[:4], levels[4:]).pvalue)
    paired = compare_levels(levels, np.column_stack([np.tile(np.eye(4), (2, 1)), np.repeat([0, 1], 4)]))
    expected = stats.ttest_rel(levels[4:], levels[:4])
    assert paired["pvalue"] == pytest.approx(expected.pvalue)
    assert paired["lower"] == pytest.approx(expected.confidence_interval().low)


@pytest.mark.parametrize(
    "totals", [[3_000] * 12, [15] * 6 + [3_000] * 6], ids=["equal", "small against large"]
)
def test_null_shares_are_rarely_called_and_intervals_agree(totals):
    rng = np.random.default_rng(0)
    sizes = np.tile([8, 4, 2, 1, 0.5, 0.2], (12, 1))
    runs = [compare_shares(draw(rng, sizes, 0.6, totals), two_groups(6, 6)) for _ in range(40)]
    tests = pd.concat(map(pd.DataFrame, runs))
    assert (tests["pvalue"] < 0.05).mean() < 0.08
    assert (tests["pvalue_share"] < 0.05).equals((tests["lower"] > 0) | (tests["upper"] < 0))


def test_domains_that_only_make_room_are_not_called():
    sizes = np.ones((20, 4))
    sizes[10:, 0] = 6
    table = abundance(summed(draw(np.random.default_rng(0), sizes, 0.2), ["x"] * 10 + ["y"] * 10))
    assert list(table["padj"] < 0.05) == [True, False, False, False]
    assert (table["pvalue_share"] < 0.001).all()
    assert list(table["log2_fold_change"]) == pytest.approx(np.log2([24 / 9] + [4 / 9] * 3), abs=0.25)


def test_pairs_and_covariates_remove_what_they_explain():
    rng = np.random.default_rng(0)
    sizes = np.tile(rng.lognormal(0, 1, (5, 3)), (2, 1))
    sizes[5:, 0] *= 1.5
    counts, condition = draw(rng, sizes, 0.05), ["before"] * 5 + ["later"] * 5
    assert abundance(summed(counts, condition, [*range(5)] * 2)).loc["a", "padj"] < 0.01
    assert abundance(summed(counts, condition)).loc["a", "pvalue"] > 0.1

    age = np.arange(12) + np.tile([0, 6], 6)
    sizes = np.column_stack([np.exp(0.2 * (age - 8)), np.ones((12, 2))])
    data = summed(draw(rng, sizes, 0.1), ["x", "y"] * 6, age=age, batch=["p", "q"] * 6)
    assert abundance(data).loc["a", "pvalue"] < 0.05 < abundance(data, covariates=["age"]).loc["a", "pvalue"]
    with pytest.raises(sm.InputError, match="cannot be told"):
        abundance(data, covariates=["batch"])


def test_three_conditions_and_a_domain_that_vanishes():
    sizes = np.ones((9, 3))
    sizes[6:, 0] = 0
    data = summed(draw(np.random.default_rng(0), sizes), np.repeat(["x", "y", "z"], 3))
    lost = abundance(data).loc["a"]
    assert list(lost["reference"] + lost["condition"]) == ["xy", "xz", "yz"]
    assert list(lost["padj"] < 0.01) == [False, True, True]
    assert np.isfinite(lost[["log2_fold_change", "lower", "upper"]]).all(axis=None)
    assert list(abundance(data, reference="z").loc["a", "log2_fold_change"] > 5) == [True, True]


def test_sections_add_no_replicates_and_summed_rows_give_the_same(cohort):
    sm.tl.abundance(cohort, "condition", "donor", "true_domain")
    rows = (
        cohort.obs.groupby(["condition", "donor", "true_domain"], observed=True).size().reset_index(name="n")
    )
    halves = pd.concat([rows.assign(n=rows["n"] / 2)] * 2, ignore_index=True).rename(index=str)
    again = abundance(anndata.AnnData(obs=halves), groupby="true_domain")
    pd.testing.assert_frame_equal(again, sm.get.abundance(cohort).set_index("group"))


def test_cell_types_and_levels_within_a_domain(cohort):
    rng = np.random.default_rng(0)
    changed = ((cohort.obs["condition"] == "treated") & (cohort.obs["true_domain"] == "domain 2")).to_numpy()
    cohort.obs["type"] = np.where(rng.random(len(cohort)) < 0.1 + 0.4 * changed, "T", "other")
    cohort.obsm["nuclei"] = pd.get_dummies(cohort.obs["type"]).astype(int)
    cohort.obs["score"] = rng.normal(size=len(cohort)) + 2 * changed
    cohort.obs["true_domain"] = cohort.obs["true_domain"].cat.add_categories("rare")
    cohort.obs.loc[cohort.obs_names[:9], "true_domain"] = "rare"
    for groupby in "type", "nuclei":
        sm.tl.abundance(cohort, "condition", "donor", groupby, within="true_domain")
        table = sm.get.abundance(cohort).query("group == 'T'").set_index("within")
        assert list(table.index[table["padj"] < 0.05]) == ["domain 2"]
        assert table.loc["rare", "status"] == "too few donors"
    sm.tl.compare_levels(cohort, "condition", "donor", "score", within="true_domain")
    found = sm.get.abundance(cohort, key="levels").query("padj < 0.05")
    assert list(found["difference"]) == pytest.approx([2], abs=0.25)
    cohort.obs["score"] *= 2
    assert sm.get.abundance(cohort, key="levels").attrs["stale"]


def test_a_level_that_one_donor_lacks_costs_the_others_nothing(cohort):
    sm.tl.compare_levels(cohort, "condition", "donor", "true_modules", key_added="whole")
    cohort.obsm["true_modules"][cohort.obs["donor"] == "donor 1", 0] = np.nan
    sm.tl.compare_levels(cohort, "condition", "donor", "true_modules")
    table = sm.get.abundance(cohort, key="levels")
    assert list(table["n_reference"]) == [3, 4]
    assert table["pvalue"][1] == pytest.approx(sm.get.abundance(cohort, key="whole")["pvalue"][1])


def test_contacts_show_layers_that_change_places(cohort):
    swapped = cohort.obs["true_domain"].astype(str).replace({"domain 2": "domain 3", "domain 3": "domain 2"})
    cohort.obs["domain"] = swapped.where(cohort.obs["condition"] == "treated", cohort.obs["true_domain"])
    sm.tl.compare_contacts(cohort, "condition", "donor")
    table = sm.get.abundance(cohort, key="contacts").set_index(["within", "group"]).loc["domain 1"]
    assert list(table["status"]) == ["ok", "ok", "absent"]
    assert list(np.sign(table["log2_fold_change"][table["padj"] < 0.001])) == [-1, 1]


def test_results_are_saved_follow_a_renaming_and_go_stale(cohort, tmp_path):
    cohort.obs["domain"] = cohort.obs["true_domain"]
    sm.tl.abundance(cohort, "condition", "donor").save(tmp_path / "fit")
    cohort.write_h5ad(tmp_path / "cohort.h5ad")
    data = anndata.read_h5ad(tmp_path / "cohort.h5ad")
    assert sm.get.abundance(data).equals(sm.get.abundance(cohort))
    sm.tl.rename_domains(data, {"domain 1": "tumour"})
    assert sm.get.abundance(data).loc[0, "group"] == "tumour"
    shares = (data.obs["domain"] == "tumour").groupby(data.obs["donor"], observed=True).mean()
    points = sm.pl.abundance(data, "tumour").collections[0].get_offsets()
    assert sorted(points[:, 1]) == pytest.approx(sorted(shares))
    assert not sm.get.abundance(data).attrs["stale"]
    assert sm.get.abundance(data[:1_000]).attrs["stale"]
    sm.tl.merge_domains(data, ["domain 2", "domain 3"])
    assert sm.get.abundance(data).attrs["stale"]


def test_pseudobulk_skips_a_domain_of_one_donor(cohort):
    cohort.obs["domain"] = np.where(np.arange(len(cohort)) < 50, "private", "shared")
    sm.tl.pseudobulk(cohort, "condition", "donor")
    table = sm.get.markers(cohort, key="pseudobulk")
    statuses = table.groupby("group")["status"].agg(set).to_dict()
    assert statuses == {"private": {"small group"}, "shared": {"ok"}}
    shared = table[table["group"] == "shared"]
    assert (shared["pvalue"] < 0.05).equals((shared["lower"] > 0) | (shared["upper"] < 0))


@pytest.mark.parametrize("named", [True, False], ids=["named sections", "unnamed"])
def test_pseudobulk_tests_a_gene_on_the_donors_that_measured_it(cohort, named):
    counts = cohort.X.toarray()
    counts[cohort.obs["condition"] == "treated", 30:45] = 0
    counts[cohort.obs["donor"] == "donor 1", 45:] = 0
    cohort.X = counts
    if not named:
        del cohort.obs["library_id"]
    sm.tl.pseudobulk(cohort, "condition", "donor", "true_domain")
    table = sm.get.markers(cohort, key="pseudobulk")
    number = table["gene"].str.removeprefix("gene").astype(int)
    assert set(table["status"][number.between(30, 44)]) == {"not measured"}
    assert set(table["status"][number >= 45]) == {"ok"}
    assert table["log2_fold_change"][number >= 45].abs().max() < 0.6
    assert len(sm.pl.pseudobulk(cohort, "gene50", "domain 1").collections[0].get_offsets()) == 7

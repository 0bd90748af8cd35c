"""Tests between donors know the design: batches, strays, shared numbers and slopes."""

import runpy
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import spatialmodel as sm

N_GENES = 150
TWO_SIDES = ["control"] * 4 + ["patient"] * 4
EDGER = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "edger.py"))


def cohort(condition, shift=0.0, sizes=(300, 300), change=0.0, **columns):
    """A row of sums for each sample and each of the domains a and b.

    `shift` moves every gene in a direction of its own, and `change` raises the first 15; both by sample.
    """
    rng = np.random.default_rng(0)
    n = len(condition)
    logs = rng.normal(0, 0.1, (n, N_GENES)) + np.outer(np.broadcast_to(shift, n), rng.normal(0, 1, N_GENES))
    logs[:, :15] += np.broadcast_to(change, n)[:, None]
    obs = pd.DataFrame({"condition": condition, "donor": range(n), **columns})
    obs = obs.loc[obs.index.repeat(2)].reset_index(drop=True).rename(index=str)
    obs["domain"] = ["a", "b"] * n
    obs["n"] = np.broadcast_to(sizes, (n, 2)).ravel()
    obs["level"] = logs[:, 0].repeat(2)
    counts = rng.poisson(np.exp(logs).repeat(2, axis=0) * obs[["n"]].to_numpy())
    return anndata.AnnData(counts.astype(np.float32), obs)


def genes(data, group="a", **options):
    sm.tl.pseudobulk(data, "condition", "donor", weights="n", n_jobs=1, **options)
    table = sm.get.markers(data, group, key="pseudobulk")
    return table.set_index(table["gene"].astype(int)).sort_index()


def levels(data, **options):
    sm.tl.compare_levels(data, "condition", "donor", "level", weights="n", **options)
    return sm.get.abundance(data, key="levels")


def require_only_the_change(table):
    called = table["padj"] < 0.05
    assert called[:15].sum() >= 13
    assert called[15:].sum() <= 3


def require_edgers_power(cases):
    found = EDGER["compared"](list(cases)).groupby(["kind", "a_side"]).sum()
    assert (found["own_true"] >= 0.8 * found["edger_true"]).all(), found
    return found["own_false"] / (found["own_true"] + found["own_false"]).clip(1)


def test_simulated_changes_are_found_as_edger_finds_them():
    assert require_edgers_power(EDGER["simulated"](range(1))).max() < 0.1


def test_changes_planted_in_patients_are_found_as_edger_finds_them(shared):
    false = require_edgers_power(EDGER["patients"](shared / "data" / "sections", range(2)))
    # Two patients' halves often do differ alike, so that unplanted calls there need not be false.
    assert false.drop(("halves", 2)).max() < 0.1


def test_changes_planted_in_other_studies_are_found_as_edger_finds_them(shared):
    false = require_edgers_power(EDGER["other_studies"](shared / "data" / "sections", range(2)))
    assert false[["cerebellum", "liver"]].max() < 0.1


def test_patients_divided_at_random_seldom_give_a_call(shared):
    cases = list(EDGER["divisions"](shared / "data" / "sections"))[::12]
    assert (EDGER["compared"](cases)["own_false"] > 0).sum() <= 1


@pytest.fixture(scope="module")
def fitted():
    """Controls in one batch and patients in another, as the fit of the domains was told."""
    data = sm.datasets.cohort(4, 100, 30)
    data.obs["run"] = data.obs["condition"].cat.codes
    sm.tl.domains(data, 2, batch_key="run", inference="icm", n_jobs=1)
    data.obs["score"] = np.arange(len(data)) % 7
    return data


@pytest.mark.parametrize(
    ("test", "column"),
    [
        (sm.tl.pseudobulk, "domain"),
        (sm.tl.abundance, "true_domain"),
        (sm.tl.compare_levels, "score"),
        (sm.tl.compare_contacts, "true_domain"),
    ],
)
def test_the_fits_batches_confound_every_test(fitted, test, column):
    with pytest.raises(sm.InputError, match="confounded with 'run'"):
        test(fitted, "condition", "donor", column)
    assert "pvalue" in test(fitted, "condition", "donor", column, batch_key=False).estimates


@pytest.mark.parametrize("numbers", [(1, 2, 3), (20240105, 20240311, 20240902)])
@pytest.mark.parametrize("options", [{"covariates": ["x"]}, {"batch_key": "x"}], ids=str)
def test_numbered_batches_are_a_factor(numbers, options):
    batch = np.array([0, 0, 2, 2, 1, 1, 1, 1, 1, 1, 0, 2])
    treated = np.arange(12) >= 6
    batch[4] = 0
    data = cohort(treated, shift=batch == 1, change=treated, x=np.array(numbers)[batch])
    require_only_the_change(genes(data, **options))
    assert levels(data, **options).loc[0, "difference"] == pytest.approx(1, abs=0.15)


def test_whole_ages_stay_a_slope_and_a_donor_without_one_is_left_out():
    age = np.array([31, 45, 45, 52, 48, 60, 66, 71.0])
    data = cohort(TWO_SIDES, shift=age / 20, change=np.repeat([0, 1.2], 4), age=age)
    require_only_the_change(genes(data, covariates=["age"]))
    data.obs.loc[data.obs["donor"] == 0, "age"] = np.nan
    assert levels(data, covariates=["age"]).loc[0, "n_reference"] == 3
    data.obs["age"] = [">89" if np.isnan(age) else str(age) for age in data.obs["age"]]
    with pytest.raises(sm.InputError, match=r"'age'.*'>89' of the donor '0'"):
        levels(data, covariates=["age"])


@pytest.mark.parametrize(
    ("column", "unit", "dtype"),
    [("age", "", object), ("age", " years", "category"), ("weight", "", "category")],
)
def test_numbers_stored_as_text_are_the_same_covariate(column, unit, dtype):
    numbers = np.array([np.nan, 45, 47, 52, 48, 60, 66, 71])
    text = pd.Series(["n/a", *(f"{number:.0f}{unit}" for number in numbers[1:])], dtype=dtype)
    tables = [genes(cohort(TWO_SIDES, **{column: own}), covariates=[column]) for own in (numbers, text)]
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize(("column", "labels"), [("prep", "abcdabce"), ("age", "abcaabcb")])
def test_a_few_numbers_stored_as_text_stay_a_factor(column, labels):
    text = [str(3 ** "abcde".index(label)) for label in labels]
    tables = [genes(cohort(TWO_SIDES, **{column: own}), covariates=[column]) for own in (text, list(labels))]
    np.testing.assert_allclose(tables[0]["pvalue"], tables[1]["pvalue"], rtol=1e-4)


def test_batches_that_share_no_condition_are_the_replicates():
    batch = np.arange(24) // 4
    data = cohort(batch >= 3, change=2.0 * (batch >= 3), batch=batch)
    shifts = np.random.default_rng(1).normal(0, 0.3, (6, N_GENES))
    data.X = np.rint(data.X * np.exp(shifts[data.obs["batch"]]))
    assert (genes(data)["padj"][15:] < 0.05).sum() > 20
    require_only_the_change(genes(data, batch_key="batch"))


@pytest.mark.parametrize("donor", [range(8), [*range(4)] * 2], ids=["unpaired", "paired"])
@pytest.mark.parametrize("batch_key", ["donor", "section"])
def test_a_batch_for_each_donor_or_section_changes_nothing(donor, batch_key):
    data = cohort(TWO_SIDES, donor=donor, section=range(8))
    pd.testing.assert_frame_equal(genes(data, batch_key=batch_key), genes(data))


@pytest.mark.parametrize(
    ("size", "strays"), [(300, [1, 3, 2, 2]), (300, [9, 6, 8, 7]), (9_000, [40, 25, 30, 60])]
)
def test_strays_are_no_sample_of_a_domain(size, strays):
    sizes = np.column_stack([[size] * 8, [size] * 4 + strays])
    data = cohort(TWO_SIDES, sizes=sizes)
    is_true = (data.obs["domain"] == "b") & (data.obs["condition"] == "control")
    data.X[is_true.to_numpy(), :80] *= 5
    data.obs["level"] += 3 * is_true
    assert set(genes(data, "b")["status"]) == {"small group"}
    assert set(genes(data, "a")["status"]) == {"ok"}
    assert levels(data, within="domain")["status"].tolist() == ["ok", "too few donors"]
    sm.tl.abundance(data, "condition", "donor", weights="n")
    assert sm.get.abundance(data).loc[1, "padj"] < 0.01


def test_strays_make_no_border_and_no_share():
    data = sm.datasets.cohort(8, 200, 10, growth=1)
    inner = data.obs[(data.obs["condition"] == "treated") & (data.obs["true_domain"] == "domain 1")]
    data.obs["domain"] = data.obs["true_domain"].cat.add_categories("stray")
    data.obs.loc[inner.groupby("donor", observed=True).sample(3, random_state=0).index, "domain"] = "stray"
    for test, key in (sm.tl.abundance, "abundance"), (sm.tl.compare_contacts, "contacts"):
        test(data, "condition", "donor")
        table = sm.get.abundance(data, key=key)
        assert table.loc[table["group"] == "stray", "pvalue"].isna().all()
        assert table["pvalue"].notna().any()


@pytest.mark.parametrize(
    "traits",
    [
        {"Sex": list("FMF" + "MMFFMFMF")},
        {"age_years": [30, 41, 52, 60, 39, 71, 44, 58, 49, 66, 37]},
        {"geschlecht": pd.Categorical(list("wmw" + "mmwwmwmw"))},
    ],
    ids=lambda traits: next(iter(traits)),
)
def test_donors_who_only_share_a_number_are_different_people(traits):
    condition = ["control"] * 3 + ["patient"] * 8
    data = cohort(condition, donor=[1, 2, 3, *range(1, 9)], **traits)
    assert levels(data).loc[0, ["n_reference", "n_condition"]].tolist() == [3, 8]
    pd.testing.assert_frame_equal(genes(data), genes(cohort(condition)))


def test_true_pairs_stay_pairs_beside_controls_who_share_their_numbers():
    condition = np.repeat(["after", "before", "control"], 3)
    own = np.array([0, 1, 2] * 2 + [0] * 3)
    traits = {"sex": list("FMF" * 2 + "MMF"), "age": [42, 51, 63, 40, 50, 60, 41, 50, 60]}
    data = cohort(condition, shift=own, change=condition == "after", donor=[1, 2, 3] * 3, **traits)
    require_only_the_change(genes(data, reference="before").query("reference == 'after vs before'"))
    levels(data)
    assert sm.get.donor_values(data, key="levels")["donor"].nunique() == 6


@pytest.mark.parametrize(
    ("first", "second", "n_people"),
    [
        ([34, 47, 55, 62, 71], [43, 50, 67, 69, 79], 5),
        ([34, 47, 55, 62, 71], [80, 66, 79, 75, 72], 10),
        ([34, 47, 55, 62, 71], [27, 46, 57, 69, 80], 10),
        ([8] * 5, [20] * 5, 10),
    ],
    ids=["a relapse", "older patients", "some grow younger", "young and old mice"],
)
def test_donors_who_age_together_stay_pairs(first, second, n_people):
    data = cohort(np.repeat(["first", "second"], 5), donor=[*range(5)] * 2, age=first + second)
    levels(data)
    assert sm.get.donor_values(data, key="levels")["donor"].nunique() == n_people


def test_one_name_for_two_people_of_one_condition_is_refused():
    data = cohort(TWO_SIDES, donor=[1, 1, 2, 3, 4, 5, 6, 7], sex=list("FM" * 4), library_id=list("abcdefgh"))
    with pytest.raises(sm.InputError, match=r"'control', the donors called '1' .* 'sex'"):
        genes(data)


@pytest.mark.parametrize(
    ("dose", "donor"),
    [([3, 5, 8, 13, 17, 21, 22, 30], range(8)), ([0, 10, 30] * 3, [0, 0, 0, 1, 1, 1, 2, 2, 2])],
    ids=["a dose for each donor", "each donor at every dose"],
)
def test_a_numeric_condition_is_a_slope(dose, donor):
    dose = np.array(dose)
    sizes = np.column_stack([np.rint(300 * 2 ** (0.05 * dose)), 20_000 - np.rint(300 * 2 ** (0.05 * dose))])
    data = cohort(dose, change=np.log(2) * 0.05 * dose, sizes=sizes, donor=donor)
    table = genes(data)
    require_only_the_change(table)
    assert set(table["reference"]) == {"per unit of condition"}
    assert table["log2_fold_change"][:15].mean() == pytest.approx(0.05, abs=0.005)
    assert (table["pvalue"] < 0.05).equals((table["lower"] > 0) | (table["upper"] < 0))
    assert levels(data).loc[0, "difference"] == pytest.approx(np.log(2) * 0.05, abs=0.008)
    sm.tl.abundance(data, "condition", "donor", weights="n")
    assert sm.get.abundance(data).loc[0, "log2_fold_change"] == pytest.approx(0.05, abs=0.003)
    for ax in sm.pl.abundance(data, "a"), sm.pl.pseudobulk(data, "0", "a"):
        assert sorted(ax.collections[0].get_offsets()[:, 0]) == sorted(dose)


def test_numbers_with_a_reference_are_conditions():
    table = levels(cohort([1, 2, 3] * 3), reference=2)
    assert (table["condition"] + table["reference"]).tolist() == ["12", "32"]


def test_a_table_cut_to_changed_genes_takes_its_size_factors_from_raw():
    data = cohort(TWO_SIDES, change=np.repeat([0, 1.2], 4))
    data.raw = data.copy()
    require_only_the_change(genes(data[:, :25].copy()))


@pytest.mark.parametrize(
    ("column", "values"),
    [("age_at_run", [50, 61, 72, 58, 55, 64, 70, 49]), ("hours_to_fixation", [1, 2, 3, 4, 5, 6, 7, 2])],
)
def test_whole_numbers_that_measure_donors_stay_a_slope(column, values):
    data = cohort(TWO_SIDES, change=np.repeat([0, 1], 4), **{column: values})
    require_only_the_change(genes(data, covariates=[column]))


def test_a_trait_of_the_sample_leaves_pairs_together():
    pairs = {"donor": [0, 1, 2, 3] * 2, "tumour_genotype": np.repeat(["wt", "KRAS"], 4)}
    data = cohort(TWO_SIDES, shift=[0, 1, 2, 3] * 2, change=np.repeat([0, 1], 4), **pairs)
    require_only_the_change(genes(data))


def test_a_trait_in_camel_case_tells_donors_apart():
    people = {"donor": [0, 1, 2, 0, 1, 2, 3, 4], "PatientAge": [30, 40, 50, 70, 60, 75, 44, 55]}
    assert (levels(cohort(["control"] * 3 + ["patient"] * 5, **people))["n_condition"] == 5).all()


@pytest.mark.parametrize(("are_scattered", "status"), [(True, "small group"), (False, "ok")])
def test_scattered_locations_are_strays_and_a_small_region_is_not(are_scattered, status):
    rng = np.random.default_rng(0)
    y, x = np.divmod(np.arange(400), 20)
    few = (x % 5 == 2) & (y % 5 == 2) if are_scattered else (x < 4) & (y < 4)
    obs = pd.DataFrame({"condition": np.repeat(TWO_SIDES, 400), "donor": np.repeat(range(8), 400)})
    obs["domain"] = np.where(np.r_[np.tile(x < 10, 4), np.tile(few, 4)], "a", "b")
    counts = rng.poisson(2, (len(obs), 30)).astype(np.float32)
    data = anndata.AnnData(
        counts, obs.rename(index=str), obsm={"spatial": np.tile(np.c_[x, y], (8, 1)) * 1.0}
    )
    sm.tl.pseudobulk(data, "condition", "donor", n_jobs=1)
    assert (sm.get.markers(data, "a", key="pseudobulk")["status"] == status).all()

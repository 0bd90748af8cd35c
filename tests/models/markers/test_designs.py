"""Pairs of groups, covariates, zones and donors."""

import anndata
import numpy as np
import pandas as pd
import pytest

import spatialmodel as sm


def test_a_reference_is_the_same_as_leaving_the_other_groups_out(simulate, table):
    data = simulate(fold=2)
    pair = table(data, reference="c", groups="a", errors="independent")
    alone = table(data[data.obs["stripe"] != "b"].copy(), groups=["a"], errors="independent")
    assert set(pair["reference"]) == {"c"}
    columns = ["log2_fold_change", "se", "padj", "share_outside"]
    pd.testing.assert_frame_equal(pair[columns], alone[columns], atol=1e-4)


def test_a_covariate_explains_a_false_marker(simulate, table):
    data, rng = simulate(), np.random.default_rng(0)
    data.obs["dose"] = rng.normal(data.obs["stripe"] == "a", 1)
    counts = data.X.toarray()
    counts[:, 0] = rng.poisson(data.obs["depth"] * np.exp(1 + 0.6 * data.obs["dose"]))
    data.X = counts
    assert table(data).loc[("g0", "a"), "padj"] < 1e-4
    assert abs(table(data, covariates="dose").loc[("g0", "a"), "log2_fold_change"]) < 0.15


def test_a_group_that_is_a_whole_section_is_confounded(simulate, table):
    data = simulate()
    data.obs["section"] = data.obs["stripe"] == "a"
    status = table(data, section_key="section")["status"].unstack()
    assert set(status["a"]) == {"confounded"}
    assert set(status["b"]) == {"ok"}


def test_zones_are_compared_with_each_domain_beside_them(simulate, table):
    data = simulate(fold=4)
    y = data.obsm["spatial"][:, 1]
    closeness = np.exp(-((y[:, None] - [3.5, 11.5, 19.5]) ** 2) / 12)
    data.obsm["stripe_probability"] = closeness / closeness.sum(axis=1, keepdims=True)
    data.obs["stripe_zone"] = data.obsm["stripe_probability"].max(axis=1) < 0.9
    counts = data.X.toarray()
    counts[data.obs["stripe_zone"].to_numpy() & (y < 12), 5] *= 4
    data.X = counts
    found = table(data, zones=True).set_index("reference", append=True)
    assert list(found.loc["g5"].index) == [
        ("zone a|b", "a"),
        ("zone a|b", "b"),
        ("zone b|c", "b"),
        ("zone b|c", "c"),
    ]
    np.testing.assert_allclose(found.loc["g5", "log2_fold_change"], [2, 2, 0, 0], atol=0.4)
    assert list(np.sign(found.loc["g0", "log2_fold_change"].iloc[:2])) == [-1, 1]


def cohort(donor, treated, *, donor_sd=0.3, n_genes=600):
    """One entry for each section. The first 30 genes are four times higher in treated cortex."""
    rng, section = np.random.default_rng(0), np.repeat(np.arange(len(donor)), 40)
    donor, treated = np.array(donor)[section], np.array(treated, bool)[section]
    cortex = np.arange(len(section)) % 2 == 0
    log_rate = rng.normal(0, donor_sd, (donor.max() + 1, n_genes))[donor] + rng.normal(1, 0.5, n_genes)
    log_rate[treated & cortex, :30] += np.log(4)
    data = anndata.AnnData(rng.poisson(np.exp(log_rate)).astype(np.float32))
    data.obs["donor"], data.obs["domain"] = donor, np.where(cortex, "cortex", "medulla")
    data.obs["condition"] = np.where(treated, "treated", "control")
    return data


def pseudobulk(data, **options):
    sm.tl.pseudobulk(data, "condition", "donor", **options)
    found = sm.get.markers(data, key="pseudobulk")
    true = (found["group"] == "cortex") & (found["gene"].astype(int) < 30)
    return found[true], found[~true]


@pytest.mark.parametrize(
    ("donor", "treated", "donor_sd"),
    [
        (range(8), [0, 1] * 4, 0.3),
        ([0, 0, 0, 1, 2, 3, 4, 4, 4, 5, 6, 7], [0] * 6 + [1] * 6, 0.3),
        ([0, 0, 1, 1, 2, 2], [0, 1] * 3, 1.0),
        ([0, 0, 1, 1, 2, 2, *range(3, 10)], [0, 1] * 3 + [0] * 7, 1.0),
    ],
    ids=["unpaired", "several sections a donor", "paired", "paired among more controls"],
)
def test_the_donor_is_the_unit(donor, treated, donor_sd):
    true, null = pseudobulk(cohort(donor, treated, donor_sd=donor_sd))
    assert set(true["reference"]) == {"treated vs control"}
    assert (true["padj"] < 0.05).mean() > 0.9
    assert true["log2_fold_change"].mean() == pytest.approx(2, abs=0.2)
    assert 0.01 < (null["pvalue"] < 0.05).mean() < 0.08


def test_pseudobulk_reference_and_covariates():
    data = cohort(range(8), [0, 1] * 4)
    data.obs["age"], data.obs["noise"] = 30 + data.obs["donor"] ** 2, np.arange(data.n_obs)
    true, _ = pseudobulk(data, reference="treated", covariates=["age"])
    assert true["log2_fold_change"].mean() == pytest.approx(-2, abs=0.2)
    with pytest.raises(sm.InputError, match="varies within a donor"):
        pseudobulk(data, covariates=["noise"])


@pytest.mark.parametrize(("treated", "cause"), [([0, 0, 1], "2 donors"), ([0, 0, 0], "one condition")])
def test_pseudobulk_needs_replicates(treated, cause):
    with pytest.raises(sm.InputError, match=cause):
        pseudobulk(cohort(range(3), treated))

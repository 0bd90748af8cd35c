"""The estimates against R, statsmodels and direct formulas."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import spatialmodel as sm
from spatialmodel.core.runtime import Runtime
from spatialmodel.data.tissue import Tissue
from spatialmodel.inference.reference import solve as statsmodels_solve
from spatialmodel.models.markers.design import Design
from spatialmodel.models.markers.size_factors import SizedCounts
from spatialmodel.models.markers.solver import pool_if_small, solve
from spatialmodel.spatial.layout import Layout


@pytest.mark.parametrize("name", ["dlpfc_151673", "her2_H1"])
def test_independent_errors_equal_glm_nb(shared, table, name):
    given = pd.read_csv(shared / "reference" / f"glm_nb_{name}_input.csv.gz").rename(index=str)
    data = anndata.AnnData(given.iloc[:, 2:].astype(float), given.iloc[:, :2])
    expected = pd.read_csv(shared / "reference" / f"glm_nb_{name}.csv", index_col=["gene", "group"])
    expected = expected.query("~warned and counts_inside > 0")
    found = table(data, "label", errors="independent", size_factors="size_factor").loc[expected.index]
    np.testing.assert_allclose(found["log2_fold_change"] * np.log(2), expected["beta"], atol=1e-4)
    np.testing.assert_allclose(found["se"] * np.log(2), expected["se"], rtol=1e-3)
    np.testing.assert_allclose(found["dispersion"], 1 / expected["theta"], rtol=1e-2, atol=1e-4)
    np.testing.assert_allclose(found["pvalue"], expected["pvalue"], atol=1e-3)


@given(
    seed=st.integers(0, 10**6),
    mean=st.sampled_from([0.3, 3, 3000]),
    dispersion=st.sampled_from([0.01, 0.5, 8]),
    effect=st.floats(-1, 4),
)
def test_solver_finds_the_maximum(seed, mean, dispersion, effect):
    rng = np.random.default_rng(seed)
    inside, sizes = np.arange(400) % 3 == 0, rng.lognormal(0, 0.7, 400)
    counts = rng.poisson(mean * sizes * np.exp(effect * inside) * rng.gamma(1 / dispersion, dispersion, 400))
    regression = Design.of(inside * 1, pd.DataFrame(index=range(400)), sizes).regression(inside * 1)
    column = sp.csc_array(counts[:, None].astype(np.float32))
    found = solve(column, regression, test=True)
    expected = statsmodels_solve(counts, np.c_[np.ones(400), inside], np.log(sizes))
    assert found.coefficients[0, -1] == pytest.approx(expected.effect, abs=1e-3)
    assert found.variance[0] == pytest.approx(expected.variance, rel=5e-3)
    assert found.deviance[0] == pytest.approx(expected.deviance, rel=5e-3, abs=0.02)


@pytest.mark.parametrize("n_sections", [4, 110])
def test_baselines_kept_apart_give_the_dense_fit(n_sections):
    rng, n = np.random.default_rng(0), 40 * n_sections
    section, inside, dose = np.arange(n) // 40, rng.integers(2, size=n), rng.integers(2, size=n)
    sizes = rng.lognormal(0, 0.1, n)
    means = sizes * np.exp(rng.normal(1, 0.5, n_sections)[section] + 0.4 * inside - 0.3 * dose)
    counts = rng.poisson(means * rng.gamma(4, 1 / 4, n))
    covariates = pd.DataFrame(
        {0: dose * 1.0, 1: pd.Categorical(section % 2), 2: pd.Categorical(section)}  # A batch adds nothing.
    )
    regression = Design.of(inside, covariates, sizes).regression(inside)
    assert regression.design.shape[1] == 2 and len(regression.size) < n
    found = solve(sp.csc_array(counts[:, None].astype(np.float32)), regression, test=True)
    dense = np.c_[np.ones(n), np.eye(n_sections)[section, 1:], dose, inside]
    expected = statsmodels_solve(counts, dense, np.log(sizes))
    assert found.coefficients[0, -1] == pytest.approx(expected.effect, abs=2e-4)
    assert found.variance[0] == pytest.approx(expected.variance, rel=5e-3)
    assert found.deviance[0] == pytest.approx(expected.deviance, rel=5e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"reference": "b"},
        {"covariates": ["batch"], "errors": "independent"},
        {"covariates": ["batch", "dose"], "section_key": "half"},
    ],
)
def test_general_designs_equal_statsmodels(simulate, table, options):
    data, rng = simulate(3, fold=2), np.random.default_rng(1)
    data.obs["batch"], data.obs["dose"] = rng.choice(list("xyz"), data.n_obs), rng.normal(5, 3, data.n_obs)
    data.obs["half"] = data.obsm["spatial"][:, 0] < 12
    found, expected = table(data, **options), table(data, inference="statsmodels", **options)
    assert (expected["status"] == "ok").all()
    assert not found["log2_fold_change"].equals(expected["log2_fold_change"])
    pd.testing.assert_frame_equal(found, expected, rtol=0.01, atol=1e-3)


def test_adjusted_p_values_and_shares(simulate, table):
    data = simulate(fold=1.3)
    found, inside = (
        table(data).xs("b", level="group").loc[data.var_names],
        (data.obs["stripe"] == "b").to_numpy(),
    )
    np.testing.assert_allclose(found["padj"], stats.false_discovery_control(found["pvalue"]))
    np.testing.assert_allclose(found["share_inside"], (data.X.toarray()[inside] > 0).mean(axis=0))
    np.testing.assert_allclose(found["share_outside"], (data.X.toarray()[~inside] > 0).mean(axis=0))


def test_morans_i_follows_its_definition(simulate, table):
    data = simulate(scale=2)
    depth = data.obs["depth"].to_numpy()
    values = np.log1p(data.X.toarray() / (depth / depth.mean())[:, None])
    values, graph = values - values.mean(axis=0), Layout.of(data.obsm["spatial"]).graph
    expected = (values * (graph @ values)).sum(axis=0) / graph.sum() / values.var(axis=0)
    np.testing.assert_allclose(table(data).xs("a", level="group").loc[data.var_names, "morans_i"], expected)


@pytest.mark.parametrize("method", ["total", "upper_quartile", "median_ratio"])
def test_size_factors(simulate, method):
    data = simulate(40, 8)
    counts = data.X.toarray().astype(float)
    seen = np.where(counts > 0, counts, np.nan)
    expected = {
        "total": counts.sum(axis=1),
        "upper_quartile": np.nanquantile(seen, 0.75, axis=1),
        "median_ratio": np.nanmedian(seen / stats.gmean(np.maximum(counts, 1)), axis=1),
    }[method]
    found = SizedCounts(method).extract(Tissue.of(data), Runtime.create()).value.sizes
    np.testing.assert_allclose(found, expected / expected.mean())


def test_the_model_runs_through_the_framework(simulate, table, tmp_path):
    data = simulate(fold=2)
    fit = sm.fit(data, sm.models.NegativeBinomialGLM("stripe"), sm.inference.MaximumLikelihood())
    assert not data.varm
    fit.save(tmp_path / "fit.zarr")
    sm.Fit.load(tmp_path / "fit.zarr").annotate(data, "loaded")
    sm.tl.markers(data, "stripe")
    pd.testing.assert_frame_equal(sm.get.markers(data, key="loaded"), sm.get.markers(data))


@given(st.integers(0, 999), st.integers(1, 3))
def test_merged_rows_hold_what_the_locations_would_put_there(seed, n_sections):
    rng, n = np.random.default_rng(seed), 2_000
    group, sections = (
        rng.integers(4, size=n),
        pd.DataFrame({0: pd.Categorical(rng.integers(n_sections, size=n))}),
    )
    design = Design.of(group, sections, rng.lognormal(0.3 * group, 0.5))
    full, own = design.all_groups(), design.regression((group == 1).astype(np.int8))
    counts = sp.csc_array(rng.poisson(0.5, (n, 3)).astype(np.float32))
    merged = pool_if_small(counts, full).counts @ own.merging(full)
    np.testing.assert_allclose(merged, pool_if_small(counts, own).counts, atol=1e-9)
    assert design.regression(np.array([1, 0, 0, -1], np.int8)[group]).merging(full) is None


@pytest.mark.parametrize("errors", ["spatial", "independent"])
def test_a_gene_seen_only_in_a_section_without_the_group_is_not_tested(errors):
    rng, points = np.random.default_rng(0), np.indices((15, 15)).reshape(2, -1).T.astype(float)
    counts = rng.poisson(2, (450, 30)).astype(np.float32)
    counts[:225, :8], counts[225:, :8] = 0, rng.poisson(np.geomspace(0.1, 20, 8), (225, 8))
    labels = np.r_[np.array(list("ABC"))[points[:, 0].astype(int) // 5], np.where(points[:, 0] < 7, "B", "C")]
    obs = pd.DataFrame({"label": labels, "slide": np.repeat(["1", "2"], 225)}, list(map(str, range(450))))
    data = anndata.AnnData(sp.csr_array(counts), obs, obsm={"spatial": np.vstack([points, points])})
    sm.tl.markers(data, "label", section_key="slide", errors=errors)
    table = sm.get.markers(data)
    unknowable = (table["group"] == "A") & (table["gene"].astype(int) < 8)
    assert set(table["status"][unknowable]) == {"confounded"}
    assert set(table["status"][~unknowable]) == {"ok"}

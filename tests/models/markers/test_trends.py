"""Trends along a numeric column, against planted curves and null genes."""

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import spatialmodel as sm
from spatialmodel.models.markers.trends.scores import Sums, shape_scores, shape_tests
from spatialmodel.spatial.layout import Layout


def with_distance(data):
    x, y = (data.obsm["spatial"] - data.obsm["spatial"].mean(axis=0)).T
    data.obs["distance"] = np.hypot(x, y) - 10 - 2 * np.sin(3 * np.arctan2(y, x))
    return data


def true_rates(distance):
    ring = 1 + 3 * np.exp(-0.5 * ((distance - 4) / 1.5) ** 2)
    return np.column_stack([np.exp(distance / 15), np.exp(-distance / 15), ring])


def trends(data, along="distance", **options):
    sm.tl.trends(data, along, **{"size_factors": "depth", "n_jobs": 1, **options})
    return sm.get.trends(data).set_index("gene")


@pytest.fixture(scope="module")
def planted(simulate):
    """Genes 0 to 29 rise, fall and peak in turn. The last has no counts."""
    data = with_distance(simulate(60, 40))
    counts = data.X.toarray()
    rates = np.tile(true_rates(data.obs["distance"].to_numpy()), 10)
    counts[:, :30] = np.random.default_rng(0).poisson(rates * data.obs[["depth"]].to_numpy())
    counts[:, -1] = 0
    data.X = sp.csr_array(counts)
    trends(data)
    return data


def test_planted_curves_are_found_and_described(planted):
    found = sm.get.trends(planted).set_index("gene").loc[planted.var_names]
    assert (found["padj"].iloc[:30] < 1e-4).all()
    assert (found["padj"].iloc[30:] < 0.01).sum() == 0
    assert found["shape"].iloc[:30].tolist() == ["rising", "falling", "peaked"] * 10
    np.testing.assert_allclose(found["peak"].iloc[2:30:3], 4, atol=1)
    assert found["log2_range"].iloc[2:30:3].median() == pytest.approx(2, rel=0.15)
    assert found["status"].iloc[-1] == "no counts"
    np.testing.assert_allclose(
        found["padj"].dropna(), stats.false_discovery_control(found["pvalue"].dropna())
    )


def test_bands_cover_the_planted_curves(planted):
    curves = sm.get.trend_curves(planted, planted.var_names[:30])
    rates = true_rates(curves["position"].unique())
    mean = np.average(true_rates(planted.obs["distance"].to_numpy()), axis=0, weights=planted.obs["depth"])
    truth = np.tile(np.log2(rates / mean).T.ravel(), 10)
    assert 0.85 < ((curves["lower"] < truth) & (truth < curves["upper"])).mean() < 0.995


@pytest.mark.parametrize(("scale", "mean"), [(0, 0.02), (1.5, 2), (4, 2)])
def test_null_genes_keep_the_level(simulate, scale, mean):
    pvalue = trends(with_distance(simulate(500, 40, scale=scale, mean=mean)))["pvalue"]
    assert 0.01 < (pvalue < 0.05).mean() < 0.08
    assert (pvalue < 0.001).mean() < 0.01


def test_the_score_of_one_bin_matches_the_poisson_likelihood_ratio():
    expected = np.array([[[2.0, 2e6]]])
    observed = expected + np.array([7, -7])
    effect, variance = shape_tests(shape_scores(Sums(observed, expected, expected), np.array([[1.0], [0.0]])))
    deviance = 2 * (stats.poisson.logpmf(9, 9) - stats.poisson.logpmf(9, 2))
    assert effect[0, 0] ** 2 / variance[0, 0] == pytest.approx(deviance, rel=1e-3)


@pytest.mark.parametrize("scale", [0, 3])
def test_an_axis_fitted_to_null_genes_has_no_trends(simulate, scale):
    data = simulate(100, 36, scale=scale)
    values = np.log1p(data.X.toarray() / data.obs[["depth"]].to_numpy())
    values -= values.mean(axis=0)
    pooled = values + Layout.of(data.obsm["spatial"]).graph @ values / 4
    data.obs["axis"] = np.linalg.svd(pooled, full_matrices=False)[0][:, 0]
    assert (trends(data, "axis", fitted=True)["pvalue"] < 0.05).mean() < 0.08
    assert (trends(data, "axis")["pvalue"] < 0.05).mean() > 0.12


def test_sections_have_their_own_baselines(planted):
    """The second section lies mostly farther out, and has five times the counts of gene 30."""
    far = planted[planted.obs["distance"] > 2].copy()
    far.X = far.X.toarray() * np.where(np.arange(60) == 30, 5, 1)
    near = planted[planted.obs["distance"] < 8]
    found = trends(anndata.concat([near, far], label="section", index_unique="-"), section_key="section")
    alone = sm.get.trends(planted).set_index("gene")
    assert found.loc["g30", "padj"] > 0.05
    assert found.loc["g0", "log2_range"] == pytest.approx(alone.loc["g0", "log2_range"], rel=0.2)


def test_order_units_and_missing_values_do_not_matter(planted):
    data = planted[np.random.default_rng(0).permutation(planted.n_obs)].copy()
    data.obs["distance"] = 1000 * data.obs["distance"] + 7
    stray = data[:5].copy()
    stray.obs["distance"] = [np.nan, np.inf, -np.inf, np.nan, np.nan]
    stray.obs_names = list("abcde")
    found = trends(anndata.concat([data, stray]))
    found["peak"] = (found["peak"] - 7) / 1000
    expected = sm.get.trends(planted).set_index("gene")
    pd.testing.assert_frame_equal(found, expected, check_like=True, rtol=1e-3)


@settings(max_examples=25)
@given(
    counts=arrays(np.int64, (30, 4), elements=st.sampled_from([0, 0, 0, 1, 2, 40, 10_000])),
    values=arrays(np.int64, 30, elements=st.integers(0, 9)),
    section=arrays(bool, 30),
)
def test_any_small_table_gives_a_test_or_a_status(counts, values, section):
    data = anndata.AnnData(counts, obsm={"spatial": np.column_stack(np.divmod(np.arange(30), 6))})
    data.obs = pd.DataFrame(
        {"distance": values + np.arange(30) // 3, "depth": 1.0, "section": section}, data.obs_names
    )
    found = trends(data, section_key="section", fitted=True)
    done = found["status"] == "ok"
    assert np.isfinite(found.loc[done, ["pvalue", "log2_range", "peak", "statistic"]]).all(axis=None)
    assert found.loc[~done, "pvalue"].isna().all()


@pytest.mark.parametrize(
    ("along", "cause"), [("absent", "no column"), ("stripe", "must hold numbers"), ("flat", "three levels")]
)
def test_bad_columns_are_named(simulate, along, cause):
    data = simulate()
    data.obs["flat"] = 1.0
    with pytest.raises(sm.InputError, match=cause):
        sm.tl.trends(data, along)
    assert not data.uns


@pytest.mark.parametrize("suffix", [".h5ad", ".zarr"])
def test_trends_survive_saving_and_notice_a_changed_column(planted, tmp_path, suffix):
    sm.write(planted.copy(), tmp_path / f"table{suffix}")
    read = sm.read(tmp_path / f"table{suffix}")
    pd.testing.assert_frame_equal(sm.get.trends(read), sm.get.trends(planted))
    pd.testing.assert_frame_equal(sm.get.trend_curves(read), sm.get.trend_curves(planted))
    changed = planted[100:].copy()
    assert not sm.get.trends(changed).attrs["stale"]
    changed.obs["distance"] *= -1
    assert sm.get.trends(changed).attrs["stale"]


def test_plots_draw_the_stored_curves(planted):
    curve = sm.get.trend_curves(planted, "g2")["log2_fold_change"]
    np.testing.assert_array_equal(sm.pl.trends(planted, "g2").lines[-1].get_ydata(), curve)
    rows = sm.pl.trend_heatmap(planted, ["g0", "g1", "g2"]).get_yticklabels()
    assert [row.get_text() for row in rows] == ["g1", "g2", "g0"]
    assert len(sm.pl.trend_heatmap(planted, n_genes=7).get_yticklabels()) == 7
    with pytest.raises(sm.InputError, match="no gene called"):
        sm.pl.trends(planted, "absent")
    plt.close("all")


def test_values_and_shares_along_a_column(planted):
    data = planted.copy()
    data.obsm["maps"] = pd.DataFrame({"double": 2 * data.obs["distance"]})
    data.obsm["maps"].iloc[:9] = np.nan
    means = sm.get.along(data, "distance", "maps")
    np.testing.assert_allclose(means["mean"], 2 * means["position"])
    assert means["n_locations"].sum() == data.n_obs - 9
    data.obs["kind"] = np.where(data.obs["distance"] < 0, "in", "out")
    inside = sm.get.along(data, "distance", "kind").query("name == 'in' and abs(position) > 1.5")
    np.testing.assert_allclose(inside["mean"], inside["position"] < 0)


def test_genes_high_at_both_ends_are_dipped(simulate):
    data = simulate(30, 30)
    data.obs["distance"] = t = data.obsm["spatial"][:, 0] / 29
    even = 1 + 12 * (t - 0.5) ** 2
    uneven = 1 + 7 * np.exp(-t / 0.15) + 2 * np.exp((t - 1) / 0.15)
    step = np.where(t > 0.7, 4, 1)
    counts = data.X.toarray()
    rates = np.tile(np.column_stack([even, uneven, step]), 8) * data.obs[["depth"]].to_numpy()
    counts[:, :24] = np.random.default_rng(0).poisson(rates)
    data.X = counts
    assert trends(data).loc[data.var_names[:24], "shape"].tolist() == ["dipped", "dipped", "rising"] * 8


def test_an_axis_through_mere_patchiness_has_a_status_and_no_trends(simulate):
    data = simulate(200, 50, scale=2, n_fields=20)
    assert sm.tl.axis(data, pooling=0.5, n_jobs=1).estimates.attrs["status"] == "mere patchiness"
    data.obs["copy"] = 1 - data.obs["axis"]
    called = trends(data, "axis", fitted=False)["padj"] < 0.05
    assert called.mean() > 0.1
    for column in "axis", "copy":
        found = trends(data, column)
        assert not (found["padj"] < 0.05).any()
        assert set(found["status"]) == {"ok", "patchy axis"}


def test_a_gradient_among_patches_keeps_its_trends(simulate):
    data = simulate(200, 40, scale=3, n_fields=20)
    counts = data.X.toarray().astype(int)
    x = data.obsm["spatial"][:, :1] / 39
    counts[:, :30] = np.random.default_rng(0).binomial(
        counts[:, :30], np.exp(-2.5 * np.tile(np.c_[x, 1 - x], 15))
    )
    data.X = counts
    assert sm.tl.axis(data, n_jobs=1).estimates.attrs["status"] == "ok"
    found = trends(data, "axis")
    assert (found["status"] == "ok").all()
    assert (found.loc[data.var_names[:30], "padj"] < 0.05).mean() > 0.6


def test_the_range_of_a_slope_reaches_its_ends(simulate):
    data = simulate(20, 40)
    data.obs["distance"] = t = data.obsm["spatial"][:, 0] / 39
    data.X = np.random.default_rng(0).poisson(np.outer(4**t * data.obs["depth"], np.full(20, 0.5)))
    assert trends(data)["log2_range"].mean() == pytest.approx(2, rel=0.08)

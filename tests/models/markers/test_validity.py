"""P-values under spatial correlation and under labels fitted to the same counts."""

from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

import spatialmodel as sm
from spatialmodel.models.markers import spatial
from spatialmodel.models.markers.patches import Patches
from spatialmodel.spatial.layout import Layout
from spatialmodel.spatial.pooling import pool

SHORT = sm.inference.Gibbs(chains=2, warmup=20, draws=40)


@pytest.mark.parametrize("scale", [0.7, 3, 12])
@pytest.mark.parametrize("n_axes", [2, 3])
def test_kernel_sums_match_the_dense_kernel(scale, n_axes):
    rng = np.random.default_rng(0)
    points, weights = rng.uniform(0, 20, (500, n_axes)), rng.uniform(0.5, 2, 500)
    root = (points[:, 0] > 8) * 1
    patches = Patches.of(points, root, weights, np.ones(2))
    within, between = patches.kernel_sums(patches.totals(weights)[:, None], scale, np.array([[0, 1]]))
    sides = np.eye(2)[root] * weights[:, None]
    expected = sides.T @ np.exp(-cdist(points, points, "sqeuclidean") / (2 * scale**2)) @ sides
    np.testing.assert_allclose(within[:2, 0], np.diag(expected), rtol=0.02)
    np.testing.assert_allclose(between[0, 0], expected[0, 1], rtol=0.05)


@pytest.mark.parametrize(("scale", "most"), [(0, 0.065), (1.5, 0.08), (3, 0.08), (6, 0.11)])
def test_smooth_null_genes_are_not_called(simulate, table, scale, most):
    data = simulate(400, 48, scale=scale)
    found = table(data)
    assert 0.025 < (found["pvalue"] < 0.05).mean() < most
    assert (found["pvalue"] < 0.001).mean() < 0.01
    assert ((found["lower"] < 0) & (found["upper"] > 0)).mean() > 1 - most
    if scale:
        assert (table(data, errors="independent")["pvalue"] < 0.05).mean() > 0.25


def test_pooled_leaves_keep_the_level(simulate, table, monkeypatch):
    monkeypatch.setattr(spatial, "DEFAULTS", replace(spatial.DEFAULTS, max_patches=256))
    assert 0.01 < (table(simulate(400, 48, scale=2))["pvalue"] < 0.05).mean() < 0.08


def test_sections_in_different_units_keep_the_level(simulate, table):
    parts = [simulate(300, 30, scale=2, mean=mean, seed=mean) for mean in (1, 3)]
    parts[1].obsm["spatial"] *= 10
    parts[1].obs["stripe"] = parts[1].obs["stripe"].replace("a", "b")
    data = anndata.concat(parts, label="section", index_unique="-")
    assert 0.025 < (table(data, section_key="section")["pvalue"] < 0.05).mean() < 0.08
    pooled = table(data, section_key="section", section_effects=False).xs("a", level="group")
    assert pooled["log2_fold_change"].mean() < -0.5


def test_little_power_is_lost_without_correlation(simulate, table):
    data = simulate(300, 36, fold=1.5, n_marked=300, mean=0.2)
    marked = [(f"g{j}", "abc"[j % 3]) for j in range(300)]
    ours, papers = (
        (table(data, errors=e).loc[marked, "pvalue"] < 0.05).mean() for e in ("spatial", "independent")
    )
    assert 0.6 < papers < 0.99
    assert ours > 0.9 * papers


@pytest.mark.parametrize(("n_genes", "n_fields"), [(100, 100), (200, 40)])
def test_domains_forced_on_smooth_fields_have_no_markers(simulate, table, n_genes, n_fields):
    data = simulate(n_genes, 40, scale=3, n_fields=n_fields)
    sm.tl.domains(data, 4, inference=SHORT)
    assert (table(data, "domain")["padj"] < 0.05).mean() <= 0.05
    assert (table(data, "domain", errors="independent")["padj"] < 0.05).mean() > 0.3


def test_clusters_of_pure_noise_have_no_markers(simulate, table):
    data = simulate(200, 48)
    values = np.log1p(data.X.toarray() / data.obs[["depth"]].to_numpy())
    data.obs["cluster"] = KMeans(4, random_state=0).fit_predict(PCA(3, random_state=0).fit_transform(values))
    assert (table(data, "cluster", labels="fitted")["padj"] < 0.05).mean() <= 0.01
    assert (table(data, "cluster")["padj"] < 0.05).mean() > 0.1


@pytest.fixture(scope="module")
def fitted(simulate):
    data = simulate(120, fold=2, n_marked=30)
    sm.tl.domains(data, 3, inference=SHORT)
    return data


def test_true_markers_of_fitted_domains_are_found(fitted, table):
    data = fitted.copy()
    matching = pd.crosstab(data.obs["stripe"], data.obs["domain"]).idxmax(axis=1)
    found = table(data, "domain")
    assert (found.loc[[(f"g{j}", matching["abc"[j % 3]]) for j in range(30)], "padj"] < 0.01).all()
    given = table(data, "domain", labels="given")
    pd.testing.assert_series_equal(found["log2_fold_change"], given["log2_fold_change"])


@pytest.mark.usefixtures("few_replicates")
def test_the_origin_of_labels_is_recognised(fitted):
    data = fitted.copy()
    data.obs["renamed"] = data.obs["domain"].astype(str).map({"1": "x", "2": "y", "3": "y"})
    data.obs["columns"] = data.obsm["spatial"][:, 0] // 8
    data.obs["rare"] = np.arange(data.n_obs) < 4
    data.obs.loc[data.obs_names[:60], "domain"] = "2"
    data.obsm["elsewhere"] = (
        np.random.default_rng(0).normal(size=(data.n_obs, 3)) + data.obsm["spatial"][:, :1]
    )
    short = sm.inference.Gibbs(chains=1, warmup=5, draws=10)
    sm.tl.domains(data, 2, use_rep="elsewhere", inference=short, key_added="foreign")
    data.obs["n_nuclei"] = 10
    sm.pp.deconvolve(data, 3)
    sm.tl.domains(data, 3, expression=False, inference=short, key_added="by_topics")

    def is_fitted(data, column, **options):
        sm.tl.markers(data, column, **options)
        return "fitted to these same counts" in sm.get.markers(data).attrs["null"]

    assert is_fitted(data, "domain")
    assert is_fitted(data, "renamed")
    assert is_fitted(data, "by_topics")
    assert is_fitted(data[::2, :50].copy(), "domain")
    assert is_fitted(data, "columns", labels="fitted")
    assert not is_fitted(data, "columns")
    assert not is_fitted(data, "rare")
    assert not is_fitted(data, "foreign")
    assert not is_fitted(data, "domain", errors="independent")


def test_cortical_layers_keep_their_markers(section, table):
    data = section("dlpfc_151673")
    known = [("MBP", "WM"), ("PCP4", "L5"), ("HPCAL1", "L2"), ("NEFM", "L4")]
    found = table(data, "label", size_factors="total").loc[known]
    assert ((found["padj"] < 0.01) & (found["log2_fold_change"] > 0)).all()


def test_a_gene_that_draws_a_cluster_among_ten_is_seldom_a_marker(simulate, table):
    called = []
    for seed in range(6):
        data = simulate(10, 40, scale=3, seed=seed)
        own = np.log1p(data.X[:, [0]].toarray() / data.obs[["depth"]].to_numpy())
        smooth = pool(own, Layout.of(data.obsm["spatial"]).graph, 2)[:, 0]
        data.obs["cluster"] = smooth > np.quantile(smooth, 0.7)
        called.append((table(data, "cluster", labels="fitted")["padj"] < 0.05).any())
    assert sum(called) <= 1


def test_one_sharp_marker_among_ten_genes_is_found(simulate, table):
    found = table(simulate(10, 30, fold=3), labels="fitted")
    assert (found.loc[[("g0", "a"), ("g1", "b"), ("g2", "c")], "padj"] < 1e-6).all()

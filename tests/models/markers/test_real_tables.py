"""Intervals, shuffled tissue, cut tables, mixed panels, and sections tested one by one."""

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans

import spatialmodel as sm
from spatialmodel.data.tissue import Tissue
from spatialmodel.get._markers import gene_lists
from spatialmodel.models.markers import combine_sections
from spatialmodel.spatial.layout import Layout


def agree(found):
    done = found.dropna(subset="pvalue")
    return ((done["pvalue"] < 0.05) == ((done["lower"] > 0) | (done["upper"] < 0))).all()


def pooled_clusters(data, k):
    values = np.log1p(data.X.toarray())
    values -= values.mean(axis=1, keepdims=True)
    graph = Layout.of(data.obsm["spatial"]).graph
    pooled = values + graph @ values / np.maximum(graph.sum(axis=1), 1)[:, None]
    return KMeans(k, n_init=2, random_state=0).fit_predict(pooled)


@pytest.mark.parametrize("options", [{}, {"labels": "fitted"}, {"errors": "independent"}])
@pytest.mark.parametrize("mean", [0.02, 2])
def test_intervals_invert_the_test(simulate, table, mean, options):
    found = table(simulate(200, scale=2, fold=2.5, n_marked=100, mean=mean), **options)
    assert (found["pvalue"] < 0.05).sum() > 10
    assert agree(found)


def test_intervals_cover_planted_effects(simulate, table):
    found = table(simulate(300, 36, scale=2, fold=2, n_marked=300))
    planted = found.loc[[(f"g{j}", "abc"[j % 3]) for j in range(300)]]
    assert 0.9 < ((planted["lower"] < 1) & (planted["upper"] > 1)).mean() < 0.995


def test_groups_fitted_to_shuffled_cells_have_no_markers(section, table, caplog):
    data = section("osmfish_cortex").copy()
    data.obs["cluster"] = pooled_clusters(data, 6)
    assert (table(data, "cluster", labels="fitted", size_factors="total")["padj"] < 0.05).sum() > 30
    data.obsm["spatial"] = np.random.default_rng(0).permutation(data.obsm["spatial"])
    data.obs["cluster"] = pooled_clusters(data, 6)
    assert not (table(data, "cluster", labels="fitted", size_factors="total")["padj"] < 0.05).any()
    assert "fitted to noise" in caplog.text


def test_scattered_cell_types_keep_their_markers(simulate, table):
    data = simulate(60, fold=6, n_marked=30)
    data.obsm["spatial"] = np.random.default_rng(0).permutation(data.obsm["spatial"])
    found = table(data, labels="fitted")
    assert (found.loc[[(f"g{j}", "abc"[j % 3]) for j in range(30)], "padj"] < 1e-6).all()


def test_one_strong_marker_among_many_genes_supports_its_group(simulate, table):
    found = table(simulate(1500, fold=8, n_marked=1, mean=0.5), labels="fitted")
    assert found.loc[("g0", "a"), "padj"] < 0.01


@pytest.mark.parametrize(
    ("kept", "record"),
    [([0, 200, 201, 202], None), ([0, 3, 200, 201], None), ([0, 1, 2, 3, 200, 201], None)]
    + [([0, 3, 6, 9, 200], record) for record in ("total_counts", "earlier test")],
)
def test_cutting_a_table_does_not_make_null_genes_markers(simulate, table, kept, record):
    data = simulate(300, 36, fold=6, n_marked=12)
    if record == "total_counts":
        data.obs["total_counts"] = data.X.toarray().sum(axis=1)
    elif record:
        sm.tl.markers(data, "stripe")
    found = table(data[:, kept].copy(), size_factors="total")
    assert found.loc[("g0", "a"), "padj"] < 1e-6
    nulls = found.loc[[f"g{j}" for j in kept if j >= 200]]
    assert (nulls["pvalue"] > 0.005).all()


def test_two_genes_cannot_measure_depth(simulate):
    with pytest.raises(sm.InputError, match="fewer than three genes"):
        sm.tl.markers(simulate(2), "stripe")


def test_controls_and_unmeasured_genes(simulate, table):
    parts = [simulate(200, scale=2, seed=seed) for seed in range(4)]
    data = anndata.concat(
        [parts[0], *(part[:, :100] for part in parts[1:])], join="outer", label="section", index_unique="-"
    )
    data = data[:, parts[0].var_names].copy()
    data.var_names = ["NegControlProbe_00001", *data.var_names[1:]]
    found = table(data, section_key="section")
    alone = table(parts[0])
    partly = [f"g{j}" for j in range(100, 200)]
    assert set(found.loc["NegControlProbe_00001", "status"]) == {"not a gene"}
    np.testing.assert_allclose(found.loc[partly, "share_inside"], alone.loc[partly, "share_inside"])
    assert 0.85 < (found.loc[partly, "se"] / alone.loc[partly, "se"]).median() < 1.2
    pooled = table(data, section_key="section", section_effects=False)
    assert set(pooled.loc[partly, "status"]) == {"not measured"}


def test_candidates_describe_a_group_without_markers(simulate):
    data = simulate(fold=4, n_marked=2)
    data.var["gene_ids"] = [f"id{j}" for j in range(12)]
    assert gene_lists(Tissue.of(data), "stripe").empty
    sm.tl.markers(data, "stripe", size_factors="depth")
    leading = sm.get.leading_genes(data, 1)
    assert leading["evidence"].tolist() == ["marker", "marker", "candidate"]
    assert leading["gene_ids"].tolist()[:2] == ["id0", "id1"]
    data.obs["stripe"] = data.obs["stripe"].replace("a", "x")
    lists = gene_lists(Tissue.of(data), "stripe", 1)
    assert lists.loc["x"].tolist() == ["g0", "", "rest", "g0+"]
    assert lists.loc["c"].tolist() == ["", leading["gene"].iloc[2], "rest", ""]
    data.obs["stripe"] = data.obs["stripe"].replace("x", "b")
    assert gene_lists(Tissue.of(data), "stripe").empty


def test_sections_tested_one_by_one_agree_with_a_joint_test(simulate, table):
    parts = [simulate(200, scale=2, fold=1.6, n_marked=30, seed=seed) for seed in range(3)]
    parts[0] = parts[0][parts[0].obs["stripe"] != "a"].copy()
    data = anndata.concat(parts, label="section", index_unique="-")
    joint = table(data, section_key="section")
    fits = [
        sm.tl.markers(part[:, ::order].copy(), "stripe", size_factors="depth")
        for part, order in zip(parts, (1, -1, 1), strict=True)
    ]
    estimates = combine_sections(fit.estimates.drop_dims("location") for fit in fits)
    sm.Fit(fits[0].tree.from_dict({"estimates": estimates}), fits[0].settings).annotate(data, "combined")
    found = sm.get.markers(data, key="combined").set_index(["gene", "group"]).sort_index()
    assert found["statistic"].corr(joint["statistic"]) > 0.95
    assert 0.85 < (found["se"] / joint["se"]).median() < 1.15
    pd.testing.assert_series_equal(found["share_inside"], joint["share_inside"])
    assert (found.loc[[f"g{j}" for j in range(30, 200)], "pvalue"] < 0.05).mean() < 0.08
    assert agree(found)

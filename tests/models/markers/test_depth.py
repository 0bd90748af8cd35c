"""Library sizes of cut tables, and panels whose own markers move their totals."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import spearmanr

import spatialmodel as sm

SIDE = 30
Y, X = np.divmod(np.arange(SIDE**2), SIDE)


def layered(n_genes, n_raised, fold=4.0, *, depth=1.0, n_layers=2, seed=0):
    """The first genes are `fold` higher in layer 0, whose locations also hold `depth` times the molecules."""
    rng = np.random.default_rng(seed)
    layer = Y * n_layers // SIDE
    rate = np.outer(rng.lognormal(0, 0.3, SIDE**2), rng.lognormal(0, 0.4, n_genes))
    rate[layer == 0] *= depth
    rate[layer == 0, :n_raised] *= fold
    counts = rng.negative_binomial(10, 10 / (10 + rate))
    data = anndata.AnnData(sp.csr_matrix(counts, dtype=np.float32), obsm={"spatial": np.c_[X, Y] * 1.0})
    data.obs["layer"] = layer.astype(str)
    data.obs["height"] = Y * 1.0
    return data


def cut_with_raw(whole, genes):
    """As scanpy's tutorials leave a table: some genes, normalised, with all the counts in `raw`."""
    data = whole.copy()
    data.raw = whole.copy()
    data = data[:, genes].copy()
    data.X = data.X.log1p()
    return data


def markers(data, **options):
    sm.tl.markers(data, "layer", n_jobs=1, **options)
    return sm.get.markers(data).set_index(["group", "gene"]).sort_index()


def trends(data, **options):
    sm.tl.trends(data, "height", n_jobs=1, **options)
    return sm.get.trends(data).set_index("gene").loc[data.var_names]


@pytest.fixture(scope="module")
def whole():
    data = layered(600, 15)
    data.obs["in_tissue"] = np.arange(data.n_obs) > 2
    return data


@pytest.mark.parametrize("options", [{}, {"errors": "independent"}, {"size_factors": "median_ratio"}])
def test_markers_of_a_cut_table_are_those_of_all_of_raw(whole, options):
    found = markers(cut_with_raw(whole, slice(20)), layer="raw", **options)
    expected = markers(whole.copy(), **options).loc[found.index]
    columns = ["log2_fold_change", "pvalue"]
    pd.testing.assert_frame_equal(found[columns], expected[columns], rtol=1e-4)


def test_trends_and_signatures_of_a_cut_table_are_those_of_all_of_raw(whole):
    data = cut_with_raw(whole, slice(20))
    expected = whole.copy()
    np.testing.assert_allclose(
        trends(data, layer="raw")["pvalue"], trends(expected)["pvalue"][:20], rtol=1e-3
    )
    sm.tl.signature(data, data.var_names[15:], layer="raw")
    sm.tl.signature(expected, data.var_names[15:])
    np.testing.assert_allclose(data.obs["signature"], expected.obs["signature"], rtol=1e-4)


def test_genes_that_all_rise_together_have_an_axis_against_raw(whole):
    data = cut_with_raw(whole, slice(15))
    sm.tl.axis(data, layer="raw", n_jobs=1)
    assert abs(spearmanr(data.obs["axis"], data.obs["layer"] == "0", nan_policy="omit").statistic) > 0.8


def test_raw_gives_no_depth_to_counts_that_were_downsampled_since(whole):
    data = whole[:, 15:200].copy()
    data.X.data = np.random.default_rng(0).binomial(data.X.data.astype(int), 0.5).astype(np.float32)
    data.raw = whole.copy()
    sm.tl.markers(data, "layer", n_jobs=1)
    np.testing.assert_array_equal(data.obs["markers_depth"][3:], data.X[3:].sum(axis=1).A1)


@pytest.mark.parametrize(("n_raised", "record"), [(73, None), (130, "total_counts")])
def test_flat_genes_of_a_wider_panel_are_no_markers(n_raised, record):
    data = layered(200, n_raised)
    if record:
        data.obs[record] = data.X.sum(axis=1).A1 + 500 * data.X[:, n_raised:].sum(axis=1).A1
    for found in markers(data).loc["0"].loc[data.var_names], trends(data):
        assert (found["status"] == "ok").all()
        assert (found["padj"][:n_raised] < 0.05).all()
        assert (found["padj"][n_raised:] < 0.05).mean() < 0.1


@pytest.mark.parametrize(
    ("n_genes", "n_raised", "fold", "options"),
    [
        (20, 13, 4, {}),
        (20, 19, 4, {}),
        (20, 11, 3, {"n_layers": 3}),
        (20, 13, np.geomspace(2, 8, 13), {"n_layers": 3}),
        (40, 30, 4, {"depth": 1.3, "n_layers": 5}),
        (20, 13, 0.25, {}),
        (200, 130, 3, {}),
    ],
)
def test_a_rise_of_most_genes_is_not_taken_for_a_fall_of_the_others(n_genes, n_raised, fold, options):
    data = layered(n_genes, n_raised, fold, **options)
    flat = data.var_names[n_raised:]
    assert set(markers(data).loc[(slice(None), flat), "status"]) == {"depth unknown"}
    assert set(trends(data).loc[flat, "status"]) == {"depth unknown"}
    assert "obs column of depths" in str(sm.report.verdict(data))


@pytest.mark.parametrize("depth", [0.5, 1, 3])
def test_a_layer_that_is_only_deeper_or_shallower_keeps_its_markers(depth):
    data = layered(20, 7, depth=depth)
    found = markers(data).loc["0"].loc[data.var_names]
    assert (found["status"] == "ok").all()
    np.testing.assert_allclose(found["log2_fold_change"], np.repeat([2, 0], [7, 13]), atol=0.35)


@pytest.mark.parametrize(("n_raised", "record"), [(15, None), (30, "total_counts")])
def test_a_signature_on_a_panel_does_not_follow_the_other_genes(n_raised, record):
    data = layered(45, n_raised, depth=0.7)
    if record:
        data.obs[record] = data.X.sum(axis=1).A1 + 200 * data.X[:, n_raised:].sum(axis=1).A1
    sm.tl.signature(data, {"flat": data.var_names[-5:], "raised": data.var_names[:5]})
    levels = data.obsm["signature"].groupby(data.obs["layer"]).median()
    assert (levels.loc["0"] / levels.loc["1"]).tolist() == pytest.approx([1, 4], rel=0.15)


def test_other_size_factors_and_totals_from_before_downsampling_are_no_depth():
    data = layered(150, 5)
    data.obs["volume"] = 10_000 + Y
    sm.tl.markers(data, "layer", size_factors="volume", n_jobs=1)
    sm.tl.markers(data, "layer", n_jobs=1)
    totals = data.X.sum(axis=1).A1
    np.testing.assert_array_equal(data.obs["markers_depth"], totals)
    data.obs["total_counts"] = totals
    data.X = np.random.default_rng(0).multinomial(30, np.full(150, 1 / 150), data.n_obs)
    sm.tl.markers(data, "layer", n_jobs=1)
    assert (data.obs["markers_depth"] == 30).all()


def test_many_markers_among_all_of_raw_do_not_make_the_flat_genes_fall():
    data = cut_with_raw(layered(1500, 73), slice(200))
    found = markers(data, layer="raw").loc["1"].loc[data.var_names]
    assert (found["padj"][:73] < 0.05).all()
    assert (found["padj"][73:] < 0.05).mean() < 0.05


def test_a_signature_has_no_map_where_a_rise_cannot_be_told_from_a_fall():
    data = layered(20, 13)
    sm.tl.signature(data, ["18", "19"], n_jobs=1)
    assert sm.get.signatures(data)["status"].tolist() == ["depth unknown"]
    assert data.obs["signature"].isna().all()


@pytest.mark.parametrize(("n_genes", "n_raised", "depth"), [(20, 7, 1), (60, 5, 3)])
def test_a_flat_signature_stays_flat_where_most_of_a_panel_is_steady(n_genes, n_raised, depth):
    for seed in range(3):
        data = layered(n_genes, n_raised, depth=depth, seed=seed)
        sm.tl.signature(data, data.var_names[-4:], n_jobs=1)
        np.testing.assert_allclose(sm.get.signatures(data, "layer")["mean"], 1, atol=0.07)


def test_a_table_cut_after_the_axis_keeps_its_trends():
    whole = layered(200, 40, fold=1.6)
    whole.raw = whole.copy()
    sm.tl.axis(whole, n_jobs=1)
    genes = ["150", "0", "1", "151"]
    found = []
    for data in whole[:, genes].copy(), whole:
        sm.tl.trends(data, "axis", n_jobs=1)
        found.append(sm.get.trends(data).set_index("gene").loc[genes])
    np.testing.assert_allclose(found[0]["statistic"], found[1]["statistic"], rtol=1e-3)
    assert (found[0]["padj"] < 0.05).tolist() == [False, True, True, False]


def test_a_cut_table_renamed_to_symbols_still_takes_its_depth_from_raw():
    whole = layered(1200, 30)
    whole.var["gene_ids"] = whole.var_names = [f"ENSG{i:011d}" for i in range(1200)]
    data = whole[:, :50].copy()
    data.raw = whole
    data.var_names = [f"G{i}" for i in range(50)]
    sm.tl.markers(data, "layer", n_jobs=1)
    np.testing.assert_allclose(data.obs["markers_depth"], whole.X.sum(axis=1).A1)

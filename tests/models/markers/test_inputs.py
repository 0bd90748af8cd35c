"""Awkward genes, groups and storage."""

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import spatialmodel as sm
from spatialmodel.data import counts as core_counts
from spatialmodel.models.markers import blocks, solver

WITH_P = ["ok", "only inside", "only outside"]


@pytest.mark.parametrize("errors", ["spatial", "independent"])
def test_odd_genes_get_a_status_and_harm_no_other(simulate, table, errors):
    data = simulate(fold=2)
    clean, counts, in_a = table(data, errors=errors), data.X.toarray(), (data.obs["stripe"] == "a").to_numpy()
    counts[:, 4:7] = 0
    counts[:, 5], counts[7, 6] = 3, 500
    counts[:, 7], counts[:, 8] = counts[:, 7] * in_a, counts[:, 8] * ~in_a
    counts[3, 9] = 1e12
    data.X = counts
    found = table(data, errors=errors)
    a = found.xs("a", level="group")
    expected = ["no counts", "constant", "too sparse", "only inside", "only outside", "not converged"]
    assert list(a.loc[[f"g{j}" for j in range(4, 10)], "status"]) == expected
    assert (found["pvalue"].notna() == found["status"].isin(WITH_P)).all()
    assert a["statistic"].idxmax() == "g7"
    assert a.loc["g7", "padj"] < 1e-10
    assert 5 < a.loc["g7", "lower"] < a.loc["g7", "upper"] < 20
    others = ["g0", "g1", "g2", "g3", "g10", "g11"]
    pd.testing.assert_frame_equal(
        found.drop(columns="padj").loc[others], clean.drop(columns="padj").loc[others]
    )


@given(
    counts=arrays(np.int64, (30, 4), elements=st.sampled_from([0, 0, 0, 1, 2, 40, 10_000])),
    labels=arrays(np.int64, 30, elements=st.integers(0, 3)),
    section=arrays(bool, 30),
)
def test_any_small_table_gives_a_test_or_a_status(table, counts, labels, section):
    data = anndata.AnnData(counts, obsm={"spatial": np.column_stack(np.divmod(np.arange(30), 6))})
    data.obs["stripe"], data.obs["depth"], data.obs["section"] = labels, 1 + np.arange(30) % 4, section
    found = table(data, section_key="section", labels="fitted")
    done = found[found["status"].isin(WITH_P)]
    assert np.isfinite(done[["log2_fold_change", "se", "statistic", "lower", "upper"]]).all(axis=None)
    assert done["pvalue"].between(0, 1).all()
    assert found.drop(done.index)["pvalue"].isna().all()
    assert (done.query("status == 'only inside'")["log2_fold_change"] > 0).all()
    assert (done.query("status == 'only outside'")["log2_fold_change"] < 0).all()


@settings(max_examples=8)
@given(seed=st.integers(0, 1000), angle=st.floats(0, 6.28), unit=st.sampled_from([1e-3, 1, 137.4]))
def test_order_frame_and_names_do_not_matter(simulate, table, seed, angle, unit):
    data, rng = simulate(scale=2, fold=2), np.random.default_rng(seed)
    data.obs["depth"] = 1.0
    expected = table(data, labels="fitted")
    moved = data[rng.permutation(data.n_obs), rng.permutation(data.n_vars)].copy()
    turn = np.array([[np.cos(angle), np.sin(angle)], [np.sin(angle), -np.cos(angle)]])
    moved.obsm["spatial"] = (moved.obsm["spatial"] @ turn - 1e4) * unit
    moved.obs["stripe"] = pd.Categorical(moved.obs["stripe"], ["c", "unused", "a", "b"])
    pd.testing.assert_frame_equal(table(moved, labels="fitted"), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "convert", [sp.csc_array, lambda x: x.astype(np.uint16), lambda x: da.from_array(x, chunks=(100, 5))]
)
def test_storage_does_not_matter(simulate, table, convert):
    data = simulate(fold=2)
    expected = table(data)
    data.X = convert(data.X.toarray())
    pd.testing.assert_frame_equal(table(data), expected, check_exact=True)


def test_blocks_batches_and_threads_do_not_matter(simulate, table, monkeypatch):
    data = simulate(fold=2)
    expected = table(data)
    monkeypatch.setattr(core_counts, "BLOCK_ROWS", 100)
    monkeypatch.setattr(blocks, "_BLOCK_COUNTS", 1_200)
    monkeypatch.setattr(blocks, "_BATCH_COUNTS", 2_500)
    monkeypatch.setattr(solver, "_MAX_POOLED", 1)
    assert len(list(blocks.gene_batches(core_counts.Counts(data.X)))) > 1
    pd.testing.assert_frame_equal(table(data), expected)
    pd.testing.assert_frame_equal(table(data, n_jobs=2), table(data), check_exact=True)


def test_unlabelled_and_empty_locations_are_left_out(simulate, table):
    data = simulate(fold=2)
    expected = table(data[30:].copy(), size_factors="total")
    data.X = data.X.toarray() * ~np.isin(np.arange(data.n_obs), range(20, 30))[:, None]
    data.obs["stripe"] = [None] * 10 + [" "] * 10 + list(data.obs["stripe"])[20:]
    pd.testing.assert_frame_equal(table(data, size_factors="total"), expected)


def test_a_group_of_one_location_and_a_single_group_get_a_status(simulate, table):
    data = simulate()
    data.obs["stripe"] = ["lone", *data.obs["stripe"].iloc[1:]]
    status = table(data)["status"].unstack()
    assert (set(status["lone"]), set(status["a"])) == ({"small group"}, {"ok"})
    data.obs["stripe"] = "all"
    assert set(table(data)["status"]) == {"small group"}


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize("suffix", [".h5ad", ".zarr"])
def test_awkward_names_survive_saving(simulate, tmp_path, suffix):
    data = simulate(6, fold=3)
    data.var_names = ["HLA-A", "HLA-A", "NA", "=1+1", "MARCH1", "HLA-A#1"]
    data.obs["stripe"] = data.obs["stripe"].map({"a": "T/NK", "b": "t/nk", "c": "_Tumor cell"})
    sm.tl.markers(data, "stripe")
    found = sm.get.markers(data)
    assert list(found.columns[:8]) == [
        "gene",
        "group",
        "log2_fold_change",
        "se",
        "pvalue",
        "padj",
        "dispersion",
        "status",
    ]
    top = found.groupby("group").first()["gene"].to_dict()
    assert top == {"T/NK": "HLA-A", "t/nk": "HLA-A", "_Tumor cell": "NA"}
    assert sorted(sm.get.markers(data, "T/NK")["gene"]) == sorted(data.var_names)
    sm.write(data, tmp_path / f"table{suffix}")
    pd.testing.assert_frame_equal(sm.get.markers(sm.read(tmp_path / f"table{suffix}")), found)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"groupby": "absent"}, "no column 'absent'"),
        ({"groupby": "depth"}, "column of labels"),
        ({"errors": "robust"}, "errors must be"),
        ({"size_factors": "tmm"}, "upper_quartile"),
        ({"size_factors": "stripe"}, "not numbers"),
        ({"size_factors": "gaps"}, "positive and finite"),
        ({"covariates": ["gaps"]}, "'gaps' is missing"),
        ({"reference": "z"}, "no group is called 'z'"),
        ({"groups": ["a", "z"]}, "no group is called 'z'"),
        ({"zones": True}, "stripe_probability"),
        ({"inference": "gibbs"}, "cannot run"),
    ],
)
def test_bad_settings_are_named_and_nothing_is_written(simulate, options, cause):
    data = simulate(side=16)
    data.obs["gaps"] = data.obs["depth"].where(data.obs["depth"] > 0.7)
    with pytest.raises(sm.InputError, match=cause):
        sm.tl.markers(data, **{"groupby": "stripe", **options})
    assert not data.varm
    assert not data.uns


def test_only_independent_errors_do_without_coordinates(simulate, table):
    data = simulate()
    del data.obsm["spatial"]
    found = table(data, errors="independent")
    assert found["morans_i"].isna().all()
    assert found["pvalue"].notna().all()
    with pytest.raises(sm.InputError, match="no coordinates"):
        table(data)

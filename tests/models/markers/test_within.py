"""Tests within a cell type, and the status for the neighbours' transcripts."""

from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from scipy.spatial import KDTree

import spatialmodel as sm
from spatialmodel.models.markers import spillover
from spatialmodel.report.gradients import Trends
from spatialmodel.report.markers import Tests as ReportedTests
from spatialmodel.report.results import Results

T_CELLS = "kind", ["T"]
TUMOUR = [f"tumour{j}" for j in range(30)]
PLANTED = ["T0", "T1", "common0", "common1"]
SHARED = "common2"


def segmented(seed, n=1_500):
    """T cells lie among large tumour cells on the left. Each cell passes 15% of its counts to a neighbour."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 100, (n, 2))
    is_left = points[:, 0] < 50
    kind = np.where(rng.random(n) < 0.25, "T", np.where(is_left, "tumour", "stroma"))
    owners = np.repeat(["tumour", "T", "stroma", "common"], 30)
    genes = pd.Index([f"{owner}{j % 30}" for j, owner in enumerate(owners)])
    means = np.where((owners == kind[:, None]) | (owners == "common"), 2.0, 0.02)
    means[kind == "tumour"] *= 2
    means[np.ix_(is_left & (kind == "T"), genes.isin(PLANTED))] *= 2.5
    means[np.ix_(is_left, genes == SHARED)] *= 2.5
    counts = rng.poisson(means * rng.lognormal(0, 0.3, (n, 1)))
    moved = rng.binomial(counts, 0.15)
    counts -= moved
    np.add.at(counts, KDTree(points).query(points, 4)[1][np.arange(n), rng.integers(1, 4, n)], moved)
    obs = {"kind": kind, "side": np.where(is_left, "near", "far"), "x": points[:, 0], "section": str(seed)}
    return anndata.AnnData(
        sp.csr_matrix(counts, dtype=np.float32),
        pd.DataFrame(obs, [f"{seed}-{i}" for i in range(n)]),
        pd.DataFrame(index=genes),
        obsm={"spatial": points},
    )


@pytest.fixture(scope="module")
def cells():
    return anndata.concat([segmented(0), segmented(1)])


@pytest.fixture(scope="module")
def tested(cells):
    data = cells.copy()
    markers = sm.tl.markers(data, "side", within="kind", section_key="section")
    return data, markers, sm.tl.trends(data, "x", within="kind", section_key="section")


def assert_only_true_changes(table):
    table = table.set_index("gene")
    assert set(table.loc[TUMOUR, "status"]) == {"from neighbours"}
    assert table.loc[TUMOUR, "padj"].isna().all()
    # The planted counts lower every other gene's share a little.
    size = table["log2_range" if "shape" in table else "log2_fold_change"].abs()
    assert set(table.index[(table["padj"] < 0.05) & (size > 0.8)]) == {*PLANTED, SHARED}


def test_spill_over_gets_a_status_and_true_changes_stay(tested):
    data, markers, _ = tested
    assert_only_true_changes(sm.get.markers(data, "near", within="T"))
    assert_only_true_changes(sm.get.trends(data, within="T"))
    assert any("from neighbours" in note for note in markers.settings["notes"])
    assert set(sm.get.markers(data, within="tumour")["status"]) == {"small group"}


def test_without_the_guard_the_neighbours_genes_are_markers(monkeypatch):
    monkeypatch.setattr(spillover, "DEFAULTS", replace(spillover.DEFAULTS, most_passed_on=0))
    data = segmented(0)
    sm.tl.markers(data, "side", within=T_CELLS)
    assert (sm.get.markers(data, "near").set_index("gene").loc[TUMOUR, "padj"] < 0.05).all()


def test_labels_on_one_type_alone_are_guarded_too(cells, tested):
    data = cells.copy()
    data.obs[["side", "x"]] = data.obs[["side", "x"]][data.obs["kind"] == "T"]
    sm.tl.markers(data, "side", section_key="section")
    sm.tl.trends(data, "x", section_key="section")
    assert_only_true_changes(sm.get.trends(data))
    within = sm.get.markers(tested[0], within="T").drop(columns="within")
    pd.testing.assert_frame_equal(sm.get.markers(data)[within.columns], within)


def test_the_types_keep_their_own_markers(cells):
    data = cells.copy()
    sm.tl.markers(data, "kind", section_key="section")
    table = sm.get.markers(data)
    own = table[table["gene"].str.rstrip("0123456789") == table["group"]]
    assert len(own) == 90 and (own["padj"] < 1e-6).all()


def test_parts_give_the_tests_of_one_table(cells, tested, parts_of):
    _, markers, trends = tested
    parts = list(parts_of(cells))
    by_part = [sm.tl.markers(part, "side", within="kind", section_key="section") for part in parts]
    carried = [sm.tl.transfer(part, trends) for part in parts]
    for whole, fits, error in (markers, by_part, "se"), (trends, carried, "curve_se"):
        combined = whole.model.combine(iter(fits), whole)
        xr.testing.assert_equal(combined["within"], whole.estimates["within"])
        assert (combined["status"] == whole.estimates["status"]).mean() > 0.97
        assert (combined[error] / whole.estimates[error]).median() == pytest.approx(1, abs=0.1)
        assert ((combined["padj"] < 1e-6) == (whole.estimates["padj"] < 1e-6)).mean() > 0.99


def test_fitted_labels_are_judged_by_all_cells():
    """A few changes in T cells alone could not have drawn the border, but the tumour's genes did."""
    data = segmented(0)
    statistics = {}
    for labels in "given", "fitted":
        sm.tl.markers(data, "side", within=T_CELLS, labels=labels)
        table = sm.get.markers(data, "near").set_index("gene")
        assert labels in table.attrs["null"]
        statistics[labels] = table.loc[PLANTED, "statistic"]
    assert (statistics["fitted"] > 0.95 * statistics["given"]).all()

    noise = data[:, 90:].copy()
    noise.X = sp.csr_matrix(np.random.default_rng(0).poisson(2, noise.shape))
    noise.obs["cluster"] = np.ravel(noise.X[:, :5].sum(axis=1) > noise.X[:, 5:10].sum(axis=1))
    calls = {}
    for labels in "given", "fitted":
        sm.tl.markers(noise, "cluster", within=T_CELLS, labels=labels)
        calls[labels] = (sm.get.markers(noise, "True")["padj"] < 0.05).sum()
    assert calls["given"] >= 8 and calls["fitted"] == 0


def test_tables_plots_and_the_report_tell_the_types_apart(tested):
    data = tested[0].copy()
    data.obs["kind"] = data.obs["kind"].replace("T", "T/NK")
    leading = sm.get.leading_genes(data, 1)
    assert leading["within"].tolist() == ["T/NK", "T/NK"] and not leading.attrs["stale"]
    assert sm.pl.markers(data, "near", within="T/NK").get_title() == "T/NK: near vs rest"
    curve = sm.get.trend_curves(data, "T0", within="T/NK")["log2_fold_change"]
    assert curve.iloc[0] - curve.iloc[-1] == pytest.approx(np.log2(2.5), abs=0.4)
    assert sm.get.trend_curves(data, "T0", within="stroma")["position"].min() > 50
    results = Results.of(data, None)
    reported = ReportedTests.of(results, "markers", 1e6).table.frame
    assert ("T/NK", "near") in set(zip(reported["within"], reported["group"], strict=True))
    assert set(Trends.of(results, "trends").charts) >= set(PLANTED)
    with pytest.raises(sm.InputError, match="Choose a cell type"):
        sm.pl.trends(data)


@pytest.mark.parametrize(
    ("within", "message"),
    [
        ("type", "no column 'type'"),
        ("side", "two columns"),
        (("kind", ["B"]), "has no 'B'"),
        (["kind", "T", "stroma"], "some of its labels"),
        ("x", "Is it a column of labels"),
    ],
)
def test_a_wrong_within_is_named(within, message):
    with pytest.raises(sm.InputError, match=message):
        sm.tl.markers(segmented(0, 600), "side", within=within)

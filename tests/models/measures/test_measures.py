"""Distances, axes, signatures and drawn regions."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr

import spatialmodel as sm


def blank(n=900, layout="square", pitch=1.0):
    points = sm.datasets.tissue(n, 2, n_domains=1, n_modules=0, layout=layout, pitch=pitch).obsm["spatial"]
    return anndata.AnnData(obs=pd.DataFrame(index=np.arange(n).astype(str)), obsm={"spatial": points})


def disc(data, radius):
    """Label a disc at the centre, and return the true distance to its edge."""
    points = data.obsm["spatial"]
    truth = np.linalg.norm(points - points.mean(axis=0), axis=1) - radius
    data.obs["domain"] = np.where(truth < 0, "disc", "rest")
    return truth


@pytest.mark.parametrize("layout", ["square", "hexagonal", "irregular"])
def test_the_distance_to_a_disc_is_signed_and_in_micrometres(layout):
    data = blank(2_500, layout)
    data.uns["microns_per_unit"] = 10
    truth = disc(data, 12)
    assert sm.tl.distance(data, "disc").estimates.attrs["unit"] == "µm"
    assert np.array_equal(data.obs["distance"] < 0, truth < 0)
    assert np.abs(data.obs["distance"] - 10 * truth).mean() < 4
    assert list(sm.get.distance(data)["group"]) == ["disc", "rest"]


@settings(max_examples=10)
@given(st.floats(0, 6.3), st.floats(1e-3, 1e3))
def test_distances_do_not_depend_on_the_frame(angle, unit):
    data = blank(200, "irregular")
    disc(data, 4)
    before = sm.tl.distance(data, "disc").estimates["value"].to_numpy()
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    data.obsm["spatial"] = unit * data.obsm["spatial"] @ turn + 1e4
    sm.tl.distance(data, "disc")
    assert data.obs["distance"].to_numpy() == pytest.approx(unit * before, rel=1e-4)


def test_edges_holes_gaps_in_the_labels_and_small_islands_are_no_border():
    data = blank()
    x, y = data.obsm["spatial"].T
    data.obs["domain"] = np.select([x <= 8, x <= 15], ["a", "b"], "c")
    data.obs.loc[np.hypot(x - 8, y - 22) < 3, "domain"] = None
    data.obs.loc[(x == 25) & (y == 25), "domain"] = "a"
    data = data[np.hypot(x - 8, y - 8) > 3].copy()
    sm.tl.distance(data, ["a", "b"], min_island=3)
    expected = pd.Series(data.obsm["spatial"][:, 0] - 15.5, data.obs_names).where(data.obs["domain"].notna())
    np.testing.assert_allclose(data.obs["distance"], expected)
    assert not sm.get.distance(data).attrs["stale"]
    sm.tl.merge_domains(data, ["b", "c"])
    assert sm.get.distance(data).attrs["stale"]


def test_distances_stay_within_each_section():
    parts = {"A": blank(400), "B": blank(400, pitch=2), "C": blank(400)}
    truths = [disc(part, radius) for part, radius in zip(parts.values(), (5, 8, -1), strict=True)]
    data = anndata.concat(parts, label="library_id", index_unique="-")
    data.uns["microns_per_unit"] = {"A": 2.0, "B": 1.0, "C": 1.0}
    notes = sm.tl.distance(data, "disc").settings["notes"]
    assert np.abs(data.obs["distance"][:800] - np.r_[2 * truths[0], truths[1]]).max() < 1.5
    assert data.obs["distance"][800:].isna().all()
    assert "no border in 'C'" in notes[0]
    for to, cause in ("none", "must name labels"), (["disc", "rest"], "borders no other"):
        with pytest.raises(sm.InputError, match=cause):
            sm.tl.distance(data, to)


def graded(depth, rng, n_genes=80):
    """Counts of genes that each peak at their own depth, so that the path through them bends."""
    rates = 0.3 + 2 * np.exp(-(((depth[:, None] - np.linspace(0, 1, n_genes)) / 0.15) ** 2))
    return sp.csr_matrix(rng.poisson(rates * rng.lognormal(0, 0.3, (len(depth), 1))), dtype=np.float32)


def test_the_axis_follows_a_bent_gradient_in_any_order_of_rows_and_across_batches():
    rng = np.random.default_rng(0)
    points = blank(800, "irregular").obsm["spatial"]
    depth = np.tile(np.linalg.norm(points, axis=1) / np.linalg.norm(points, axis=1).max(), 2)
    counts = graded(depth, rng).toarray()
    counts[800:, ::2] = rng.binomial(counts[800:, ::2].astype(int), 0.4)
    data = anndata.AnnData(counts, obsm={"spatial": np.tile(points, (2, 1))})
    data.obs["library_id"] = np.repeat(["A", "B"], 800)
    data.obs["domain"] = pd.cut(depth, 3, labels=["top", "middle", "deep"])
    for first, sign in ("deep", -1), ("top", 1):
        sm.tl.axis(data, start=("domain", first), pooling=2)
        assert sign * spearmanr(data.obs["axis"], depth).statistic > 0.95
    table = sm.get.axis(data)
    assert list(table["group"]) == ["top", "middle", "deep"]
    assert 0.2 < table.attrs["explained"] < table.attrs["spatial_explained"] <= 1
    shuffled = data[rng.permutation(len(data))].copy()
    sm.tl.axis(shuffled, start=("domain", "top"), pooling=2)
    assert (shuffled.obs["axis"] - data.obs["axis"]).abs().max() < 0.01
    assert list(sm.pl.order(data).collections[1].get_offsets()[:, 0]) == list(table["median"])


def test_domains_that_are_nothing_alike_are_ordered_by_what_they_touch():
    data = sm.datasets.tissue(400, 10, n_domains=5)
    data.obsm["separate"] = pd.get_dummies(data.obs["true_domain"]).to_numpy(float)
    sm.tl.axis(data, use_rep="separate", start=("true_domain", "domain 1"))
    assert list(sm.get.axis(data, "true_domain")["group"]) == list(data.obs["true_domain"].cat.categories)


def test_the_axis_orders_the_layers_of_real_cortex(section):
    data = section("baristaseq_1")
    sm.tl.axis(data, start=("label", "VISp_I"))
    assert list(sm.get.axis(data, "label")["group"]) == sorted(data.obs["label"].unique())


def test_the_axis_follows_the_lobules_of_real_liver(section):
    data = section("st_liver_CN65_D1")
    sm.tl.axis(data)
    levels = np.log1p(1e4 * data.to_df().div(data.to_df().sum(axis=1), axis=0))
    zonation = levels[["Glul", "Cyp2e1", "Oat"]].mean(axis=1) - levels[["Sds", "Cyp2f2", "Hal"]].mean(axis=1)
    assert abs(spearmanr(data.obs["axis"], zonation).statistic) > 0.8


@pytest.fixture(scope="module")
def programme():
    """Twenty sparse genes follow a wave, and the lower half of the section has a fifth of the depth."""
    rng = np.random.default_rng(0)
    points = blank(2_500).obsm["spatial"]
    level = 1 + 0.6 * np.sin(points[:, 0] / 4)
    rates = np.where(points[:, 1:] > 25, 0.2, 1) * rng.lognormal(-1, 0.7, 240)
    rates[:, :20] *= level[:, None]
    data = anndata.AnnData(sp.csr_matrix(rng.poisson(rates), dtype=np.float32), obsm={"spatial": points})
    data.var_names = [f"g{j}" for j in range(240)]
    data.obs["level"] = level / level.mean()
    data.obs["dry"] = points[:, 1] > 25
    return data


def test_a_signature_is_calibrated_and_does_not_follow_depth(programme):
    data = programme.copy()
    sm.tl.signature(data, data.var_names[:20])
    assert data.obs["signature"].corr(data.obs["level"]) > 0.9
    covered = (data.obs["signature"] - data.obs["level"]).abs() < 1.96 * data.obs["signature_sd"]
    assert covered[data.obs["dry"]].mean() > 0.9
    assert 0.9 < covered[~data.obs["dry"]].mean() < 0.99
    halves = data.obs.groupby("dry")[["signature", "signature_sd"]].mean()
    assert list(halves["signature"]) == pytest.approx([1, 1], abs=0.04)
    assert halves.loc[True, "signature_sd"] > 1.8 * halves.loc[False, "signature_sd"]


def test_sets_from_a_gmt_file_equal_lists(programme, tmp_path):
    data = programme.copy()
    lines = ["T/NK wave\tabout\tG0\tg1\tg2\tg3\tunknown", "flat\t\tg50\tg51\tg52", "foreign\t\tx"]
    (tmp_path / "sets.gmt").write_text("\r\n".join(lines))
    notes = sm.tl.signature(data, tmp_path / "sets.gmt").settings["notes"]
    assert "wave: 4 of 5" in notes[-1] and "foreign: 0 of 1" in notes[-1]
    sm.tl.signature(data, ["g0", "g1", "g2", "g3"], key_added="wave")
    data.write_h5ad(tmp_path / "data.h5ad")
    np.testing.assert_allclose(data.obsm["signature"].iloc[:, 0], data.obs["wave"], rtol=1e-4)
    table = sm.get.signatures(anndata.read_h5ad(tmp_path / "data.h5ad")).set_index("signature")
    assert table.loc["flat", "raised"] < 0.05 < table.loc["T/NK wave", "raised"]
    assert sm.pl.signature(data, "T/NK wave").get_title() == "T/NK wave"
    with pytest.raises(sm.InputError, match="kind of name"):
        sm.tl.signature(data, ["ENSG1"])


def geojson(path, **shapes):
    features = [
        {
            "type": "Feature",
            "geometry": shape.__geo_interface__,
            "properties": {"classification": {"name": name}},
        }
        for name, shape in shapes.items()
    ]
    path.write_text(json.dumps(features))
    return path


def test_regions_nest_keep_their_holes_and_land_on_the_image(tmp_path):
    data = blank(400, pitch=10)
    picture = {"images": {"hires": np.zeros((105, 105, 3))}, "scalefactors": {"tissue_hires_scalef": 0.5}}
    data.uns["spatial"] = {"library": picture}
    data.obs["annotation"] = "mine"
    tumour = shapely.box(2, 2, 52, 52) - shapely.box(2.5, 42, 7, 47)
    path = geojson(tmp_path / "a.geojson", necrosis=shapely.box(12, 12, 22, 22), tumour=tumour)
    sm.pp.regions(data, path)
    assert data.obs["annotation"].value_counts().to_dict() == {
        "unannotated": 301,
        "tumour": 95,
        "necrosis": 4,
    }
    assert set(data.obs["annotation_previous"]) == {"mine"}
    full_scan = geojson(tmp_path / "b.geojson", tumour=shapely.box(5, 5, 195, 205))
    with pytest.raises(sm.InputError, match="image=False"):
        sm.pp.regions(data, full_scan)
    sm.pp.regions(data, full_scan, image=False)
    assert (data.obs["annotation"] == "tumour").sum() == 380
    with pytest.raises(sm.InputError, match="No location lies"):
        sm.pp.regions(data, geojson(tmp_path / "c.geojson", far=shapely.box(0, 0, 1, 1)))


def test_a_real_qupath_export_gives_its_annotations_and_not_its_cells(shared):
    data = blank(10_000, pitch=10)
    sm.pp.regions(data, shared / "data" / "nuclei" / "tool_outputs" / "Single_cells.geojson")
    assert set(data.obs["annotation"]) == {"class_1", "circles", "two_circles", "unannotated"}
    assert (data.obs["annotation"] == "class_1").sum() == 69 * 41

"""Separate pieces of tissue in one section, and gaps within a piece."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import spatialmodel as sm
from spatialmodel.spatial.fragments import tissue_pieces
from spatialmodel.spatial.layout import Layout


def at(points):
    return anndata.AnnData(
        obs=pd.DataFrame(index=np.arange(len(points)).astype(str)), obsm={"spatial": points}
    )


def grid(width, height):
    return np.column_stack(np.divmod(np.arange(width * height), height)) * 1.0


@pytest.fixture(scope="module", params=["spots", "cells"])
def cores(request):
    """Four cores whose genes differ, with tumour in the first. Gene 0 is its marker, and gene 1 rises."""
    rng = np.random.default_rng(0)
    own = grid(18, 18) if request.param == "spots" else rng.uniform(0, 17, (324, 2))
    data = at(np.vstack([own + 24 * corner for corner in grid(2, 2)]))
    core = np.repeat(np.arange(4), len(own))
    x = np.tile(own[:, 0], 4)
    is_tumour = (core == 0) & (x < 8)
    rate = 2 * rng.lognormal(0, 0.5, (4, 100))[core]
    rate[is_tumour, 0] *= 3
    rate[:, 1] *= np.exp(x / 15)
    data = anndata.AnnData(rng.poisson(rate).astype(np.float32), data.obs, obsm=data.obsm)
    data.obs["domain"] = np.where(is_tumour, "tumour", "stroma")
    data.obs["core"] = core
    data.obs["x"] = data.obsm["spatial"][:, 0]
    return data


def test_no_distance_crosses_the_gap_between_cores(cores):
    data = cores.copy()
    notes = sm.tl.distance(data, "tumour").settings["notes"]
    assert data.obs["distance"].notna().equals(data.obs["core"] == 0)
    assert "separate pieces" in notes[0]


@pytest.mark.parametrize("along", ["distance", "x"])
def test_differences_between_cores_are_no_trends(cores, along):
    data = cores.copy()
    sm.tl.distance(data, "tumour")
    sm.tl.trends(data, along, n_jobs=1)
    padj = sm.get.trends(data).set_index("gene")["padj"]
    assert padj["1"] < 1e-4
    assert (padj.drop(["0", "1"]) < 0.05).sum() <= 2
    with pytest.raises(sm.InputError, match="separate piece"):
        sm.tl.trends(data, "core")


def test_differences_between_cores_are_no_markers_of_a_part_of_one(cores):
    data = cores.copy()
    sm.tl.markers(data, n_jobs=1)
    found = sm.get.markers(data, "tumour").set_index("gene")
    assert found.loc["0", "log2_fold_change"] == pytest.approx(np.log2(3), abs=0.3)
    assert (found["padj"].drop(["0", "1"]) < 0.05).sum() <= 2
    sm.tl.markers(data, "core", n_jobs=1)
    assert (sm.get.markers(data)["status"] == "ok").all()


def test_cores_only_two_spacings_apart_give_no_trends():
    rng = np.random.default_rng(0)
    data = at(np.vstack([rng.uniform(0, 18, (324, 2)) + 20 * corner for corner in grid(2, 2)]))
    rate = 2 * rng.lognormal(0, 0.5, (4, 100)).repeat(324, axis=0)
    x = data.obsm["spatial"][:, 0]
    rate[:, 0] *= np.exp(x / 15)
    data = anndata.AnnData(rng.poisson(rate).astype(np.float32), data.obs.assign(x=x), obsm=data.obsm)
    sm.tl.trends(data, "x", n_jobs=1)
    padj = sm.get.trends(data).set_index("gene")["padj"]
    assert padj["0"] < 1e-4
    assert (padj.drop("0") < 0.05).sum() <= 2


def test_dense_nests_in_loose_tissue_are_one_piece():
    rng = np.random.default_rng(0)
    nests = [rng.uniform(0, 5, (250, 2)) + 5 + 12 * corner for corner in grid(3, 3)]
    assert not tissue_pieces(Layout.of(np.vstack([rng.uniform(0, 40, (1_600, 2)), *nests]))).any()


def test_a_distance_goes_round_a_fold():
    """Two arms, eight pitches apart, are joined at the bottom. The border is near the top of one."""
    points = grid(17, 40)
    data = at(points[(np.abs(points[:, 0] - 8) > 3) | (points[:, 1] < 5)])
    x, y = data.obsm["spatial"].T
    data.obs["domain"] = np.where((x < 8) & (y > 35), "tumour", "stroma")
    sm.tl.distance(data, "tumour")
    distance = data.obs["distance"].to_numpy()
    np.testing.assert_allclose(distance[x < 5], 35.5 - y[x < 5])
    far_arm = (x > 11) & (y > 8)
    np.testing.assert_allclose(distance[far_arm], (31.5 + 8 + np.hypot(x - 12, y - 4))[far_arm], rtol=0.05)


def test_a_crack_and_a_stray_spot_keep_their_distances():
    points = grid(30, 20)
    data = at(np.vstack([points[points[:, 0] != 15], [[33, 5]]]))
    x = data.obsm["spatial"][:, 0]
    data.obs["domain"] = np.where(x < 5, "tumour", "stroma")
    sm.tl.distance(data, "tumour")
    np.testing.assert_allclose(data.obs["distance"], x - 4.5)


def test_the_borders_of_small_islands_have_their_length():
    data = at(grid(40, 40))
    centres = 5 + 7 * grid(5, 5) + np.random.default_rng(0).random((25, 2))
    data.obs["domain"] = np.where(cdist(data.obsm["spatial"], centres).min(axis=1) < 1.5, "island", "rest")
    lengths = sm.get.domain_shapes(data)["border_length"]
    np.testing.assert_allclose(lengths, 25 * 2 * np.pi * 1.5, rtol=0.04)

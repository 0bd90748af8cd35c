"""Fits that cross between panels and whole transcriptomes, and tables that were cut to some genes."""

import anndata
import numpy as np
import pandas as pd
import pytest

import spatialmodel as sm

POINTS = np.stack(np.meshgrid(np.arange(16.0), np.arange(16.0)), axis=-1).reshape(-1, 2)
DISC = np.linalg.norm(POINTS - 5, axis=1) < 4
BAND = POINTS[:, 0] > 11
STRIPE = POINTS[:, 1] > 11
MEANS = np.random.default_rng(0).lognormal(0.5, 0.5, 400)
PANEL = np.arange(100)


def whole(seed, height=3.0, platform=1.0):
    """Genes 0-14 rise in a disc, and 15-29 in a band. Off the panel, 100-159 rise in a stripe."""
    rng = np.random.default_rng(seed)
    mean = np.outer(rng.lognormal(0, 0.2, len(POINTS)), MEANS * platform)
    mean[DISC, :15] *= height
    mean[BAND, 15:30] *= 3
    mean[STRIPE, 100:160] *= 6
    return anndata.AnnData(rng.poisson(mean), obsm={"spatial": POINTS})


def name_of(fit, gene):
    return fit.estimates["loading"].to_pandas().loc[gene].idxmax()


def moved(data, fit):
    return sm.tl.transfer(data, fit).estimates["value"].to_pandas()


@pytest.fixture(scope="module")
def panel_fit():
    return sm.tl.modules(whole(0)[:, PANEL].copy(), 2)


@pytest.fixture(scope="module")
def whole_fit():
    return sm.tl.modules(whole(0), 3)


@pytest.mark.parametrize("recorded", [True, False])
def test_a_panel_fit_maps_a_whole_transcriptome_as_it_maps_the_panel(panel_fit, recorded):
    fit = sm.Fit(panel_fit.tree.copy(), panel_fit.settings)
    if not recorded:  # As earlier versions saved it.
        fit.tree["learnt/expression"] = fit["learnt/expression"].drop_dims("depth_gene")
    target = whole(1)
    target.X[0, PANEL] = 0
    maps = moved(target, fit)
    pd.testing.assert_frame_equal(maps, moved(target[:, PANEL].copy(), fit), atol=1e-6)
    assert maps.iloc[0].isna().all()
    source = panel_fit.estimates["value"].to_pandas()
    assert maps.corrwith(source).min() > 0.9
    np.testing.assert_allclose([maps.mean(), maps.std()], [source.mean(), source.std()], atol=0.15)


@pytest.mark.parametrize("settings", [{"genes": list(map(str, range(12)))}, {"preset": "stmodule"}])
def test_the_scale_holds_where_depth_comes_from_other_genes(settings):
    fit = sm.tl.modules(whole(0), 3, **settings)
    name = name_of(fit, "3")
    on_all, on_panel = (moved(table, fit)[name] for table in (whole(1), whole(1)[:, :300].copy()))
    np.testing.assert_allclose([on_panel.mean(), on_panel.std()], [on_all.mean(), on_all.std()], atol=0.25)


def test_a_whole_fit_maps_what_a_panel_shows_and_no_more(whole_fit, tmp_path):
    target = whole(1)[:, PANEL].copy()
    maps = moved(target, whole_fit)
    assert np.corrcoef(maps[name_of(whole_fit, "3")], DISC)[0, 1] > 0.9
    assert np.corrcoef(maps[name_of(whole_fit, "20")], BAND)[0, 1] > 0.9
    lost = name_of(whole_fit, "120")
    assert maps[lost].isna().all()
    statuses = sm.get.modules(target).set_index("module")["status"]
    assert statuses[statuses != "ok"].to_dict() == {lost: "too few genes"}
    assert sm.get.spatial_genes(target)["module"].notna().sum() >= 28
    assert sm.tl.predict_modules(sm.tl.transfer(target, whole_fit), POINTS)["value"].isnull().sum() == len(
        POINTS
    )
    sm.report.write(target, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "too few genes" in page
    assert "nan%" not in page


def test_one_faint_member_does_not_carry_a_module(whole_fit):
    loading = whole_fit.estimates["loading"].to_pandas()[name := name_of(whole_fit, "3")]
    faintest = int(loading[list(map(str, range(15)))].idxmin())
    target = whole(1)[:, [faintest, *range(15, 400)]].copy()
    assert moved(target, whole_fit).isna().all().loc[lambda lost: lost].index.tolist() == [name]


def test_another_platform_keeps_the_shapes(panel_fit):
    efficiency = np.random.default_rng(1).lognormal(0, 1.3, len(MEANS))
    maps = moved(whole(1, platform=efficiency), panel_fit)
    assert np.corrcoef(maps[name_of(panel_fit, "3")], DISC)[0, 1] > 0.9
    np.testing.assert_allclose(maps.std(), 1, rtol=0.25)


def test_a_cut_table_takes_its_depth_from_raw():
    data = whole(0)
    names = data.var_names[np.r_[:15, 300:305]]
    expected = sm.tl.modules(data.copy(), 1, genes=names).estimates
    data.raw = data
    cut = data[:, names].copy()
    cut.X = np.log1p(cut.X)
    found = sm.tl.modules(cut, 1, layer="raw").estimates
    np.testing.assert_allclose(found["value"], expected["value"], atol=1e-6)
    assert set(sm.get.module_genes(cut, direction="positive")["gene"]) == set(names[:15])


def test_a_rise_of_most_of_a_panel_has_no_baseline():
    table = sm.get.modules(sm.tl.modules(whole(0)[:, np.r_[100:160, 300:325]].copy(), 1))
    assert table["status"].item() == "no baseline"
    table = sm.get.modules(sm.tl.modules(whole(0)[:, np.r_[100:125, 300:360]].copy(), 1))
    assert table["status"].item() == "ok"


def test_a_xenium_fit_finds_its_cell_types_in_spots(section):
    cells = section("xenium_idc")
    cells = cells[(cells.obsm["spatial"] < np.median(cells.obsm["spatial"], axis=0)).all(axis=1)].copy()
    fit = sm.tl.modules(cells, 5)
    spots = section("her2_H1")
    maps = moved(spots, fit)
    pd.testing.assert_frame_equal(
        maps, moved(spots[:, spots.var_names.isin(cells.var_names)].copy(), fit), atol=1e-5
    )
    assert (
        maps[name_of(fit, "CD3E")].groupby(spots.obs["label"].to_numpy()).mean().idxmax()
        == "immune infiltrate"
    )

from dataclasses import replace
from functools import cache

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score
from spatialdata import SpatialData, deepcopy
from spatialdata.models import Image2DModel, ShapesModel, TableModel
from spatialdata.transformations import Scale, get_transformation

import spatialmodel as sm
from spatialmodel.data.tissue import PART_KEY
from spatialmodel.models.upsampling.canvas import Canvas
from spatialmodel.models.upsampling.defaults import DEFAULTS
from spatialmodel.models.upsampling.regression import beside_interpolation, compact_blocks
from spatialmodel.results import slots


def slide_of(table, pixels, microns_per_pixel):
    """A new SpatialData. The tables and images are slow to simulate, so tests share them."""
    scale = {"global": Scale([microns_per_pixel] * 2, ("x", "y"))}
    table = table.copy()
    table.obs = table.obs.assign(region=pd.Categorical(["spots"] * len(table)), spot=np.arange(len(table)))
    table.uns["microns_per_unit"] = 1.0
    return SpatialData(
        images={"image": Image2DModel.parse(pixels, dims="yxc", c_coords=list("rgb"), transformations=scale)},
        shapes={"spots": ShapesModel.parse(table.obsm["spatial"], geometry=0, radius=27.5)},
        tables={"table": TableModel.parse(table, "spots", "region", "spot")},
    )


def patchwork(seed, microns_per_pixel=2):
    table, pixels, truth = simulated_patchwork(seed, microns_per_pixel)
    return slide_of(table, pixels, microns_per_pixel), truth


@cache
def simulated_patchwork(seed, microns_per_pixel):
    """Three kinds of tissue in patches about as wide as a spot, and a function that gives the true kind."""
    table = sm.datasets.tissue(200, 20, rng=seed)
    spots = table.obsm["spatial"]
    noise = np.random.default_rng(seed).normal(size=(3, 500, 500))
    kinds = ndimage.gaussian_filter(noise, (0, 10, 10)).argmax(axis=0)

    def truth(points):
        return kinds[tuple((points[:, ::-1] // 4).astype(int).T)]

    nuclei = sm.datasets.nuclei(table, 45, rng=seed)
    points = nuclei[["x", "y"]].to_numpy()
    nuclei["nucleus_class"] = nuclei["nucleus_class"].cat.categories[truth(points)]
    inside = KDTree(points).query_ball_point(spots, 27.5)
    shares = np.array([np.eye(3)[truth(points[rows])].mean(axis=0) for rows in inside])
    table.obs["kind"] = pd.Categorical.from_codes(shares.argmax(axis=1), ["T/NK", "b", "c"])
    maps = {"seen": shares[:, 0], "unseen": table.obsm["true_modules"][:, 0]}
    table.obsm["modules"] = pd.DataFrame(maps, table.obs_names)
    return table, sm.datasets.he_image(nuclei, microns_per_pixel, rng=seed), truth


def drawn(raster):
    """The centres of a raster's drawn pixels in µm, and their values."""
    pixels = raster.to_numpy().reshape(-1, *raster.shape[-2:])
    inside = np.isfinite(pixels[0]) & (pixels[0] != 0)
    move = get_transformation(raster).to_affine_matrix(("x", "y"), ("x", "y"))
    return (np.argwhere(inside)[:, ::-1] + 0.5) @ move[:2, :2].T + move[:2, 2], pixels[:, inside].T


@pytest.fixture(scope="module")
def learnt():
    data, truth = patchwork(0)
    return data, truth, {key: sm.tl.upsample(data, key) for key in ("modules", "kind")}


def test_labels_follow_structure_finer_than_the_spots(learnt):
    data, truth, _ = learnt
    points, labels = drawn(data["kind_upsampled_labels"])
    nearest = KDTree(data["table"].obsm["spatial"]).query(points)[1]
    at_spots = adjusted_rand_score(truth(points), data["table"].obs["kind"].cat.codes.to_numpy()[nearest])
    assert adjusted_rand_score(truth(points), labels[:, 0]) > at_spots + 0.15
    assert np.mean(labels[:, 0] - 1 == truth(points)) > 0.7


def test_a_spot_keeps_its_value(learnt):
    data, _, _ = learnt
    points, values = drawn(data["modules_upsampled"])
    inside = KDTree(points).query_ball_point(data["table"].obsm["spatial"], 27.5)
    means, wanted = np.array([values[rows].mean(axis=0) for rows in inside]), data["table"].obsm["modules"]
    assert ((means - wanted).std() < 0.08 * wanted.std()).all()


def test_a_map_that_the_image_does_not_show_gets_none_of_its_detail(learnt, monkeypatch):
    data, _, _ = learnt
    scores = sm.get.upsampled(data, "modules").set_index("map")
    assert scores["status"].to_dict() == {"seen": "image detail", "unseen": "interpolation only"}
    assert scores.loc["seen", "r_held_out"] > 0.8 > 0.3 > scores.loc["unseen", "r_held_out"]
    # The glass, which has no map, would turn with the image.
    monkeypatch.setattr(Canvas, "on_glass", property(lambda canvas: np.zeros(len(canvas.features), bool)))
    upright, _ = patchwork(0)
    sm.tl.upsample(upright)
    turned, _ = patchwork(0)
    turned["image"].data = turned["image"].data[:, ::-1, ::-1]
    sm.tl.upsample(turned)
    assert set(sm.get.upsampled(turned)["status"]) == {"interpolation only"}
    np.testing.assert_allclose(turned["modules_upsampled"][1], upright["modules_upsampled"][1], atol=1e-5)


def test_a_saved_fit_predicts_another_slide_from_its_image(learnt, tmp_path):
    _, _, fits = learnt
    other, truth = patchwork(1, microns_per_pixel=1)
    fits["modules"].save(tmp_path / "fit")
    table = other["table"]
    table.X = None
    sm.tl.transfer(other, tmp_path / "fit")
    sm.tl.transfer(other, fits["kind"])
    assert table.obsm["modules_predicted"]["seen"].corr(table.obsm["modules"]["seen"]) > 0.8
    assert np.mean(table.obs["kind_predicted"] == table.obs["kind"]) > 0.7

    # Space Ranger's pictures have grey glass.
    bare = SpatialData(
        images={"image": other["image"].copy(data=(other["image"].data * 0.8).astype(np.uint8))}
    )
    sm.tl.transfer(bare, fits["kind"], microns_per_pixel=1)
    points, labels = drawn(bare["kind_predicted_labels"])
    assert len(points) == pytest.approx(len(drawn(other["kind_predicted_labels"])[0]), rel=0.15)
    assert np.mean(labels[:, 0] - 1 == truth(points)) > 0.65
    assert len(sm.pl.upsampled(bare, "kind")) == 2
    plt.close("all")
    with pytest.raises(sm.histology.ImageTooCoarse, match="learnt at 2"):
        sm.tl.transfer(bare, fits["kind"], microns_per_pixel=8)
    bare["image"].data = bare["image"].data[::-1]
    with pytest.raises(sm.InputError, match="OpenCV"):
        sm.tl.transfer(bare, fits["kind"], microns_per_pixel=1)


def two_tissues(seed, kind_at):
    """A slide whose nuclei and spots are of the kind, from 0 to 2, that `kind_at` gives for each x."""
    table = sm.datasets.tissue(144, 20, rng=seed)
    nuclei = sm.datasets.nuclei(table, 45, rng=seed)
    nuclei["nucleus_class"] = nuclei["nucleus_class"].cat.categories[kind_at(nuclei["x"].to_numpy())]
    table.obs["kind"] = pd.Categorical.from_codes(kind_at(table.obsm["spatial"][:, 0]), list("abc"))
    return slide_of(table, sm.datasets.he_image(nuclei, 2, rng=seed), 2)


@pytest.fixture(scope="module")
def two_kinds():
    return sm.tl.upsample(two_tissues(0, lambda x: 1 + (x > 650)), "kind")


def test_tissue_that_was_never_seen_gets_no_prediction_and_moves_no_other(two_kinds, caplog):
    other = two_tissues(1, lambda x: np.digitize(x, [500, 925]))
    sm.tl.transfer(other, two_kinds)
    obs, x = other["table"].obs, other["table"].obsm["spatial"][:, 0]
    assert obs["kind_predicted"][x < 450].isna().mean() > 0.9
    assert (obs["kind_predicted"].astype(str) == obs["kind"].astype(str))[
        (x > 600) & (abs(x - 925) > 30)
    ].all()
    assert (drawn(other["kind_predicted_labels"])[0][:, 0] < 400).mean() < 0.02
    assert "gets no prediction" in caplog.text


@pytest.mark.parametrize(("kind", "expected"), [(0, None), (2, "c")])
def test_a_slide_of_one_kind_is_not_divided(two_kinds, kind, expected):
    other = two_tissues(1, lambda x: np.full(len(x), kind))
    sm.tl.transfer(other, two_kinds)
    found = other["table"].obs["kind_predicted"]
    assert (found.isna() if expected is None else found == expected).mean() > 0.97
    sm.pl.upsampled(other, "kind")
    plt.close("all")


def test_a_transfer_depends_on_neither_the_genes_nor_the_strength_of_the_stain(two_kinds):
    first = two_tissues(1, lambda x: 1 + (x > 650))
    slides = [first, deepcopy(first), deepcopy(first)]
    slides[1]["table"] = slides[1]["table"][:, :1].copy()
    slides[1]["table"].var_names = ["another panel"]
    slides[2]["image"].data = (245 * (slides[2]["image"].data / 245) ** 0.7).astype(np.uint8)
    for slide in slides:
        sm.tl.transfer(slide, two_kinds)
        obs = slide["table"].obs
        assert (obs["kind_predicted"].astype(str) == obs["kind"].astype(str)).mean() > 0.93
    np.testing.assert_array_equal(slides[0]["kind_predicted"], slides[1]["kind_predicted"])


def test_a_fit_of_an_earlier_format_still_transfers(two_kinds):
    tree = two_kinds.tree.copy()
    added = ["seen", "usual_distance", "furthest_distance", "mean", "spread", "centre"]
    tree["learnt/image"] = two_kinds["learnt/image"].drop_vars(added).drop_attrs()
    tree["estimates"] = two_kinds.estimates.drop_vars("n_spots").drop_attrs()
    del tree["rasters"]
    settings = {
        "model": {"name": "upsampling", "encoder": two_kinds.settings["model"]["encoder"], "of": "kind"},
        "kind": "upsampling",
        "key": "kind_upsampled",
        "are_labels": True,
        "side": 8,
        "seems_reversed": [False],
        "microns_per_pixel": 2.0,
    }
    other = two_tissues(1, lambda x: 1 + (x > 650))
    sm.tl.transfer(other, sm.Fit(tree, settings))
    obs = other["table"].obs
    assert (obs["kind_predicted"].astype(str) == obs["kind"].astype(str)).mean() > 0.93


def test_maps_end_where_the_tissue_does():
    data = two_tissues(0, lambda x: 1 + (x > 650))
    spots = data["table"].obsm["spatial"]
    edge = spots[:, 1].max() + 28
    pixels = data["image"].to_numpy().copy()
    pixels[:, int(edge / 2) :] = 245
    data["image"].data = data["image"].data * 0 + pixels
    sm.tl.upsample(data, "kind")
    points, _ = drawn(data["kind_upsampled_labels"])
    assert points[:, 1].max() < edge + 16  # One square.
    assert KDTree(points).query(np.add(spots, [50, 0]))[0][spots[:, 0] < 1_000].max() < 16


def test_the_maps_are_saved_and_never_taken_for_the_slide(learnt, tmp_path):
    data, _, _ = learnt
    sm.write(data, tmp_path / "store.zarr")
    back = sm.read(tmp_path / "store.zarr")
    np.testing.assert_array_equal(back["kind_upsampled"], data["kind_upsampled"])
    assert list(back["kind_upsampled"]["c"].to_numpy()) == ["T/NK", "b", "c"]
    pd.testing.assert_frame_equal(sm.get.upsampled(back, "kind"), sm.get.upsampled(data, "kind"))
    assert [picture.name for picture in sm.Tissue.of(back).images()] == ["image"]
    titles = [ax.get_title() for ax in sm.pl.upsampled(back, "modules")]
    plt.close("all")
    assert "image detail" in titles[1]
    assert "interpolation only" in titles[2]


def test_genes_missing_values_and_the_order_of_rows(learnt):
    data, _ = patchwork(0)
    table = data["table"][::-1].copy()
    data["table"] = table
    sm.tl.upsample(data, n_jobs=1)
    np.testing.assert_allclose(data["modules_upsampled"], learnt[0]["modules_upsampled"], atol=0.02)
    table.obs.loc[table.obs_names[:30], "kind"] = np.nan
    sm.tl.upsample(data, "kind")
    assert np.nanmax(np.abs(data["kind_upsampled"])) < 2
    table.obs["flat"] = 0.1
    sm.tl.upsample(data, "flat")
    np.testing.assert_allclose(drawn(data["flat_upsampled"])[1], 0.1, rtol=1e-5)
    sm.tl.upsample(data, ["gene3", "GENE1"])
    assert sm.get.upsampled(data, "genes")["map"].tolist() == ["gene3", "gene1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"key": "domains"}, "Run sm.tl.modules or sm.tl.domains"),
        ({"key": ["nothing"]}, "no gene 'nothing'"),
        ({"microns_per_pixel": 0.3}, "Upsampling is for spots"),
        ({"encoder": "nothing"}, "No encoder is called"),
    ],
)
def test_bad_input_is_refused(learnt, arguments, message):
    with pytest.raises(sm.InputError, match=message):
        sm.tl.upsample(learnt[0], **arguments)


def test_a_saved_fit_writes_its_rasters_under_any_key(learnt, tmp_path):
    data, _, _ = learnt
    fresh, _ = patchwork(0)
    sm.fit(fresh, sm.models.Upsampling("kind")).save(tmp_path / "fit")
    assert list(fresh.images) == ["image"]
    sm.Fit.load(tmp_path / "fit").annotate(fresh, "fine")
    for found, wanted in zip(drawn(fresh["fine_upsampled"]), drawn(data["kind_upsampled"]), strict=True):
        np.testing.assert_array_equal(found, wanted)
    np.testing.assert_array_equal(fresh["fine_upsampled_labels"], data["kind_upsampled_labels"])
    pd.testing.assert_frame_equal(sm.get.upsampled(fresh, "fine"), sm.get.upsampled(data, "kind"))
    fresh["taken_upsampled"] = data["image"].copy()
    with pytest.raises(sm.InputError, match="already names another element"):
        sm.Fit.load(tmp_path / "fit").annotate(fresh, "taken")


@pytest.fixture(scope="module")
def section_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sections")
    for seed in (0, 1):
        table = sm.datasets.tissue(64, 20, rng=seed)
        images = {"hires": sm.datasets.he_image(sm.datasets.nuclei(table, 30), 4)}
        table.uns["spatial"] = {"a": {"images": images, "scalefactors": {"tissue_hires_scalef": 0.25}}}
        table.write_h5ad(folder / f"s{seed}.h5ad")
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def two_sections(section_files):
    both = sm.read(section_files)
    return both, sm.tl.upsample(both, "true_domain")


def test_sections_share_one_fit_and_get_a_raster_each(two_sections, section_files):
    both, fit = two_sections
    assert sorted(both.labels) == ["true_domain_upsampled_labels_s0", "true_domain_upsampled_labels_s1"]
    assert list(get_transformation(both["true_domain_upsampled_s1"], get_all=True)) == ["s1"]
    table = anndata.read_h5ad(section_files[1])
    sm.tl.transfer(table, fit)
    assert np.mean(table.obs["true_domain_predicted"] == table.obs["true_domain"]) > 0.8


def test_the_parts_of_a_cohort_combine_into_the_same_tables(two_sections, section_files, tmp_path):
    both, whole = two_sections
    tables = []
    for name, file in zip(["s0", "s1"], section_files, strict=True):
        part = sm.read(file)
        part["table"].uns[PART_KEY] = name
        labels = part["table"].obs["true_domain"]
        if name == "s1":
            part["table"].obs["true_domain"] = labels.where(labels != labels.cat.categories[0])
        sm.tl.upsample(part, "true_domain").save(tmp_path / name)
        assert list(part.labels) == [f"true_domain_upsampled_labels_{name}"]
        assert list(part[f"true_domain_upsampled_{name}"]["c"]) == list(labels.cat.categories)
        tables.append(sm.get.upsampled(part))
    combined = whole.model.combine((sm.Fit.load(tmp_path / name) for name in ["s0", "s1"]), None)
    assert combined["raster"].equals(whole.estimates["raster"])
    cohort = both["table"].copy()
    slots.write(sm.Tissue.of(cohort), "true_domain_upsampled", combined, whole.settings)
    for by_section in (False, True):
        found, small = (sm.get.upsampled(data, by_section=by_section) for data in (cohort, both))
        assert found.dtypes.equals(small.dtypes)
        assert found.filter(["section", "map"]).equals(small.filter(["section", "map"]))
    pd.testing.assert_frame_equal(found[found["section"] == "s0"].drop(columns="section"), tables[0])
    first, second = (table["r_held_out"] for table in tables)
    n_second = part["table"].obs["true_domain"].count()
    pooled = sm.get.upsampled(cohort)["r_held_out"]
    np.testing.assert_allclose(pooled[1:], ((64 * first + n_second * second) / (64 + n_second))[1:])
    assert pooled[0] == pytest.approx(first[0])  # The second part lacks that label.


def test_sections_that_lie_over_each_other_are_inherited():
    one = sm.datasets.tissue(64, 20)
    table = anndata.concat({"a": one, "b": one}, label="slice", index_unique="-")
    data = slide_of(table, sm.datasets.he_image(sm.datasets.nuclei(one, 30), 4), 4)
    sm.tl.distance(data, "domain 1", groupby="true_domain", section_key="slice")
    sm.tl.upsample(data, "distance")
    assert list(data.images) == ["image", "distance_upsampled_a", "distance_upsampled_b"]


def test_other_constants_are_used_and_recorded(section_files):
    data = sm.read(section_files[0])
    fit = sm.fit(data, sm.models.Upsampling("true_domain", preset=replace(DEFAULTS, n_rectifiers=8)))
    assert fit["learnt/image"].sizes["rectifier"] == 8
    assert sm.fit(data, fit.settings["model"]).estimates.equals(fit.estimates)


def test_the_regression_matches_dense_gaussian_processes():
    random = np.random.default_rng(0)
    points, features = random.uniform(0, 6, (30, 2)), random.normal(size=(30, 4)) / 2
    values = features @ random.normal(size=(4, 1)) + random.normal(size=(30, 1))
    blocks = compact_blocks(points, np.arange(30), 20)
    same_block = np.equal.outer(*[np.isin(np.arange(30), blocks[0])] * 2)
    y, found = values[:, 0], beside_interpolation(features, values, points, blocks, DEFAULTS)
    evidences = []
    for variances, regression in zip([(0,), DEFAULTS.image_variances], found, strict=True):
        evidence, errors, weights = [], [], []
        for length in DEFAULTS.ranges:
            scaled = np.sqrt(3) * cdist(points, points) / length
            for noise in DEFAULTS.noise_shares:
                space = (1 - noise) * (1 + scaled) * np.exp(-scaled) * same_block + noise * np.eye(30)
                for variance in variances:
                    both = space + variance * features @ features.T
                    scale = y @ np.linalg.solve(both, y) / 30
                    evidence.append(multivariate_normal.logpdf(y, cov=scale * both))
                    errors.append(y[0] - both[0, 1:] @ np.linalg.solve(both[1:, 1:], y[1:]))
                    weights.append(variance * features.T @ np.linalg.solve(both, y))
        shares = np.exp(evidence - logsumexp(evidence))
        assert regression.left_out[0, 0] == pytest.approx(shares @ errors)
        np.testing.assert_allclose(regression.weights[:, 0], shares @ weights, atol=1e-9)
        evidences.append(logsumexp(evidence) - np.log(len(evidence)))
    assert found[1].evidence - found[0].evidence == pytest.approx(evidences[1] - evidences[0])


@given(st.integers(1, 200), st.integers(1, 50))
def test_blocks_hold_each_spot_once(n, most):
    blocks = compact_blocks(np.random.default_rng(n).integers(0, 5, (n, 2)), np.arange(n), most)
    assert sorted(np.concatenate(blocks)) == list(range(n))
    assert 0 < min(map(len, blocks)) <= max(map(len, blocks)) <= most

import io

import anndata
import numpy as np
import pandas as pd
import pytest
import spatialdata
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree
from spatialdata.models import Image2DModel

import spatialmodel as sm
from spatialmodel.histology import ImageTooCoarse, Misaligned, Morphology, UnknownScale, find_nuclei
from spatialmodel.histology.slide import Slide, Window, as_rgb
from spatialmodel.histology.stains import measure_staining


@pytest.fixture(scope="module")
def truth():
    return sm.datasets.nuclei(sm.datasets.tissue(16, 10, n_domains=3), 25)


@pytest.fixture(scope="module")
def image(truth):
    return sm.datasets.he_image(truth)


@pytest.fixture(scope="module")
def found(image):
    return find_nuclei(image, "morphology", 1.0)


def twins(found, truth, scale=1.0, within=1.5):
    """Check that two sets are the same nuclei, and return `truth` in the order of `found`."""
    distance, nearest = KDTree(truth[["x", "y"]]).query(found[["x", "y"]] * scale)
    assert len(found) == len(truth) == len(set(nearest))
    assert distance.max() < within
    return truth.iloc[nearest].reset_index(drop=True)


def alone(image, **options):
    return spatialdata.SpatialData(images={"he": Image2DModel.parse(image, dims=("y", "x", "c"), **options)})


def with_hot_pixels(image, value):
    image[::50, ::50] = value
    return image


def compressed(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=90)
    return np.asarray(Image.open(file))


class Dots(sm.NucleiClassifier):
    def classify(self, tile, microns_per_pixel):
        row, column = np.nonzero(tile[..., 1] < 100)
        return column + 0.5, row + 0.5, ["dot"] * len(row)


def test_drawn_nuclei_are_found_and_named_for_their_look(found, truth):
    true = twins(found, truth)
    assert np.abs((found[["x", "y"]] - true[["x", "y"]]).mean()).max() < 0.05
    names = found["nucleus_class"].astype(str)
    for kind, words in {"lymphocyte": "small round", "tumour": "large round", "stroma": "elongated"}.items():
        assert names[true["nucleus_class"] == kind].str.contains(words).mean() > 0.9


@given(
    st.sets(st.tuples(st.integers(0, 149), st.integers(0, 99)), min_size=1), st.sampled_from([32, 64, 100])
)
def test_each_nucleus_is_counted_once(dots, tile_size):
    dots |= {(63, 31), (64, 64), (0, 0), (149, 99)}
    image = np.full((100, 150, 3), 250, np.uint8)
    image[tuple(np.transpose(list(dots))[::-1])] = 60
    found = find_nuclei(image, Dots(), 1.0, tile_size=tile_size, n_jobs=1)
    assert sorted(zip(found["x"] - 0.5, found["y"] - 0.5, strict=True)) == sorted(dots)


def test_tile_size_and_threads_do_not_matter(image, found):
    tiled = find_nuclei(image, "morphology", 1.0, tile_size=160, n_jobs=2)
    assert twins(tiled, found, within=0.01)["nucleus_class"].equals(tiled["nucleus_class"])


def test_tiles_run_on_a_cluster(image, found):
    from distributed import Client

    data = alone(image, chunks=200)
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        sm.pp.nuclei(data, microns_per_pixel=1.0, client=client)
    pd.testing.assert_frame_equal(data["nuclei"].compute(), found, check_like=True, check_categorical=False)


@pytest.mark.parametrize("size", [(211, 97), (900, 700)])
def test_resampled_windows_agree_with_the_whole(image, size):
    slide = Slide(image.transpose(2, 0, 1), size)
    whole = np.asarray(Image.fromarray(image).resize(size, Image.Resampling.LANCZOS), int)
    assert np.abs(slide.read(Window(64, 32, size[0], 90)) - whole[32:90, 64:]).max() <= 1


@pytest.mark.parametrize(
    "convert",
    [
        lambda rgb: np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)]),
        lambda rgb: rgb.astype(np.uint16) * 257,
        lambda rgb: (rgb * (4_095 / 255)).astype(np.uint16),
        lambda rgb: rgb / 255,
        lambda rgb: np.dstack([rgb * (4_095 / 255), np.full(rgb.shape[:2], 65_535)]).astype(np.uint16),
        Image.fromarray,
        np.ndarray.tolist,
    ],
    ids=["rgba", "16 bit", "12 bit", "float", "wide alpha", "PIL", "lists"],
)
def test_pixel_formats(image, found, convert):
    twins(find_nuclei(convert(image), "morphology", 1.0), found, within=0.01)


@pytest.mark.parametrize(
    ("dtype", "white", "hot"), [("f8", 1, 1.05), ("f8", 1, np.inf), ("f4", 255, 262), ("u2", 4_095, 65_535)]
)
def test_hot_pixels_do_not_set_the_scale(image, found, dtype, white, hot):
    spotted = with_hot_pixels((image * (white / 255)).astype(dtype), hot)
    twins(find_nuclei(spotted, "morphology", 1.0), found, within=0.25)


def test_an_exposure_between_the_usual_ranges_is_stretched(image, found):
    dim = image * np.uint16(70)
    twins(find_nuclei(dim, "morphology", 1.0), found, within=0.25)
    assert np.median(np.abs(as_rgb(dim.transpose(2, 0, 1)) - image.astype(int))) < 6


def test_a_palette_image_is_read_as_colours(image, truth):
    twins(find_nuclei(Image.fromarray(image).quantize(), "morphology", 1.0), truth)


@pytest.mark.parametrize("wrong", ["slide.png", None, np.ones(5), np.ones((0, 5, 3)), np.full((5, 5), "a")])
def test_what_is_no_image_is_refused(wrong):
    with pytest.raises(sm.InputError, match="An image is"):
        find_nuclei(wrong, "morphology", 1.0)


@pytest.mark.parametrize("sheer", [False, True])
@pytest.mark.parametrize("colour", [(20, 50, 150), (20, 110, 80), (25, 25, 30), (60, 20, 110), (2, 2, 2)])
def test_ink_is_not_counted_and_hides_no_nuclei_elsewhere(image, found, colour, sheer):
    inked = image.copy()
    inked[203:283] = image[203:283] * np.divide(colour, 255) if sheer else colour
    points = find_nuclei(compressed(inked), "morphology", 1.0, n_jobs=1)
    assert not points["y"].between(203, 283).any()
    clear = found[~found["y"].between(185, 301)]
    assert sm.histology.count_matches(points[["x", "y"]], clear[["x", "y"]], 1.5) == len(clear)


def test_a_wide_dark_area_does_not_set_the_staining(image):
    folded = image.copy()
    folded[200:230] //= 8
    clean, strength = (measure_staining([one], 1.0).intensity for one in (image, folded))
    assert strength == pytest.approx(clean, rel=0.1)


def test_packed_navy_nuclei_are_not_ink():
    rng = np.random.default_rng(0)
    centres = 6.5 * np.indices((30, 30)).reshape(2, -1).T + 3 + rng.normal(0, 0.4, (900, 2))
    distance = KDTree(centres).query(np.indices((390, 390)).T / 2)[0]
    packed = np.where(distance[..., None] < 2.9, (20, 48, 100), (110, 100, 170))
    packed = ndimage.gaussian_filter(packed, (1, 1, 0)).astype(np.uint8)
    assert (
        len(find_nuclei(np.pad(packed, ((0, 400), (0, 0), (0, 0)), constant_values=235), "morphology", 0.5))
        > 850
    )


def test_the_edge_of_compressed_fill_has_no_nuclei(image, truth):
    framed = Image.fromarray(np.pad(image, ((30, 30), (30, 30), (0, 0)), constant_values=245))
    turned = compressed(np.asarray(framed.rotate(20, Image.Resampling.BICUBIC, expand=True)))
    whole, tiled = (find_nuclei(turned, "morphology", 1.0, tile_size=size) for size in (1_024, 160))
    assert len(whole) == len(truth)
    twins(tiled, whole, within=0.01)


@pytest.mark.parametrize(("width", "value"), [(3, 2), (100, 8), (600, 2)])
def test_near_black_borders(image, truth, width, value):
    padded = np.pad(image, ((width, width), (width, width), (0, 0)), constant_values=value)
    points = find_nuclei(padded, "morphology", 1.0, n_jobs=1)
    twins(points[["x", "y"]] - width, truth)


@pytest.mark.parametrize(
    "convert",
    [
        lambda glow: np.dstack([0 * glow, 0 * glow, 255 * glow]).astype(np.uint8),
        lambda glow: (2 + 250 * glow).astype(np.uint8),
        lambda glow: (500 + 5_000 * glow).astype(np.uint16),
        lambda glow: with_hot_pixels(0.02 + 0.6 * glow, 1.05),
    ],
    ids=["blue on black", "grey", "16 bit", "float"],
)
def test_fluorescence_is_refused(image, convert):
    glow = ((200 - image[..., 0].astype(float)) / 130).clip(0, 1)
    with pytest.raises(sm.InputError, match="fluorescence"):
        find_nuclei(convert(glow), "morphology", 1.0)


def test_grey_images_and_unscanned_borders(image, truth):
    padded = np.pad(image, ((0, 100), (0, 100), (0, 0)))
    twins(find_nuclei(padded, "morphology", 1.0), truth)
    grey = find_nuclei(np.asarray(Image.fromarray(image).convert("L")), "morphology", 1.0)
    assert sm.histology.count_matches(grey[["x", "y"]], truth[["x", "y"]], 2) > 0.9 * max(
        len(truth), len(grey)
    )


@pytest.mark.parametrize(
    ("colour", "noise"), [((255, 255, 255), 0), ((0, 0, 0), 0), ((225, 222, 228), 4), ((225, 160, 200), 4)]
)
def test_no_nuclei_are_invented_on_a_blank_tile(colour, noise):
    blank = np.random.default_rng(0).normal(colour, noise, (300, 300, 3)).clip(0, 255).astype(np.uint8)
    data = alone(blank)
    sm.pp.nuclei(data, microns_per_pixel=0.7)
    assert len(data["nuclei"].compute()) == 0


def test_touching_nuclei_are_split():
    chain = pd.DataFrame({"x": 40 + 5.6 * np.arange(5), "y": 40.0, "nucleus_class": "lymphocyte"})
    image = sm.datasets.he_image(chain, 0.25)
    assert ndimage.label(image[..., 0] < 190)[1] < 5
    twins(find_nuclei(image, "morphology", 0.25), chain, 0.25)


def test_a_pyramid_gives_points_in_its_finest_pixels(truth):
    data = alone(sm.datasets.he_image(truth, 0.25), scale_factors=[2, 2, 2])
    sm.pp.nuclei(data, microns_per_pixel=0.25)
    twins(data["nuclei"].compute(), truth, 0.25)


def test_from_image_to_composition_with_the_scale_from_the_spots(tmp_path):
    section = sm.datasets.tissue(25, 10)
    data = sm.datasets.slide(section, microns_per_pixel=0.8)
    del data["table"].uns["microns_per_unit"]
    barcodes = np.random.default_rng(0).choice(list("ACGT"), (25, 16))
    data["table"].obs_names = ["".join(letters) + "-1" for letters in barcodes]
    sm.pp.nuclei(data)
    sm.write(data, tmp_path / "slide.zarr")
    data = spatialdata.read_zarr(tmp_path / "slide.zarr")
    sm.pp.composition(data)
    sm.pp.composition(data, "true_nuclei", key_added="truth")
    assert np.abs(data["table"].obs.eval("n_nuclei - truth_n_nuclei")).mean() < 0.3


def test_each_section_uses_its_own_image(tmp_path):
    sections = [sm.datasets.tissue(9, 10, layout="square", rng=seed) for seed in range(2)]
    truths = [sm.datasets.nuclei(section, number) for section, number in zip(sections, (8, 20), strict=True)]
    for name, section, truth in zip("ab", sections, truths, strict=True):
        section.write_h5ad(tmp_path / f"{name}.h5ad")
        Image.fromarray(sm.datasets.he_image(truth)).save(tmp_path / f"{name}.png")
    data = sm.read(
        [tmp_path / f"{name}.h5ad" for name in "ab"], image=[tmp_path / f"{name}.png" for name in "ab"]
    )
    sm.pp.nuclei(data, microns_per_pixel=1.0)
    sm.pp.composition(data)
    (table,) = data.tables.values()
    np.testing.assert_allclose(
        table.obs["n_nuclei"].to_numpy().reshape(2, 9).sum(axis=1), [len(t) for t in truths], rtol=0.1
    )


@pytest.mark.parametrize("name", ["dlpfc_151673", "her2_A1", "st_mob_rep12"])
def test_coarse_images_give_no_nuclei(shared, section, name):
    path = shared / "data" / "sections" / name
    data = sm.read(f"{path}.h5ad", image=f"{path}.jpg", image_scale=section(name).uns["image_scale"])
    with pytest.raises(ImageTooCoarse, match="too coarse"):
        sm.pp.nuclei(data)
    assert not data.points


def test_a_downscaled_image_without_its_scale_is_refused(shared):
    path = shared / "data" / "sections" / "dlpfc_151673"
    with pytest.raises(sm.InputError, match="image_scale"):
        sm.pp.nuclei(sm.read(f"{path}.h5ad", image=f"{path}.jpg"))


def test_mistakes_are_named(image):
    data = sm.datasets.slide(sm.datasets.tissue(16, 10, layout="square"))
    del data["table"].uns["microns_per_unit"]
    for unknown in (data, alone(image)):
        with pytest.raises(UnknownScale, match="microns_per_pixel"):
            sm.pp.nuclei(unknown)
    with pytest.raises(sm.InputError, match="another element"):
        sm.pp.nuclei(data, microns_per_pixel=1.0, key_added="locations")
    with pytest.raises(sm.InputError, match="needs a SpatialData"):
        sm.pp.nuclei(anndata.AnnData(np.ones((2, 2))))
    with pytest.raises(sm.InputError, match="fluorescence"):
        find_nuclei(1 + (255 - image) // 4, "morphology", 1.0)
    data["image"] = data["image"][:, :120, :120]
    with pytest.raises(Misaligned, match="lie on the image"):
        sm.pp.nuclei(data)


def test_a_classifier_that_breaks_its_contract_is_named(image):
    class Ragged(sm.NucleiClassifier):
        def classify(self, tile, microns_per_pixel):
            return [1.0], [1.0, 2.0], ["a"]

    with pytest.raises(sm.InputError, match="Ragged must return"):
        find_nuclei(image, Ragged(), 1.0)


@pytest.mark.parametrize("merged", [{}, {"tumour": "stroma"}])
def test_training_saving_and_loading(image, truth, tmp_path, merged):
    truth = truth.assign(
        nucleus_class=truth["nucleus_class"].astype(str).replace({"lymphocyte": "T/NK", **merged})
    )
    Image.fromarray(image).save(tmp_path / "tile.png")
    truth[truth["x"] < 280].to_csv(tmp_path / "tile.csv", index=False)
    trained = Morphology().train(sm.histology.read_tiles(tmp_path), 1.0)
    trained.save(tmp_path / "model")
    found = find_nuclei(image, Morphology(tmp_path / "model"), 1.0)
    right = twins(found, truth)["nucleus_class"] == found["nucleus_class"].astype(str)
    assert right[found["x"] > 280].mean() > 0.93
    with pytest.raises(sm.InputError, match="not a saved classifier"):
        trained.save(tmp_path / "tile.csv")


def test_a_pickle_is_not_loaded(tmp_path):
    np.savez(tmp_path / "model.npz", morphology_format=1, classes=np.array([{}], dtype=object))
    with pytest.raises(sm.InputError, match="pickle"):
        Morphology(tmp_path / "model.npz")


@pytest.mark.parametrize(("pattern", "least"), [("nucls/*.png", 0.80), ("consep/test_*.jpg", 0.68)])
def test_detection_on_real_tiles(shared, pattern, least):
    matched = total = 0
    for tile, marked, _ in sm.histology.read_tiles(sorted((shared / "data" / "nuclei").glob(pattern))):
        points = find_nuclei(tile, "morphology", 0.25, n_jobs=1)[["x", "y"]]
        matched += sm.histology.count_matches(points, marked[["x", "y"]], 12)
        total += len(points) + len(marked)
    assert 2 * matched / total >= least


def test_matches_are_one_to_one_and_as_many_as_can_be():
    assert sm.histology.count_matches(np.array([[0, 0], [0.1, 0]]), np.array([[0, 0]]), 1) == 1
    assert sm.histology.count_matches(np.array([[0, 0], [1, 0]]), np.array([[0.1, 0], [-0.9, 0]]), 1) == 2

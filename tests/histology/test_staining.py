"""Slides as laboratories really stain them."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

import spatialmodel as sm
from spatialmodel.histology import count_matches, find_nuclei
from spatialmodel.histology.morphotypes import morphotypes


@pytest.fixture(scope="module")
def slide():
    truth = sm.datasets.nuclei(sm.datasets.tissue(49, 10, n_domains=3), 15)
    return truth, sm.datasets.he_image(truth)


@pytest.fixture(scope="module")
def real(shared):
    return sm.histology.read_tiles(sorted((shared / "data" / "nuclei" / "monuseg").glob("*.jpg"))[:2])


def test_a_faded_half_keeps_its_nuclei_and_their_classes(slide):
    _, image = slide
    faded, half = image.copy(), image.shape[1] // 2
    faded[:, half:] = 245 * (image[:, half:] / 245) ** 0.6
    even, uneven = (find_nuclei(own, "morphology", 1).query(f"x > {half}") for own in (image, faded))
    assert count_matches(even[["x", "y"]], uneven[["x", "y"]], 2) > 0.95 * max(len(even), len(uneven))
    before, after = (found["nucleus_class"].value_counts(normalize=True) for found in (even, uneven))
    assert before.sub(after, fill_value=0).abs().max() < 0.1
    in_small_tiles = find_nuclei(faded, "morphology", 1, tile_size=256).query(f"x > {half}")
    assert count_matches(in_small_tiles[["x", "y"]], uneven[["x", "y"]], 0.1) == len(uneven)


@pytest.mark.parametrize("black", [(0, 0, 0), (12, 12, 12), (45, 38, 36)])
def test_carbon_is_not_nuclei(slide, black):
    truth, image = slide
    random = np.random.default_rng(0)
    places = random.uniform(100, 600, (2_000, 2))
    places = places[KDTree(truth[["x", "y"]]).query(places)[0] > 13][:100]
    granules = (places[:, None] + random.normal(0, 1.5, (100, 8, 2))).reshape(-1, 2).astype(int)
    sooty = np.zeros(image.shape[:2], bool)
    sooty[granules[:, 1], granules[:, 0]] = True
    dirty = np.where(ndimage.binary_dilation(sooty)[..., None], np.uint8(black), image)
    found = find_nuclei(dirty, "morphology", 1)[["x", "y"]]
    assert count_matches(found, places, 5) < 10
    assert count_matches(found, truth[["x", "y"]], 3) > 0.97 * len(truth)


def test_opencvs_order_of_channels_is_refused(slide, real):
    for image, scale in [(slide[1], 1), *((tile.image, 0.25) for tile in real)]:
        with pytest.raises(sm.InputError, match="OpenCV"):
            find_nuclei(image[..., ::-1], "morphology", scale)


def test_tissue_full_of_blood_is_not_taken_for_reversed_channels(slide):
    truth, image = slide
    cells = ndimage.binary_dilation(np.random.default_rng(0).random(image.shape[:2]) < 0.004, iterations=3)
    bloody = np.where(cells[..., None] & (image[..., :1] > 200), np.uint8([185, 30, 55]), image)
    found = find_nuclei(bloody, "morphology", 1)[["x", "y"]]
    assert count_matches(found, truth[["x", "y"]], 3) > 0.9 * max(len(truth), len(found))


def test_a_faded_half_keeps_its_appearance():
    sdata = sm.datasets.slide(sm.datasets.tissue(64, 10), 20)
    sm.pp.appearance(sdata, key_added="even")
    pixels = sdata["image"].to_numpy().copy()
    half = pixels.shape[2] // 2
    pixels[..., half:] = 245 * (pixels[..., half:] / 245) ** 0.6
    sdata["image"].data = sdata["image"].data * 0 + pixels
    sm.pp.appearance(sdata, key_added="faded")
    found = sdata["table"].obsm
    change = (found["faded"] - found["even"])[found["spatial"][:, 0] > half + 60]
    assert np.abs(change.mean(axis=0)).mean() < 0.25


@pytest.mark.parametrize("n_types", [1, 2, 5, 8, 50])
def test_a_nucleus_has_the_same_class_whatever_the_others_are(n_types):
    features = np.random.default_rng(0).normal([3.4, 0.45, 0.7], 0.25, (500, 3))
    names = morphotypes(features, n_types)
    assert len(set(names)) == min(n_types, 8)
    large = features[:, 0] > 3.6
    assert (morphotypes(features[large], n_types) == names[large]).all()

"""Real sections whose right half is faded by calculation."""

from functools import cache

import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree

from spatialmodel.core.runtime import Runtime
from spatialmodel.histology import find_nuclei, read_tiles
from spatialmodel.histology.overview import overview_of
from spatialmodel.histology.scans import Scan

SCALE = 0.69
DYES = np.float32([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
BOXES = {
    "her2_B4": (2_759, 6_346, 4_759, 7_046),
    "her2_C2": (5_400, 5_700, 6_800, 6_400),
    "her2_C4": (3_316, 4_026, 5_316, 4_726),
}


def without_haematoxylin(light):
    amount = -np.log(light.clip(0.004)) @ np.linalg.pinv(DYES)[:, :1]
    return light * np.exp(0.4 * amount.clip(0) * DYES[0])


FADINGS = {
    "both dyes at 60%": lambda light: light**0.6,
    "both dyes at 40%": lambda light: light**0.4,
    "haematoxylin at 60%": without_haematoxylin,
    "haze at 80%": lambda light: 0.2 + 0.8 * light,
    "haze at 60%": lambda light: 0.4 + 0.6 * light,
}


def half_faded(image, fading):
    half = image.shape[1] // 2
    faded = image.copy()
    faded[:, half:] = (245 * FADINGS[fading](image[:, half:] / np.float32(245))).round().clip(0, 255)
    return faded


@pytest.fixture(scope="module")
def image_of(shared):
    @cache
    def read(name):
        if name == "monuseg":
            tile = read_tiles(sorted((shared / "data" / "nuclei" / "monuseg").glob("*.jpg"))[3])[0].image
            small = np.asarray(Image.fromarray(tile).resize((362, 362), Image.Resampling.BOX))
            return np.pad(small, ((0, 0), (0, 3 * 362), (0, 0)), mode="symmetric")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Image, "MAX_IMAGE_PIXELS", None)
            with Image.open(shared / "data" / "sections" / f"{name}.jpg") as scan:
                return np.asarray(scan.crop(BOXES[name]))

    return read


@pytest.mark.parametrize(
    ("name", "fadings"),
    [
        ("her2_B4", ["haematoxylin at 60%", "haze at 80%"]),
        ("her2_C2", ["both dyes at 60%", "both dyes at 40%"]),
        ("her2_C4", ["haematoxylin at 60%", "haze at 60%"]),
        ("monuseg", ["haematoxylin at 60%"]),
    ],
)
def test_under_a_fifth_of_the_nuclei_change_class(image_of, name, fadings):
    image = image_of(name)
    even = find_nuclei(image, "morphology", SCALE, n_jobs=1).query(f"x > {image.shape[1] // 2}")
    if name != "monuseg":
        assert even["nucleus_class"].value_counts(normalize=True).between(0.05, 0.5).sum() == 5
    for fading in fadings:
        uneven = find_nuclei(half_faded(image, fading), "morphology", SCALE, n_jobs=1)
        distance, twin = KDTree(uneven[["x", "y"]]).query(even[["x", "y"]])
        changed = even["nucleus_class"].to_numpy(str) != uneven["nucleus_class"].to_numpy(str)[twin]
        assert np.mean(distance < 4) > 0.95, fading
        assert changed[distance < 4].mean() < 0.2, fading


@pytest.mark.parametrize("name", ["her2_B4", "monuseg"])
def test_pale_stroma_and_weak_staining_keep_their_hue(image_of, name):
    for image in (image_of(name), half_faded(image_of(name), "both dyes at 60%")):
        scan = Scan(name, [image.transpose(2, 0, 1)], SCALE, np.eye(3))
        corrections = overview_of(scan, Runtime.create(0, 1)).normalisation.corrections
        assert [correction.restore.__name__ for correction in corrections] == ["restore_both_dyes"]

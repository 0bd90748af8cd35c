from dataclasses import dataclass

import anndata
import numpy as np
import pytest
from PIL import Image
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from spatialdata import SpatialData
from spatialdata.models import Image2DModel
from spatialdata.transformations import Scale

import spatialmodel as sm


def with_image(table, pixels, scale):
    """An AnnData with an image where scanpy keeps it."""
    table = table.copy()
    table.uns["spatial"] = {
        "a": {"images": {"hires": pixels}, "scalefactors": {"tissue_hires_scalef": scale}}
    }
    return table


def appearance(table, pixels, scale, **arguments):
    table = with_image(table, pixels, scale)
    sm.pp.appearance(table, **arguments)
    return table.obsm["appearance"]


@pytest.fixture(scope="module")
def slide():
    table = sm.datasets.tissue(150, 20, n_domains=3)
    return table, sm.datasets.he_image(sm.datasets.nuclei(table, 40), 2)


@dataclass(frozen=True)
class Red(sm.Encoder):
    def encode(self, tile, side):
        return np.asarray(Image.fromarray(tile[..., 0].astype(np.float32)).reduce(side))[..., None]


@pytest.mark.parametrize("shrink", [1, 8])
def test_appearance_tells_domains_apart_at_any_resolution(slide, shrink):
    table, pixels = slide
    found = appearance(table, np.asarray(Image.fromarray(pixels).reduce(shrink)), 0.5 / shrink)
    assert found.shape == (150, 72)
    order = np.random.default_rng(0).permutation(150)
    scores = cross_val_score(RidgeClassifier(10), found[order], table.obs["true_domain"].to_numpy()[order])
    assert scores.mean() > (0.8 if shrink == 1 else 0.6)


def test_a_location_gets_the_image_around_it_across_tiles(slide):
    table, _ = slide
    y, x = np.mgrid[:1_300, :1_700] + 0.5
    waves = np.repeat((150 + 40 * np.sin(x / 150) + 40 * np.cos(y / 200))[..., None], 3, axis=2)
    x, y = table.obsm["spatial"].T
    wanted = np.sin(x / 150) + np.cos(y / 200)
    found = appearance(table, waves.round().astype(np.uint8), 1, encoder=Red())[:, 0]
    np.testing.assert_allclose(found, (wanted - wanted.mean()) / wanted.std(), atol=0.03)


def test_bit_depth_alpha_rows_and_threads_change_nothing(slide):
    table, pixels = slide
    wanted = appearance(table, pixels, 0.5, n_jobs=1)
    np.testing.assert_array_equal(appearance(table, pixels, 0.5, n_jobs=2), wanted)
    rgba = np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])
    for other in (pixels.astype(np.uint16) * 257, pixels / 255, rgba):
        np.testing.assert_allclose(appearance(table[::-1], other, 0.5)[::-1], wanted, atol=1e-3)


def test_locations_off_the_image_have_none_and_a_blank_image_says_nothing(slide, caplog):
    table, pixels = slide
    found = appearance(table, pixels[:, :500], 0.5)
    x = table.obsm["spatial"][:, 0]
    assert np.isnan(found[x > 1_020]).all()
    assert np.isfinite(found[x < 1_000]).all()
    assert "on no image" in caplog.text
    assert not appearance(table, np.full_like(pixels, 240), 0.5).any()


def test_sections_are_standardised_apart(slide):
    table, pixels = slide
    both = anndata.concat({"a": table, "b": table}, label="library_id", index_unique="-")
    paler = (255 * (pixels / 255) ** 0.7).astype(np.uint8)
    images = {"a": pixels, "b": paler}
    both.uns["spatial"] = {
        key: with_image(table, value, 0.5).uns["spatial"]["a"] for key, value in images.items()
    }
    sm.pp.appearance(both)
    first, second = np.split(both.obsm["appearance"], 2)
    np.testing.assert_array_equal(first, appearance(table, pixels, 0.5))
    assert np.corrcoef(first.ravel(), second.ravel())[0, 1] > 0.85


def test_joined_inputs_still_know_what_describes_their_images(slide, tmp_path):
    table = with_image(*slide, 0.5)
    sm.pp.appearance(table, key_added="stain")
    del table.uns["spatial"]
    paths = [tmp_path / "a.h5ad", tmp_path / "b.h5ad"]
    for path in paths:
        sm.write(table, path)
    assert sm.Tissue.of(sm.read(paths)).appearances == ["stain"]


def test_bad_input_is_refused(slide):
    table, pixels = slide

    class Flat(sm.Encoder):
        def encode(self, tile, side):
            return np.zeros((3, 4))

    with pytest.raises(sm.InputError, match="no image"):
        sm.pp.appearance(table)
    with pytest.raises(sm.histology.Misaligned, match="image_scale"):
        appearance(table, pixels, 3)
    with pytest.raises(sm.InputError, match="Flat must return finite features"):
        appearance(table, pixels, 0.5, encoder=Flat())
    with pytest.raises(sm.InputError, match="already holds"):
        appearance(table, pixels, 0.5, key_added="true_modules")


def test_sections_in_one_coordinate_system_use_the_images_named_after_them(slide):
    table, pixels = slide
    both = anndata.concat({"a": table, "b": table}, label="library_id", index_unique="-")
    halved = {"global": Scale([2, 2], ("x", "y"))}
    images = {
        name: Image2DModel.parse(own, dims="yxc", transformations=dict(halved))
        for name, own in [("he_a", np.full_like(pixels, 240)), ("he_b", pixels)]
    }
    sm.pp.appearance(SpatialData(images=images, tables={"table": both}))
    first, second = np.split(both.obsm["appearance"], 2)
    assert not first.any()
    np.testing.assert_allclose(second, appearance(table, pixels, 0.5), atol=1e-4)

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image
from scipy.spatial import KDTree
from spatialmodel_deepnuclei import DeepNuclei, weights
from spatialmodel_deepnuclei.cli import main
from spatialmodel_deepnuclei.examples import Example, draw_batch
from spatialmodel_deepnuclei.network import Network
from spatialmodel_deepnuclei.training import hold_out

import spatialmodel as sm

SCALE = 0.5


def drawn(seed, side):
    """A square of dense synthetic tissue, and its nuclei in pixels."""
    nuclei = sm.datasets.nuclei(sm.datasets.tissue(16, 10, n_domains=3, rng=seed), 45, rng=seed)
    image = sm.datasets.he_image(nuclei, SCALE, rng=seed)[300 : 300 + side, 300 : 300 + side]
    nuclei[["x", "y"]] = nuclei[["x", "y"]] / SCALE - 300
    return image, nuclei[nuclei["x"].between(0, side) & nuclei["y"].between(0, side)]


def run(*arguments):
    return CliRunner().invoke(main, ["train", *map(str, arguments), "--microns-per-pixel", str(SCALE)])


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles")
    for seed in range(24):
        image, nuclei = drawn(seed, 64)
        Image.fromarray(image).save(folder / f"tile.{seed}.png")
        nuclei.to_csv(folder / f"tile.{seed}.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def trained(tiles, tmp_path_factory):
    out = tmp_path_factory.mktemp("out") / "weights"
    result = run(tiles, "--out", out, "--steps", 100)
    assert result.exit_code == 0, result.output
    return out


def test_a_trained_network_finds_and_types_unseen_nuclei(trained):
    image, truth = drawn(100, 300)
    found = sm.histology.find_nuclei(image, {"name": "deep", "weights": trained}, SCALE)
    matches = sm.histology.count_matches(found[["x", "y"]], truth[["x", "y"]], 3 / SCALE)
    assert 2 * matches / (len(found) + len(truth)) > 0.9
    nearest = KDTree(truth[["x", "y"]]).query(found[["x", "y"]])[1]
    assert np.mean(found["nucleus_class"].to_numpy() == truth["nucleus_class"].to_numpy()[nearest]) > 0.85
    assert sorted(path.name for path in trained.iterdir()) == ["config.json", "model.safetensors"]


def test_the_weights_are_as_readable_as_their_settings(trained):
    assert (trained / "model.safetensors").stat().st_mode == (trained / "config.json").stat().st_mode


def test_fluorescence_is_refused(trained):
    with pytest.raises(sm.InputError, match="fluorescence"):
        sm.histology.find_nuclei(1 + (255 - drawn(103, 128)[0]) // 4, DeepNuclei(trained), SCALE)


@pytest.mark.parametrize("n_blank", [0, 1, 40])
def test_blank_tiles_leave_nuclei_on_both_sides_of_the_split(n_blank):
    examples = [Example(i, np.ones((int(i < 2), 2)), None, None) for i in range(2 + n_blank)]
    for seed in range(50):
        held, used = hold_out(examples, np.random.default_rng(seed))
        assert [sum(len(example.points) for example in part) for part in (held, used)] == [1, 1]
        assert sorted(example.image for example in held + used) == list(range(len(examples)))


def test_tile_size_and_pickling_change_nothing(trained):
    image, _ = drawn(101, 320)
    classifier = DeepNuclei(trained, views=1)
    whole = sm.histology.find_nuclei(image, classifier, SCALE)
    tiled = sm.histology.find_nuclei(image, pickle.loads(pickle.dumps(classifier)), SCALE, tile_size=256)
    assert len(whole) == len(tiled) > 50
    np.testing.assert_allclose(whole[["x", "y"]], tiled[["x", "y"]], atol=0.01)


def test_eight_views_make_a_turned_tile_give_turned_nuclei(trained):
    image, _ = drawn(102, 96)
    classifier = DeepNuclei(trained, views=8)
    found, turned = classifier.classify(image, SCALE), classifier.classify(image.transpose(1, 0, 2), SCALE)
    assert len(found.x) > 3
    assert sorted(zip(found.x, found.y, strict=True)) == sorted(zip(turned.y, turned.x, strict=True))


def test_targets_stay_on_their_nuclei_when_crops_are_turned():
    image, inside = np.full((200, 240, 3), 255, np.uint8), np.zeros((200, 240), bool)
    image[96:104, 86:94], inside[96:104, 86:94] = 30, True
    batch = draw_batch(
        [Example(image, np.array([[90.0, 100.0]]), np.array([2]), inside)] * 8,
        0.4,
        0.4,
        np.random.default_rng(0),
    )
    on_peak = batch.centre[:, 0] > 0.9
    assert on_peak.any(dim=(1, 2)).all()
    assert (batch.images[:, 0, ::2, ::2][on_peak] < 0.5).all()
    assert (batch.inside[:, 0][on_peak] > 0.9).all()
    assert (batch.classes[on_peak] == 2).all()


def test_an_encoder_without_a_stage_at_stride_two():
    maps = Network("convnext_atto", 3, pretrained=False).eval()(torch.rand(1, 3, 50, 70))
    assert maps.classes.shape == (1, 3, 25, 35)


def test_weights_come_from_a_named_repository(trained, monkeypatch):
    monkeypatch.setattr(weights, "hf_hub_download", lambda repo, name: {"lab/nuclei": trained}[repo] / name)
    assert DeepNuclei("lab/nuclei").resolution(1.0) == pytest.approx(1 / 3)
    with pytest.raises(sm.InputError, match="Hugging Face gave no"):
        DeepNuclei("lab/other")


def test_what_is_not_our_weights_is_refused(trained, tmp_path):
    for source, cause in [
        (None, "needs weights"),
        (tmp_path / "none", "neither a folder"),
        (tmp_path, "does not exist"),
    ]:
        with pytest.raises(sm.InputError, match=cause):
            DeepNuclei(source)
    with pytest.raises(sm.InputError, match="holds no weights"):
        DeepNuclei("timm/resnet18.a1_in1k")
    copy = shutil.copytree(trained, tmp_path / "copy")
    (copy / "model.safetensors").write_bytes((trained / "model.safetensors").read_bytes()[:5000])
    with pytest.raises(sm.InputError, match="Cannot read"):
        DeepNuclei(copy)
    settings = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps({**settings, "encoder": f"local-dir:{tmp_path}"}))
    with pytest.raises(sm.InputError, match="no encoder"):
        DeepNuclei(copy)


def test_mistakes_give_one_line_and_write_nothing(tiles, trained, tmp_path):
    out, before = tmp_path / "weights", (trained / "model.safetensors").stat().st_mtime_ns
    for arguments, cause in [
        ((tiles, "--out", trained), "already exists"),
        ((tiles / "tile.0.png", "--out", out), "Too few tiles"),
        ((tiles, "--out", out, "--encoder", "resnet19"), "no encoder"),
    ]:
        result = run(*arguments)
        assert result.exit_code == 2
        assert cause in result.output
        assert result.output.count("\n") == 1
    assert not any(tmp_path.iterdir())
    assert (trained / "model.safetensors").stat().st_mtime_ns == before


def test_the_plugin_is_listed_without_importing_torch():
    code = "import sys, spatialmodel as sm; names = [part.name for part in sm.components()]; "
    code += "print('deep' in names, 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True", "False"]

import numpy as np
import pytest
import timm
import torch
from spatialmodel_deepnuclei import TimmEncoder
from spatialmodel_deepnuclei.network import Network

import spatialmodel as sm

RESNET = "timm/resnet18.a1_in1k"


def test_a_model_by_name_keeps_the_contract():
    sm.testing.check_encoder(TimmEncoder(RESNET))


def test_crops_are_laid_in_their_places():
    tile = np.full((30 * 16, 23 * 16, 3), 240, np.uint8)
    tile[21 * 16 : 22 * 16, 12 * 16 : 13 * 16] = 20
    first_stage = TimmEncoder(RESNET).encode(tile, 16)[..., :64]
    change = np.linalg.norm(first_stage - np.median(first_stage, axis=(0, 1)), axis=-1)
    assert np.unravel_index(change.argmax(), change.shape) == (21, 12)


def test_a_saved_fit_transfers_with_the_model_that_it_names(tmp_path):
    slides = [sm.datasets.slide(sm.datasets.tissue(49, 10, n_domains=3, rng=i), 40, 2, rng=i) for i in (0, 1)]
    sm.tl.upsample(slides[0], "true_domain", RESNET).save(tmp_path / "fit")
    sm.tl.transfer(slides[1], tmp_path / "fit")
    obs = slides[1]["table"].obs
    assert np.mean(obs["true_domain_predicted"] == obs["true_domain"]) > 0.7


@pytest.mark.parametrize("architecture", ["test_vit", "swin_tiny_patch4_window7_224"])
def test_a_transformer_from_a_folder(architecture, tmp_path):
    timm.models.save_for_hf(timm.create_model(architecture), tmp_path, safe_serialization=True)
    tile = np.random.default_rng(0).integers(0, 255, (5 * 8, 7 * 8, 3), np.uint8)
    features = TimmEncoder(str(tmp_path)).encode(tile, 8)
    assert features.shape[:2] == (5, 7)
    assert features.shape[2] >= 192


def test_an_unknown_model_is_named():
    with pytest.raises(sm.InputError, match="could not load 'resnet19'"):
        TimmEncoder("resnet19")


@pytest.mark.parametrize("encoder", ["vgg11", "dla34", "hrnet_w18_small"])
def test_the_nuclei_network_on_unusual_encoders_and_an_odd_tile(encoder):
    with torch.inference_mode():
        maps = Network(encoder, 3, pretrained=False).eval()(torch.rand(1, 3, 75, 110))
    assert maps.classes.shape == (1, 3, 38, 55)


def test_the_nuclei_network_refuses_a_transformer():
    with pytest.raises(sm.InputError, match="test_vit"):
        Network("test_vit", 3, pretrained=False)

import numpy as np
from skimage.color import hed2rgb
from spatialmodel_example import StainAmounts

import spatialmodel as sm


def test_the_encoder_keeps_its_contract():
    sm.testing.check_encoder(StainAmounts())


def test_appearance_follows_the_dab():
    sdata = sm.datasets.slide(sm.datasets.tissue(64, 10), microns_per_pixel=4)
    stains = np.zeros((*sdata["image"].shape[1:], 3))
    stains[..., 2] = np.linspace(0, 0.1, stains.shape[1])
    sdata["image"].data = sdata["image"].data * 0 + np.uint8(255 * hed2rgb(stains)).transpose(2, 0, 1)
    sm.pp.appearance(sdata, StainAmounts())
    table = sdata["table"]
    assert np.corrcoef(table.obsm["appearance"][:, 2], table.obsm["spatial"][:, 0])[0, 1] > 0.99

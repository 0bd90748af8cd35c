import numpy as np
import pytest
import torch
from spatialmodel_gpu import TorchVariationalBayes

import spatialmodel as sm

# pytest resets the filter that the plugin installs.
pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support is in beta")
ON_CPU = TorchVariationalBayes(device="cpu")


@pytest.mark.parametrize(
    ("n_locations", "n_planted", "preset"),
    [(900, 2, None), (144, 2, None), (900, 2, "stmodule"), (900, 0, None)],
)
def test_matches_numpy(n_locations, n_planted, preset):
    data = sm.datasets.planted_modules(n_locations, 200, n_modules=n_planted, fold_change=3)
    expected = sm.tl.modules(data, 2, preset).estimates
    found = sm.tl.modules(data, 2, preset, inference=ON_CPU).estimates
    assert found.sizes["module"] == n_planted
    for name in ("value", "sd", "loading", "pip", "length_scale", "elbo"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-6, atol=1e-6)


def test_several_sections_match_numpy():
    data = sm.datasets.planted_modules(900, 200, n_modules=2, fold_change=3)
    data.obs["slide"] = np.repeat(["a", "b"], 450)
    expected = sm.tl.modules(data, 2, section_key="slide").estimates
    found = sm.tl.modules(data, 2, section_key="slide", inference=ON_CPU).estimates
    np.testing.assert_allclose(found["value"], expected["value"], atol=1e-6)


def test_the_maps_are_tensors():
    model = sm.models.SpatialFactorization(2)
    runtime = sm.Runtime.create()
    view = model.profiles()["expression"].extract(
        sm.Tissue.of(sm.datasets.planted_modules(600, 150)), runtime
    )
    state = ON_CPU.run(model, model.prepare({"expression": view.value}, runtime), runtime).state
    assert isinstance(state.maps[0].smooth.coefficients, torch.Tensor)


def test_is_registered():
    assert ("inference", "torch", "spatialmodel-gpu") in [entry[:3] for entry in sm.components()]


@pytest.mark.parametrize("device", ["cuda:99", "abacus"])
def test_a_missing_device_is_named_and_nothing_is_written(device):
    data = sm.datasets.planted_modules(100, 150)
    with pytest.raises(sm.InputError, match=device):
        sm.tl.modules(data, inference=TorchVariationalBayes(device=device))
    assert "modules" not in data.obsm

"""What a run learns about a model from its class."""

import pytest
import xarray as xr

import spatialmodel as sm
from spatialmodel.workflow.steps import combines


@pytest.mark.parametrize("method", ["combine", "combine_and_revisit", "transfer"])
def test_either_way_of_combining_parts_is_noticed(method):
    model = type("Own", (sm.models.MRFMixture,), {method: lambda *_: None})()
    assert combines(sm.Fit(xr.DataTree(), {"model": model})) == (method != "transfer")

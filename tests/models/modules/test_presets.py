"""Constants of one's own, and the engine, travel with a fit."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest

import spatialmodel as sm
from spatialmodel.models.modules import ModuleDefaults

USUAL = ModuleDefaults()
OWN = replace(
    USUAL,
    n_variable=50,
    process=replace(USUAL.process, scales_per_octave=1, refits=(0, 1, 5)),
    grid=replace(USUAL.grid, predict_exactly_up_to=0),
)


@dataclass(frozen=True)
class Counting(sm.inference.VariationalBayes):
    """Not registered, like the engine of a plugin that is not installed."""

    runs: ClassVar[list[int]] = []

    def run(self, model, problem, runtime):
        self.runs.append(len(problem.scaled.depth))
        return super().run(model, problem, runtime)


def planted(n_locations):
    return sm.datasets.planted_modules(n_locations, 120, n_modules=1, fold_change=4)


@pytest.fixture(scope="module")
def fitted():
    data = planted(144)
    return data, sm.tl.modules(data, 1, OWN)


def reloaded(fit, folder):
    fit.save(folder / "fit")
    return sm.Fit.load(folder / "fit")


def test_a_saved_fit_keeps_its_constants(fitted, tmp_path):
    fit = fitted[1]
    assert fit.estimates.sizes["gene"] == 50
    moved = sm.tl.transfer(planted(121), reloaded(fit, tmp_path))
    assert moved.model.preset == OWN
    np.testing.assert_allclose(moved.estimates["value"], sm.tl.transfer(planted(121), fit).estimates["value"])
    for each in fit, moved:
        assert np.log2(each["factors"]["scale"].item()).is_integer()


def test_a_prediction_uses_the_recorded_constants(fitted, tmp_path):
    loaded = reloaded(fitted[1], tmp_path)
    points = fitted[0].obsm["spatial"] + 30
    on_grid = sm.tl.predict_modules(loaded, points)["value"]
    loaded.settings["model"]["preset"] = None
    assert 1e-6 < abs(on_grid - sm.tl.predict_modules(loaded, points)["value"]).max() < 0.2


def test_the_report_does_not_call_them_the_published_setting(fitted, tmp_path):
    sm.report.write(fitted[0], tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "with constants of the user" in page
    assert "Pearson residuals of counts" in page


@pytest.mark.parametrize(
    ("preset", "message"),
    [
        ("iimpact", "'stmodule', None or a ModuleDefaults"),
        (ModuleDefaults, "'stmodule', None or a ModuleDefaults"),
        ({"grid": {"cell": 1}}, "A field of preset.grid"),
        ({"grid": {"horizon": "far"}}, "preset.grid.horizon must be"),
        ({"scaling": "log"}, "scaling must be"),
    ],
)
def test_a_wrong_preset_is_refused(preset, message):
    with pytest.raises(sm.InputError, match=message):
        sm.models.SpatialFactorization(preset=preset)


def test_a_transfer_uses_the_recorded_engine(fitted, tmp_path):
    loaded = reloaded(fitted[1], tmp_path)
    loaded.settings["inference"]["max_iterations"] = 2
    assert sm.tl.transfer(planted(121), loaded).estimates.sizes["iteration"] == 2


def test_a_transfer_uses_a_live_engine_and_survives_a_missing_one(tmp_path):
    fit = sm.tl.modules(planted(144), 1, inference=Counting())
    expected = sm.tl.transfer(planted(121), fit)
    assert Counting.runs[-1] == 121
    moved = sm.tl.transfer(planted(121), reloaded(fit, tmp_path))
    assert any("engine is not available" in note for note in moved.settings["notes"])
    np.testing.assert_allclose(moved.estimates["value"], expected.estimates["value"])

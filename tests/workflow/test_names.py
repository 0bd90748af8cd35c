"""Upsampled maps follow the domains that they were drawn from."""

import shutil
import tomllib

import pytest

import spatialmodel as sm


@pytest.fixture(scope="module")
def first(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    section = sm.datasets.tissue(100, 40, n_domains=3, n_modules=0, fold_change=5)
    slide = sm.datasets.slide(section, microns_per_pixel=4)
    sm.tl.domains(slide, 3, inference="icm")
    sm.tl.upsample(slide, "domain")
    sm.write(slide, folder / "input.zarr")
    assert command("report", folder / "input.zarr", "--out", folder / "out") == 0
    return folder / "out"


def maps_of(data):
    channels = data["domain_upsampled"]["c"].to_numpy().tolist()
    assert sm.get.upsampled(data)["map"].tolist() == channels
    return channels


def test_swapped_names_carry_their_maps(first):
    data = sm.read(first / "result.zarr")
    before = data["domain_upsampled"].sel(c="1").sum().compute().item()
    sm.tl.rename_domains(data, {"1": "2", "2": "1"})
    assert maps_of(data) == ["2", "1", "3"]
    assert data["domain_upsampled"].sel(c="2").sum().compute().item() == before


@pytest.mark.parametrize("target", ["out", "other"])
def test_a_merge_draws_the_maps_again_and_is_recorded(command, first, tmp_path, target):
    store = shutil.copytree(first, tmp_path / "out") / "result.zarr"
    (tmp_path / "names.csv").write_text("domain,name\n1,both\n2,both\n")
    assert command("report", store, "--names", tmp_path / "names.csv", "--out", tmp_path / target) == 0
    data = sm.read(tmp_path / target / "result.zarr")
    assert maps_of(data) == ["both", "3"]
    assert data["domain_upsampled_labels"].max() == 2
    settings = tomllib.loads((tmp_path / target / "settings.toml").read_text())
    assert settings["names"] == {"1": "both", "2": "both"}


def test_new_domains_drop_the_maps_of_the_old(command, first, tmp_path, caplog):
    assert command("domains", first / "result.zarr", "--domains", 2, "--out", tmp_path) == 0
    data = sm.read(tmp_path / "result.zarr")
    assert not [name for name in [*data.images, *data.labels, *data["table"].uns] if "upsampled" in name]
    assert "no parent found" not in caplog.text

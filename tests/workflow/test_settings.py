"""What a run takes from a settings file, and from the results that its input holds."""

from pathlib import Path

import numpy as np
import pytest

import spatialmodel as sm
from spatialmodel.workflow.analysis import Analysis
from spatialmodel.workflow.settings import Settings


@pytest.mark.parametrize("regions", ['"a.json"', '{s1 = "a.json"}'])
def test_regions_and_gene_sets_are_relative_to_the_file(tmp_path, regions):
    files = [tmp_path / name for name in ("a.json", "sets.gmt")]
    for file in files:
        file.touch()
    (tmp_path / "a.toml").write_text(f'[regions]\npath = {regions}\n[signature]\ngenes = "sets.gmt"\n')
    settings = Settings.load(tmp_path / "a.toml")
    assert list(map(Path, settings.paths())) == files
    (out := tmp_path / "out").mkdir()
    (out / "settings.toml").write_text(settings.toml_in(out))
    assert Settings.load(out / "settings.toml").tables["regions"] == settings.tables["regions"]


def test_a_signatures_listed_genes_are_no_paths(tmp_path):
    (tmp_path / "a.toml").write_text('[signature]\ngenes = ["CD3E", "CD8A"]\n')
    assert Settings.load(tmp_path / "a.toml").tables["signature"]["genes"] == ["CD3E", "CD8A"]


def test_a_later_step_takes_its_counts_from_raw_as_the_stored_fit_did():
    data = sm.datasets.tissue(100, 20)
    data.raw = data.copy()
    data.X = np.log1p(data.X)
    sm.tl.markers(data, "true_domain", layer="raw")
    assert Analysis(data, Settings()).tissue.layer == "raw"

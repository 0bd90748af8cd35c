"""Regions for the sections of a sheet, whether the cohort is held whole or goes by section."""

import json

import pandas as pd
import shapely

import spatialmodel as sm
from spatialmodel.workflow.cohort import parts


def test_a_large_cohort_gets_each_sections_regions(command, tmp_path, monkeypatch, capsys, unsaved):
    monkeypatch.setattr(parts, "SAMPLING", parts.Sampling(least=100, least_of_each=50))
    for number in range(3):
        sm.write(sm.datasets.tissue(100, 8, layout="square", rng=number), tmp_path / f"s{number}.h5ad")
    for name, width in (("tumour", 350), ("stroma", 550)):
        outline = shapely.box(0, 0, width, 1_100).__geo_interface__
        (tmp_path / f"{name}.json").write_text(
            json.dumps({"geometry": outline, "properties": {"name": name}})
        )
    (tmp_path / "samples.csv").write_text("path\ns0.h5ad\ns1.h5ad\ns2.h5ad\n")
    monkeypatch.chdir(tmp_path)

    def run(files):
        text = f'steps = ["regions"]\n[cohort]\nsamples = "samples.csv"\n[regions]\npath = {files}\n'
        (tmp_path / "settings.toml").write_text(text)
        return command("run", "settings.toml", "--out", "out")

    assert run('{s1 = "tumour.json", s2 = "stroma.json"}') == 0
    obs = pd.concat([table.obs for table in unsaved])
    assert obs.groupby(["library_id", "annotation"], observed=True).size().to_dict() == {
        ("s1", "tumour"): 30,
        ("s1", "unannotated"): 70,
        ("s2", "stroma"): 50,
        ("s2", "unannotated"): 50,
    }
    for files, cause in (
        ('{s7 = "tumour.json"}', "No section is called 's7'"),
        ('"tumour.json"', "its own file"),
    ):
        assert run(files) != 0
        assert cause in capsys.readouterr().err

import os
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from sklearn.metrics import adjusted_rand_score

import spatialmodel as sm
from spatialmodel.cli import main
from spatialmodel.core import registry
from spatialmodel.results import slots

TABLES = ["domains.csv", "markers.csv", "module_genes.csv"]


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


@pytest.fixture(scope="module")
def truth():
    section = sm.datasets.tissue(400, 80, n_domains=3, n_modules=1, fold_change=4)
    section.var_names = ["=1+1", "<script>alert(1)</script>", *section.var_names[2:]]
    return section


@pytest.fixture(scope="module")
def inputs(truth, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    sm.write(truth, folder / "section.h5ad")
    sm.datasets.nuclei(truth).to_csv(folder / "nuclei.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def first(inputs, tmp_path_factory):
    out = tmp_path_factory.mktemp("first")
    arguments = ["--nuclei", inputs / "nuclei.csv", "--domains", 3, "--modules", 4, "--seed", 5]
    assert run("run", inputs / "section.h5ad", "--out", out, *arguments) == 0
    return out


@pytest.fixture(scope="module")
def result(first):
    return sm.read(first / "result.zarr")


def test_run_finds_the_truth_and_writes_every_file(first, result, truth):
    domains = pd.read_csv(first / "domains.csv")
    assert list(domains) == ["location", "domain", "confidence", "zone"]
    assert domains["location"].tolist() == truth.obs_names.tolist()
    assert adjusted_rand_score(truth.obs["true_domain"], domains["domain"]) > 0.9
    assert list(pd.read_csv(first / "markers.csv")) == list(sm.get.markers(result))
    assert list(pd.read_csv(first / "module_genes.csv")) == ["module", "gene", "loading", "pip"]
    assert set(sm.get.composition(result)["cell_type"]) == {"tumour", "stroma", "lymphocyte"}
    assert sm.Fit.load(first / "fits" / "domains.zarr").settings["seed"] == 5


def test_gene_names_stay_text_and_folders_stay_private(first, inputs):
    assert "'=1+1" in set(pd.read_csv(first / "markers.csv")["gene"])
    page = (first / "report.html").read_text(encoding="utf-8")
    assert "<script>alert" not in page
    assert "section.h5ad" in page
    assert str(inputs) not in page


def test_the_written_settings_repeat_the_run(first, tmp_path, unsaved):
    assert run("run", first / "settings.toml", "--out", tmp_path, "--jobs", 1) == 0
    for name in [*TABLES, "settings.toml"]:
        assert (tmp_path / name).read_bytes() == (first / name).read_bytes()


def test_the_steps_one_by_one_equal_the_whole_run(first, inputs, tmp_path, monkeypatch):
    source, reports = inputs / "section.h5ad", []
    monkeypatch.setattr(sm.report, "write", lambda data, path, **_: reports.append(path))
    steps = {
        "nuclei": ["--nuclei", inputs / "nuclei.csv"],
        "domains": ["--domains", 3],
        "markers": [],
        "modules": ["--modules", 4],
    }
    for step, arguments in steps.items():
        assert run(step, source, "--out", tmp_path / step, "--seed", 5, *arguments) == 0
        source = tmp_path / step / "result.zarr"
    assert len(reports) == 3  # Nuclei alone are no result to report.
    monkeypatch.undo()
    assert run("report", source, "--out", tmp_path / "report") == 0
    assert (tmp_path / "report" / "report.html").exists()
    for name in TABLES:
        assert (tmp_path / "report" / name).read_bytes() == (first / name).read_bytes()


def test_new_domains_without_composition_drop_the_markers_of_the_old(first, result, tmp_path, unsaved):
    arguments = ["--domains", 2, "--composition", "none"]
    assert run("domains", first / "result.zarr", "--out", tmp_path, *arguments) == 0
    fits = [slots.stored(table, "domain").estimates for table in (result["table"], *unsaved)]
    assert [fit.attrs["image_weight"] > 0 for fit in fits] == [True, False]
    assert (tmp_path / "module_genes.csv").exists()
    assert not (tmp_path / "markers.csv").exists()


def test_transfer_labels_another_section(first, tmp_path, unsaved):
    other = sm.datasets.tissue(400, 80, n_domains=3, n_modules=1, fold_change=4, rng=1)
    sm.write(other, tmp_path / "other.h5ad")
    fit = first / "fits" / "domains.zarr"
    assert run("transfer", tmp_path / "other.h5ad", "--fit", fit, "--out", tmp_path / "out") == 0
    labels = pd.read_csv(tmp_path / "out" / "domains.csv")["domain"]
    assert adjusted_rand_score(other.obs["true_domain"], labels) > 0.85


def test_several_inputs_are_sections(inputs, tmp_path, unsaved):
    sm.write(sm.datasets.tissue(400, 80, n_domains=3, n_modules=1, fold_change=4, rng=1), tmp_path / "b.h5ad")
    paths = [inputs / "section.h5ad", tmp_path / "b.h5ad"]
    assert run("run", *paths, "--domains", 3, "--modules", 2, "--out", tmp_path / "out") == 0
    domains = pd.read_csv(tmp_path / "out" / "domains.csv")
    assert pd.crosstab(domains["section"], domains["domain"]).to_numpy().min() > 100


def test_a_settings_file_names_components_and_options_override_it(inputs, tmp_path, unsaved):
    (inputs / "own.toml").write_text(
        'steps = ["modules"]\n[input]\npath = "section.h5ad"\n[modules]\nn_modules = 9\nkernel = "matern"\n',
        encoding="utf-8-sig",
    )
    assert run("run", "--settings", inputs / "own.toml", "--modules", 2, "--out", tmp_path) == 0
    model = sm.Fit.load(tmp_path / "fits" / "modules.zarr").settings["model"]
    assert (model["n_modules"], model["kernel"]["name"]) == (2, "matern")
    assert not (tmp_path / "domains.csv").exists()


def test_the_iimpact_preset_counts_nuclei_as_the_paper_does(result, inputs, tmp_path, unsaved):
    arguments = ["--nuclei", inputs / "nuclei.csv", "--domains", 3, "--preset", "iimpact"]
    assert run("domains", inputs / "section.h5ad", "--out", tmp_path, *arguments) == 0
    overlapping, nearest = (table.obs["n_nuclei"] for table in (unsaved[0], result["table"]))
    assert overlapping.sum() / nearest.sum() == pytest.approx(2.7, abs=0.2)
    assert tomllib.loads((tmp_path / "settings.toml").read_text())["domains"]["preset"] == "iimpact"


def test_a_coarse_image_is_named_and_the_analysis_goes_on(inputs, tmp_path, capsys, unsaved):
    pixels = np.random.default_rng(0).integers(100, 255, (220, 220, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "small.png")
    arguments = ["--image", tmp_path / "small.png", "--image-scale", 0.1, "--domains", 3]
    assert run("domains", inputs / "section.h5ad", "--out", tmp_path / "out", *arguments) == 0
    assert "goes on without the image" in capsys.readouterr().err
    assert "composition" not in unsaved[0].obsm


def test_other_points_are_not_taken_for_the_nuclei(inputs, tmp_path, monkeypatch, unsaved):
    sdata = sm.read(inputs / "section.h5ad", nuclei=inputs / "nuclei.csv")
    sdata["nuclei_rejected"] = sdata.points.pop("nuclei")
    monkeypatch.setattr(sm, "read", lambda **_: sdata)
    assert run("domains", "any.zarr", "--domains", 1, "--out", tmp_path) == 0
    assert "composition" not in unsaved[0].obsm


def test_running_out_of_memory_gives_one_line(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sm, "read", lambda **_: np.empty(2**58))
    assert run("run", "any.h5ad", "--out", tmp_path) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "memory ran out" in line


def test_a_later_step_keeps_the_layer_and_sections_of_the_domains(truth, tmp_path, unsaved):
    table = truth.copy()
    table.layers["umi"], table.X = table.X, table.X.log1p()
    table.obs["half"] = np.repeat(["a", "b"], 200)
    sm.tl.domains(table, 1, layer="umi", section_key="half")
    sm.write(table, tmp_path / "a.h5ad")
    assert run("markers", tmp_path / "a.h5ad", "--groupby", "true_domain", "--out", tmp_path / "out") == 0
    written = tomllib.loads((tmp_path / "out" / "settings.toml").read_text())
    assert written["table"] == {"layer": "umi", "section_key": "half"}


@pytest.mark.parametrize(
    ("arguments", "settings", "cause"),
    [
        (["--domains", "many"], "", "neither a whole number nor 'auto'"),
        (["--domains", 0], "", "n_domains"),
        (["--domains", 5000], "", "n_domains"),
        (["--modules", 0], "", "n_modules"),
        (["--preset", "impact"], "", "'iimpact', 'stmodule'"),
        (["--nuclei", "absent.csv"], "", "absent.csv"),
        (["--section-key", "slide"], "", "no column 'slide'"),
        (["--nonsense"], "", "No such option"),
        ([], "[modules]\nkernel = 'matren'", "'matern'"),
        ([], "[markers]\nerrors = 'none'", "'spatial'"),
        ([], "[domains]\nn_domain = 3", "'n_domains'"),
        ([], "[domain]\nn_domains = 3", "'domains'"),
        ([], "steps = ['all']", "'markers'"),
        ([], "[input]\nimage = 3", "path in quotes"),
        ([], "seed = ", "TOML"),
        pytest.param([], "seed = " + "[" * 5_000, "TOML", id="deep"),
        ([], "[nuclei]\nmicrons_per_pixel = '0.5'", "microns_per_pixel in [nuclei] has the wrong type"),
        ([], "[input]\nbacked = 'no'", "backed in [input] has the wrong type"),
        ([], "[table]\nlayer = ['counts']", "layer in [table] has the wrong type"),
        ([], "[composition]\nassign = 'closest'", "'nearest', 'overlap'"),
    ],
)
def test_a_mistake_gives_one_line_and_writes_nothing(inputs, tmp_path, capsys, arguments, settings, cause):
    (tmp_path / "own.toml").write_text(settings)
    given = [inputs / "section.h5ad", "--settings", tmp_path / "own.toml", *arguments]
    assert run("run", *given, "--out", tmp_path / "out") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert [entry.name for entry in tmp_path.iterdir()] == ["own.toml"]


def test_normalised_values_are_refused_and_the_earlier_output_stays(first, truth, tmp_path, capsys):
    logged = truth.copy()
    logged.X = logged.X.log1p()
    sm.write(logged, tmp_path / "logged.h5ad")
    before = (first / "report.html").read_bytes()
    assert run("run", tmp_path / "logged.h5ad", "--out", first) == 2
    assert "normalised" in capsys.readouterr().err
    assert (first / "report.html").read_bytes() == before


def test_a_users_folder_is_never_overwritten(inputs, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert run("run", inputs / "section.h5ad", "--out", tmp_path) == 2
    assert (tmp_path / "report.html").read_text() == "mine"


def test_help_loads_no_scientific_library():
    command = [sys.executable, "-X", "importtime", "-m", "spatialmodel", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint({"numpy", "scipy", "pandas", "numba", "anndata", "xarray"})


def test_the_demo_finds_its_truth_and_compiles_only_once(tmp_path):
    assert run("demo", "--out", tmp_path) == 0
    command = [sys.executable, "-m", "spatialmodel", "demo", "--out", tmp_path]
    environment = {**os.environ, "NUMBA_DEBUG_CACHE": "1"}
    said = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    assert "data loaded" in said
    assert "data saved" not in said
    assert "4 for 4 true" in said
    assert float(re.search(r"ARI (\S+)", said)[1]) > 0.95
    found, planted = map(int, re.search(r"Markers +(\d+) of (\d+)", said).groups())
    assert found > 0.9 * planted


def test_one_step_does_not_replace_the_results_of_another(first, inputs, capsys):
    assert run("modules", inputs / "section.h5ad", "--out", first) == 2
    assert "domains.csv from an earlier run" in capsys.readouterr().err
    assert (first / "domains.csv").exists()


@pytest.mark.parametrize("with_input", [True, False])
def test_a_moved_folder_still_repeats_its_run(inputs, tmp_path, unsaved, with_input):
    project = tmp_path / "project"
    project.mkdir()
    shutil.copy(inputs / "section.h5ad", project)
    assert run("markers", project / "section.h5ad", "--groupby", "true_domain", "--out", project / "out") == 0
    moved = (project if with_input else project / "out").rename(tmp_path / "moved")
    out = moved / "out" if with_input else moved
    assert run("run", out / "settings.toml", "--out", tmp_path / "again") == 0
    assert (tmp_path / "again" / "markers.csv").read_bytes() == (out / "markers.csv").read_bytes()


def test_a_settings_file_runs_any_registered_model(inputs, truth, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_by_hand", registry.Registry())

    @sm.register
    @dataclass(frozen=True)
    class Height(sm.Model):
        name = "height"
        default_inference = "maximum_likelihood"
        axis: int = 0

        def profiles(self):
            return {"layout": sm.profiles.Geospatial()}

        def prepare(self, views, runtime):
            return views["layout"].coordinates

        def split(self, problem):
            return [[problem]], None

        def maximize(self, block, shared):
            return block[:, self.axis]

        def summarize(self, problem, result):
            return {"estimates": xr.Dataset({"value": ("location", result[0])})}

    (tmp_path / "own.toml").write_text('steps = ["height"]\n[height]\naxis = 1\n')
    given = [inputs / "section.h5ad", "--settings", tmp_path / "own.toml"]
    assert run("run", *given, "--out", tmp_path / "out") == 0
    written = pd.read_csv(tmp_path / "out" / "height_locations.csv")
    np.testing.assert_allclose(written["height"], truth.obsm["spatial"][:, 1])
    assert "height" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_too_low_a_limit_of_the_shell_is_refused_in_one_line(inputs, tmp_path):
    script = 'ulimit -v 600000; exec "$0" -m spatialmodel run "$1" --out "$2"'
    command = ["bash", "-c", script, sys.executable, inputs / "section.h5ad", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert "GiB of memory" in line


def test_maps_that_cannot_be_upsampled_do_not_cost_the_fits(inputs, tmp_path, capsys, unsaved):
    (tmp_path / "steps.toml").write_text('steps = ["domains"]\n[domains]\nn_domains = 3\ninference = "icm"')
    arguments = ["--settings", tmp_path / "steps.toml", "--upsample", "domain", "--out", tmp_path / "out"]
    assert run("run", inputs / "section.h5ad", *arguments) == 0
    assert "no image" in capsys.readouterr().err and "domain" in unsaved[0].obs

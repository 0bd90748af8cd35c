"""A sheet of sections: fitted whole, and section by section."""

import os
import shutil
import signal
import subprocess
import sys
from unittest import mock

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import spatialmodel as sm
from spatialmodel.spatial.tiles import sample_tiles
from spatialmodel.workflow.cohort import parts, schedule

SHORT_CHAINS = '[domains]\ninference = { name = "gibbs", chains = 2, warmup = 20, draws = 40 }\n'


@pytest.fixture(scope="module")
def truth():
    return sm.datasets.cohort(4, 600, 60, growth=4)


@pytest.fixture(scope="module")
def sheet(truth, tmp_path_factory):
    """The sections repeat their ids, and the last lacks a gene and has the others in another order."""
    folder = tmp_path_factory.mktemp("cohort")
    rows = truth.obs[["library_id", "donor", "condition"]].drop_duplicates().set_index("library_id")
    for name in rows.index:
        section = truth[truth.obs["library_id"] == name].copy()
        section.obs = section.obs[["true_domain"]].set_axis([f"cell{i}" for i in range(len(section))])
        sm.write(section[:, -2::-1] if name == rows.index[-1] else section, folder / f"{name}.h5ad")
    rows.assign(path=[f"{name}.h5ad" for name in rows.index], batch=1).to_csv(
        folder / "samples.csv", index=False
    )
    return folder / "samples.csv"


@pytest.fixture(scope="module")
def arguments(sheet):
    comparison = ["--condition", "condition", "--donor", "donor"]
    (settings := sheet.with_name("short.toml")).write_text(SHORT_CHAINS)
    return ["run", "--samples", sheet, "--settings", settings, *comparison, "--domains", 4, "--modules", 2]


@pytest.fixture(scope="module")
def by_section():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "SAMPLING", parts.Sampling(least=1_000, least_of_each=500))
        yield


@pytest.fixture(scope="module")
def whole(command, arguments, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "SAMPLING", parts.Sampling())
        assert command(*arguments, "--out", out) == 0
    return out


@pytest.fixture(scope="module")
def atlas(command, arguments, by_section, tmp_path_factory):
    out = tmp_path_factory.mktemp("atlas")
    assert command(*arguments, "--out", out) == 0
    return out


@pytest.mark.parametrize("route", ["whole", "atlas"])
def test_a_cohort_gives_shared_domains_and_the_planted_change(route, truth, request, caplog):
    out = request.getfixturevalue(route)
    data = sm.read(out / "result.zarr")
    obs = data["table"].obs
    assert ("learnt from 2,000 locations" in (out / "report.html").read_text(encoding="utf-8")) == (
        route == "atlas"
    )
    assert obs["donor"].tolist() == truth.obs["donor"].tolist()
    assert adjusted_rand_score(truth.obs["true_domain"], obs["domain"].cat.codes) > 0.85
    assert pd.read_csv(out / "domains.csv", dtype=str)["domain"].tolist() == obs["domain"].tolist()
    grown = obs["domain"][obs["true_domain"] == "domain 1"].mode()[0]
    stored = sm.get.abundance(data)
    assert not stored.attrs["stale"]
    assert stored.set_index("group").loc[grown, "log2_fold_change"] == pytest.approx(1.2, abs=0.5)
    planted = truth.var_names[truth.var["true_domain"] == "domain 1"]
    assert set(sm.get.markers(data, grown)["gene"].head(len(planted))) == set(planted)


def test_both_routes_write_the_same_files_counts_and_places(whole, atlas):
    assert {entry.name for entry in atlas.iterdir()} == {entry.name for entry in whole.iterdir()}
    one, other = (sm.read(out / "result.zarr") for out in (whole, atlas))
    assert set(one.shapes) == set(other.shapes)
    assert set(one["table"].obs) == set(other["table"].obs)
    assert one["table"].obs_names.tolist() == other["table"].obs_names.tolist()
    assert (one["table"].X != other["table"].X).nnz == 0
    pd.testing.assert_frame_equal(one["table"].varm["measured"], other["table"].varm["measured"])
    for data in (one, other):
        stored = data["table"].obsm.pop("spatial")
        np.testing.assert_allclose(sm.Tissue.of(data).coordinates, stored)


def test_sums_of_sections_give_the_tests_of_the_whole_table(atlas):
    data = sm.read(atlas / "result.zarr")
    for step, key in {sm.tl.abundance: "abundance", sm.tl.compare_levels: "levels"}.items():
        stored = sm.get.abundance(data, key=key)
        assert not stored.attrs["stale"]
        step(data, "condition", "donor")
        pd.testing.assert_frame_equal(stored, sm.get.abundance(data, key=key), rtol=1e-3)
    stored = sm.get.markers(data, key="pseudobulk")[["gene", "group", "pvalue", "status"]]
    sm.tl.pseudobulk(data, "condition", "donor")
    pd.testing.assert_frame_equal(stored, sm.get.markers(data, key="pseudobulk")[list(stored)])


KILLED_AT_THE_THIRD_PART = """
import os, signal, sys
from spatialmodel.cli import main
from spatialmodel.workflow.cohort import parts, schedule

analyse = schedule.analyse

def fatal(work, part, *others):
    analyse(work, part, *others)
    if part.facts["sections"] == ["section3"]:
        os.kill(os.getpid(), signal.SIGKILL)

parts.SAMPLING = parts.Sampling(least=1_000, least_of_each=500)
schedule.analyse = fatal
main(sys.argv[1:])
"""


def test_a_killed_run_goes_on_to_the_same_bytes_and_notices_a_changed_input(
    command, arguments, atlas, sheet, tmp_path, monkeypatch, capsys
):
    arguments = [*map(str, arguments), "--out", str(tmp_path / "out")]
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_THE_THIRD_PART, *arguments], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert not (tmp_path / "out").exists()
    work = shutil.copytree(tmp_path / ".out.unfinished", tmp_path / "kept")
    assert command(*arguments) == 0
    assert "Analysing the sections (2 of 4 finished" in capsys.readouterr().out
    assert {entry.name for entry in tmp_path.iterdir()} == {"out", "kept"}
    own, usual = (
        {file.relative_to(out): file.read_bytes() for file in out.rglob("*") if file.is_file()}
        for out in (tmp_path / "out", atlas)
    )
    assert own.keys() == usual.keys()
    # The settings give the way from the output folder to the inputs.
    assert [str(name) for name in own if own[name] != usual[name]] in ([], ["settings.toml"])

    work.rename(tmp_path / ".out.unfinished")
    os.utime(sheet.with_name("section2.h5ad"))
    monkeypatch.setattr(schedule, "learn", mock.Mock(side_effect=KeyboardInterrupt))
    assert command(*arguments) == 130
    assert "Preparing the sections (3 of 4 finished" in capsys.readouterr().out


def test_names_follow_into_every_file_of_the_same_folder(command, whole, tmp_path):
    out = shutil.copytree(whole, tmp_path / "out")
    (tmp_path / "names.csv").write_text("domain,name\n1,'+ve\n2,both\n3,both\n4,4\n", encoding="utf-8-sig")
    assert command("report", out / "result.zarr", "--names", tmp_path / "names.csv", "--out", out) == 0
    data = sm.read(out / "result.zarr")
    assert list(data["table"].obs["domain"].cat.categories) == ["+ve", "both", "4"]
    assert not sm.get.markers(data).attrs["stale"]
    for name, column in {"domains": "domain", "markers": "group", "abundance": "group"}.items():
        assert set(pd.read_csv(out / f"{name}.csv", dtype=str)[column]) == {"'+ve", "both", "4"}
    assert '"both"' in (out / "domains_section1.geojson").read_text()
    assert sm.Fit.load(out / "fits" / "domains.zarr").estimates.sizes["domain"] == 4
    assert 'batch_key = "batch"' in (out / "settings.toml").read_text()
    assert '2 = "both"' in (out / "settings.toml").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--condition", "condition"], "--donor"),
        (["--condition", "donor", "--donor", "donor"], "two donors or more"),
        (["--condition", "stage", "--donor", "donor"], "no column 'stage'"),
        (["--image", "one.png"], "in the sheet"),
    ],
)
def test_an_impossible_comparison_is_refused_before_any_fit(command, sheet, tmp_path, capsys, options, cause):
    assert command("run", "--samples", sheet, *options, "--out", tmp_path / "out") == 2
    printed = capsys.readouterr()
    assert cause in printed.err
    assert "Running" not in printed.out
    assert "Learning" not in printed.out


@pytest.mark.parametrize("seed", range(3))
def test_tiles_keep_neighbours_and_reach_every_part(seed):
    from scipy.spatial import KDTree

    rng = np.random.default_rng(seed)
    points = rng.random((60_000, 2)) * [3, 1]
    rows = sample_tiles(points, 12_000, rng)
    assert len(np.unique(rows)) == 12_000
    assert np.isin(KDTree(points).query(points[rows], k=7)[1], rows).mean() > 0.93
    assert np.histogram2d(*points[rows].T, bins=(4, 2))[0].min() > 500


@pytest.mark.parametrize("least", [10**6, 100], ids=["whole", "by section"])
def test_a_section_may_lack_the_image_and_nuclei_that_others_have(
    command, tmp_path, monkeypatch, unsaved, least
):
    monkeypatch.setattr(parts, "SAMPLING", parts.Sampling(least=least, least_of_each=200))
    section = sm.datasets.tissue(200, 40, n_domains=2, n_modules=0, fold_change=5)
    sm.write(sm.datasets.slide(section.copy(), microns_per_pixel=4), tmp_path / "imaged.zarr")
    sm.write(section, tmp_path / "bare.h5ad")
    sm.datasets.nuclei(section).to_csv(tmp_path / "nuclei.csv", index=False)
    (tmp_path / "samples.csv").write_text("path,nuclei\nimaged.zarr,nuclei.csv\nbare.h5ad,\n")
    out = tmp_path / "out"
    assert command("domains", "--samples", tmp_path / "samples.csv", "--domains", 2, "--out", out) == 0
    table = anndata.concat(unsaved)
    assert adjusted_rand_score(table.obs["true_domain"], table.obs["domain"]) > 0.85
    assert np.isnan(table.obsm["appearance"][200:]).all()
    assert not sm.Fit.load(out / "fits" / "domains.zarr").settings["model"]["modalities"]

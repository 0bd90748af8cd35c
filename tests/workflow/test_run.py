"""`sm.run` is the command, and names stay with the fit that they were given to."""

import tomllib

import pandas as pd
import pytest

import spatialmodel as sm


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    sm.write(sm.datasets.tissue(200, 40, n_domains=3, fold_change=5), folder / "section.h5ad")
    given = {"domains": {"n_domains": 3, "composition": None}, "modules": {"n_modules": 2}}
    return sm.run(folder / "section.h5ad", out=folder / "out", seed=1, names={1: "tumour"}, **given)


def test_the_command_gives_the_same_files_and_verdict(first, command, tmp_path, capsys):
    (tmp_path / "names.csv").write_text("domain,name\n1,tumour\n")
    options = ["--domains", 3, "--composition", "none", "--modules", 2, "--names", tmp_path / "names.csv"]
    out = first.folder.with_name("command")
    assert command("run", out.with_name("section.h5ad"), *options, "--seed", 1, "--out", out) == 0
    assert str(first.verdict) in capsys.readouterr().out
    files = [file for file in first.folder.iterdir() if file.suffix in (".csv", ".geojson", ".toml")]
    assert len(files) == 10
    for file in files:
        assert file.read_bytes() == (out / file.name).read_bytes(), file.name


@pytest.mark.parametrize(
    ("n_domains", "has_id", "is_named"),
    [(3, True, True), (2, True, False), (3, False, True), (2, False, False)],
)
def test_saved_names_hold_only_for_their_own_fit(first, tmp_path, unsaved, n_domains, has_id, is_named):
    saved = first.folder / "settings.toml"
    if not has_id:  # As earlier releases wrote it.
        text = saved.read_text().replace("[named_fit]\nid", "[named_fit]\n# id")
        (saved := saved.with_name("earlier.toml")).write_text(text)
    again = sm.run(saved, out=tmp_path, steps=["domains"], domains={"n_domains": n_domains})
    assert ("tumour" in set(pd.read_csv(tmp_path / "domains.csv")["domain"])) == is_named
    assert ("names" in tomllib.loads((tmp_path / "settings.toml").read_text())) == is_named
    assert ("given to other domains" in again.verdict) != is_named


def test_a_stale_result_gets_no_table(first, tmp_path):
    data = sm.read(first.folder / "result.zarr")
    sm.tl.merge_domains(data, ["2", "3"])
    sm.write(data, tmp_path / "merged.h5ad")
    finished = sm.run(tmp_path / "merged.h5ad", out=tmp_path / "out", steps=[])
    assert (finished.folder / "domains.csv").exists()
    assert not (finished.folder / "markers.csv").exists()
    assert "out of date" in str(finished.verdict)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"domains": 4}, "must be a dictionary"),
        ({"domain": {"n_domains": 4}}, "Each step must be one of"),
        ({"domains": {"k": 4}}, r"A setting in \[domains\]"),
        ({"steps": "domains"}, "steps must be a list"),
        ({"preset": "banksy"}, "preset must be one of"),
        ({"seed": -1}, "seed must be"),
        ({"condition": "stage"}, "between donors"),
    ],
)
def test_a_mistake_is_named_before_anything_is_read(tmp_path, arguments, cause):
    with pytest.raises(sm.InputError, match=cause):
        sm.run("absent.h5ad", out=tmp_path / "out", **arguments)
    assert not list(tmp_path.iterdir())


def test_data_in_memory_is_refused(table, tmp_path):
    with pytest.raises(sm.InputError, match="Save it with"):
        sm.run(table, out=tmp_path)

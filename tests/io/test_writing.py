"""Whatever happens during a write, the earlier result or the new one is there, whole."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import anndata
import h5py
import numpy as np
import pytest
import spatialdata
import zarr
from spatialdata._io.format import SpatialDataContainerFormatV01

import spatialmodel as sm
from spatialmodel.core import staging
from spatialmodel.io.stores.opening import quiet_libraries

FAILURES = [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()]
STEPS = [
    *((os, name) for name in ("mkdir", "link", "rename", "replace", "chmod")),
    (shutil, "copy2"),
    (staging, "_exchange"),
]


def contents(path):
    files = [path] if path.is_file() else (file for file in path.rglob("*") if file.is_file())
    return {str(file.relative_to(path)): file.read_bytes() for file in files}


def fail_at(patch, steps, number, failure, *, after):
    """Make the `number`th call of any of `steps` fail, and return a list that then has an entry."""
    calls, failed = itertools.count(), []

    def failing(step):
        def call(*args, **kwargs):
            if next(calls) != number:
                return step(*args, **kwargs)
            failed.append(step)
            if after:
                with suppress(FileExistsError):
                    step(*args, **kwargs)
            raise failure

        return call

    for owner, name in steps:
        patch.setattr(owner, name, failing(getattr(owner, name)))
    return failed


def fill(path, text):
    with sm.io.output_folder(path) as folder:
        (folder / "report.html").write_text(text)
        (folder / "result.zarr").mkdir()
        (folder / "result.zarr" / text).write_text(text)


@pytest.mark.parametrize("exchange", [True, False], ids=["one swap", "two renames"])
@pytest.mark.parametrize("after", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("failure", FAILURES, ids=["full disk", "Ctrl-C"])
def test_a_failure_at_any_step_leaves_a_whole_folder(tmp_path, monkeypatch, exchange, after, failure):
    if not exchange:
        monkeypatch.setattr(staging, "_exchange", lambda *_: False)
    out, states = tmp_path / "out", {}
    for text in ("new", "old"):
        fill(out, text)
        (out / "notes.txt").write_text("mine")
        states[text] = contents(out)
    for number in itertools.count():
        with monkeypatch.context() as patch, suppress(sm.InputError, KeyboardInterrupt):
            failed = fail_at(patch, STEPS, number, failure, after=after)
            fill(out, "new")
        assert contents(out) in states.values()
        if not failed:
            break
        fill(out, "old")
    assert number > 6
    assert contents(out) == states["new"]


def test_the_working_directory_is_filled_in_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with sm.io.output_folder(".") as folder:
        (folder / "stale.csv").write_text("old")
    (tmp_path / "notes.txt").write_text("mine")
    fill(".", "old")
    for number in itertools.count():
        with monkeypatch.context() as patch, suppress(sm.InputError):
            failed = fail_at(patch, STEPS, number, FAILURES[0], after=False)
            fill(".", "new")
        assert (tmp_path / "report.html").read_text() in ("old", "new")
        assert contents(tmp_path / "result.zarr") in ({"old": b"old"}, {"new": b"new"})
        if not failed:
            break
    assert set(contents(Path())) == {".spatialmodel.json", "notes.txt", "report.html", "result.zarr/new"}


@pytest.fixture
def store(sdata, tmp_path, request):
    """A store that spatialdata wrote, in zarr 3 unless a test asks for 2."""
    formats = SpatialDataContainerFormatV01() if getattr(request, "param", 3) == 2 else None
    with quiet_libraries():
        sdata.write(tmp_path / "a.zarr", sdata_formats=formats)
    return tmp_path / "a.zarr"


@pytest.mark.parametrize("store", [2, 3], indirect=True)
@pytest.mark.parametrize("whole", [False, True], ids=["write_table", "write"])
def test_writing_back_keeps_the_version_and_all_else(sdata, store, whole):
    pixels, counts = sdata["slide"].to_numpy(), sdata["counts"].X.toarray()
    version = zarr.open_group(store).metadata.zarr_format
    (store / "notes.txt").write_text("mine")
    loaded = sm.read(store, backed=True)
    del loaded["nuclei"]
    loaded["counts"] = loaded["counts"][::2].copy()
    loaded["counts"].obs["domain"] = list("ab") * 5
    sm.write(loaded, store) if whole else sm.io.write_table(loaded)
    with quiet_libraries():
        again = spatialdata.read_zarr(store)
    for data in (loaded, again):
        np.testing.assert_array_equal(data["slide"], pixels)
        np.testing.assert_array_equal(sm.Tissue.of(data).counts.select().toarray(), counts[::2])
    assert list(again["counts"].obs["domain"]) == list("ab") * 5
    assert len(again["nuclei"].compute()) == 20
    assert {path.name for path in store.rglob("*")} & {"zarr.json", ".zgroup"} == {
        "zarr.json" if version == 3 else ".zgroup"
    }
    assert (store / "notes.txt").read_text() == "mine"
    assert [path.name for path in store.parent.iterdir()] == ["a.zarr"]


def test_a_failed_write_back_changes_nothing(sdata, store, monkeypatch):
    before = contents(store.parent)
    sdata["counts"].obs["domain"] = "a"
    steps = [
        (Path, "mkdir"),
        (spatialdata.SpatialData, "_write_element"),
        (shutil, "copytree"),
        (zarr, "consolidate_metadata"),
        (spatialdata, "read_zarr"),
        (staging, "_exchange"),
    ]
    for step, failure in itertools.product(steps, FAILURES):
        raised = sm.InputError if isinstance(failure, OSError) else KeyboardInterrupt
        with monkeypatch.context() as patch, pytest.raises(raised):
            fail_at(patch, [step], 0, failure, after=False)
            sm.io.write_table(sdata)
        assert contents(store.parent) == before, step


def test_what_cannot_be_saved_is_named_and_changes_nothing(table, tmp_path):
    for name in ("a.h5ad", "a.zarr"):
        sm.write(table, tmp_path / name)
    before = contents(tmp_path)
    table.uns["callback"] = print
    for name in ("a.h5ad", "a.zarr"):
        with pytest.raises(sm.InputError, match=r"Cannot write.*callback"):
            sm.write(table, tmp_path / name)
    assert contents(tmp_path) == before


KILLED = """
import os, signal, sys
from pathlib import Path
from spatialmodel.core.staging import staged

def count(event, arguments, left=[int(sys.argv[2])]):
    if event == "open" or event.startswith(("os.", "shutil.", "ctypes.")):
        left[0] -= 1
        if left[0] == -1:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(count)
with staged(sys.argv[1]) as folder:
    folder.mkdir()
    for name in "ab":
        (folder / name).write_text("new")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot swap two folders in one step")
def test_a_process_killed_at_any_step_leaves_a_whole_folder(tmp_path):
    seen = set()
    for number in itertools.count():
        out = tmp_path / str(number)
        out.mkdir()
        for name in "ab":
            (out / name).write_text("old")
        status = subprocess.run([sys.executable, "-c", KILLED, out, str(number)], check=False).returncode
        assert contents(out) in ({"a": text, "b": text} for text in (b"old", b"new"))
        if status == 0:
            break
        assert status == -signal.SIGKILL
        seen.add(contents(out)["a"])
    assert seen == {b"old", b"new"}


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
def test_a_disk_that_really_fills_up(table, tmp_path, name):
    resource = pytest.importorskip("resource")
    sm.write(table, tmp_path / name)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    table.uns["large"] = np.random.default_rng(0).random(2**17)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**15, limits[1]))
    try:
        with pytest.raises(sm.InputError, match="Cannot write"):
            sm.write(table, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


def test_nothing_of_anothers_is_replaced(table, store, tmp_path):
    (tmp_path / "photos.zarr").mkdir()
    (tmp_path / "photos.zarr/cat.jpg").write_text("cat")
    (tmp_path / "thesis.h5ad").write_text("thesis")
    before = contents(tmp_path)
    for name in (store.name, "photos.zarr", "thesis.h5ad"):
        with pytest.raises(sm.InputError, match="exists"):
            sm.write(table, tmp_path / name)
        with pytest.raises(sm.InputError, match=r"did not write|not a folder"):
            fill(tmp_path / name, "new")
    with pytest.raises(sm.InputError, match="Cannot write"):
        fill(tmp_path / "thesis.h5ad/inside", "new")
    assert contents(tmp_path) == before


def test_an_output_folder_spares_inputs_and_files_of_the_same_name(tmp_path):
    fill(tmp_path / "out", "old")
    (tmp_path / "out/domains.csv").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(sm.InputError, match="would replace the input"):
        sm.io.output_folder(tmp_path / "out", [tmp_path / "out/result.zarr"]).__enter__()
    with (
        pytest.raises(sm.InputError, match="not written by"),
        sm.io.output_folder(tmp_path / "out") as folder,
    ):
        (folder / "domains.csv").write_text("new")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
def test_writing_leaves_the_object_alone_and_follows_a_link(table, tmp_path, name):
    table.obs["T/NK share"], table.obs["note"] = 0.5, "text"
    before = table.obs.copy()
    (tmp_path / name).symlink_to(tmp_path / f"real-{name}")
    sm.write(table[:5], tmp_path / name)
    sm.write(table, tmp_path / name)
    assert table.obs.equals(before)
    assert not table.uns
    assert list(sm.read(tmp_path / f"real-{name}")["table"].obs["T_NK_share"]) == [0.5] * 20


def test_an_h5ad_file_gets_coordinates_from_the_elements(sdata, tmp_path):
    xy = sdata["counts"].obsm.pop("spatial")
    sm.write(sdata, tmp_path / "a.h5ad")
    np.testing.assert_allclose(anndata.read_h5ad(tmp_path / "a.h5ad").obsm["spatial"], xy)


def test_a_file_never_takes_a_folders_place(table, tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/thesis.txt").write_text("mine")
    with pytest.raises(sm.InputError, match="is a folder"):
        sm.io.write_csv(table.obs, tmp_path / "results")
    assert contents(tmp_path) == {"results/thesis.txt": b"mine"}


@pytest.mark.parametrize("in_place", [False, True])
def test_a_users_file_in_a_subfolder_of_an_output_is_kept(tmp_path, monkeypatch, in_place):
    if in_place:
        monkeypatch.chdir(tmp_path)
    for name in ("domains", "modules"):
        with sm.io.output_folder(tmp_path) as folder:
            (folder / "fits").mkdir()
            (folder / "fits" / name).write_text("ours")
        (tmp_path / "fits" / f"my {name}").write_text("mine")
    assert set(contents(tmp_path / "fits")) == {"modules", "my domains", "my modules"}
    fill(tmp_path, "new")
    assert set(contents(tmp_path / "fits")) == {"my domains", "my modules"}


FULL_DISK = """
import resource, signal, sys
import anndata, numpy
from spatialmodel import InputError
from spatialmodel.io.stores.writing import write

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for limit in (1_000, 100_000, 800_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        write(anndata.AnnData(numpy.ones((1_000, 100))), sys.argv[1])
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a file's size")
def test_an_h5ad_file_that_outgrows_its_room_gives_one_line(table, tmp_path):
    sm.write(table, path := tmp_path / "a.h5ad")
    ended = subprocess.run(
        [sys.executable, "-B", "-c", FULL_DISK, path], capture_output=True, text=True, check=False
    )
    assert (ended.returncode, ended.stderr) == (0, "")
    assert ended.stdout == f"Cannot write {path}: File too large.\n" * 3
    assert sm.read(path)["table"].shape == table.shape


def recounted(table):
    """Another sample of the same platform: the same barcodes, genes and places."""
    other = table.copy()
    other.X = np.random.default_rng(1).poisson(2, table.shape).astype(np.float32)
    return other


def test_an_unrelated_h5ad_file_is_refused_even_with_the_same_names(table, tmp_path):
    renamed = table.copy()
    renamed.obs_names = "other" + table.obs_names
    with quiet_libraries():
        recounted(table).write_h5ad(tmp_path / "same names.h5ad")
        renamed.write_h5ad(tmp_path / "other rows.h5ad")
    with h5py.File(tmp_path / "no table.h5ad", "w") as file:
        file["thesis"] = [1]
    before = contents(tmp_path)
    for name in before:
        with pytest.raises(sm.InputError, match="nor do these data come from it"):
            sm.write(table, tmp_path / name)
    assert contents(tmp_path) == before


def test_a_store_of_another_sample_with_the_same_names_is_refused(sdata, store):
    sdata.path = None
    sm.write(sdata, store)
    sdata["counts"] = recounted(sdata["counts"])
    with pytest.raises(sm.InputError, match="nor do these data come from it"):
        sm.write(sdata, store)


def test_an_h5ad_file_is_replaced_by_what_came_from_it_and_stays_the_users(table, tmp_path):
    with quiet_libraries():
        table.write_h5ad(path := tmp_path / "a.h5ad")
    sm.write(sm.read(path, backed=True), path)
    analysed = table[:2:-1, 1:].copy()
    values = np.log1p(analysed.X.toarray() / np.arange(1, 18)[:, None])
    analysed.X = (values - values.mean(axis=0)) / values.std(axis=0)
    sm.write(analysed, path)
    assert anndata.read_h5ad(path).shape == (17, 5)
    with pytest.raises(sm.InputError, match="nor do these data come from it"):
        sm.write(recounted(table), path)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_users_files_at_the_top_of_an_outputs_stores_are_kept(tmp_path, monkeypatch, in_place):
    def run(fit, group):
        with sm.io.output_folder(tmp_path) as folder:
            for store in ("result.zarr", f"fits/{fit}.zarr"):
                zarr.open_group(folder / store).create_group(group)

    if in_place:
        monkeypatch.chdir(tmp_path)
    run("domains", "first")
    mine = {"result.zarr/notes.txt", "result.zarr/plots/a.png", "fits/domains.zarr/notes.txt"}
    for name in mine:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    for fit in ("domains", "modules", "domains"):
        run(fit, "later")
        assert {name for name, content in contents(tmp_path).items() if content == b"mine"} == mine
        assert not list(tmp_path.rglob("first"))


def test_work_folders_have_ordinary_rights_and_add_little_to_a_path(tmp_path):
    (tmp_path / "ordinary").mkdir()
    with sm.io.output_folder(tmp_path / "out") as folder, staging.staged(folder / "result.zarr") as store:
        assert folder.parent.stat().st_mode == (tmp_path / "ordinary").stat().st_mode
        assert len(str(store)) - len(str(tmp_path / "out/result.zarr")) < 20
        store.mkdir()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_what_replaces_a_private_file_is_built_in_private(tmp_path):
    (tmp_path / "patients.csv").touch(0o600)
    with staging.staged(tmp_path / "patients.csv") as new:
        assert new.parent.stat().st_mode & 0o077 == 0
        new.touch()


def test_a_failed_write_inside_an_output_leaves_no_part(table, tmp_path):
    table.uns["callback"] = print
    with sm.io.output_folder(tmp_path / "out") as folder:
        for name in ("a.h5ad", "a.zarr"):
            with pytest.raises(sm.InputError):
                sm.write(table, folder / name)
    assert list(contents(tmp_path / "out")) == [".spatialmodel.json"]

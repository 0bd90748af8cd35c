"""The same results from worker processes on loopback as from threads."""

import logging
import os
import platform
import subprocess
import sys
import time
from concurrent.futures import CancelledError
from multiprocessing import forkserver
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import pytest
from distributed import Client, Future, LocalCluster, get_client, get_worker

import spatialmodel as sm
from spatialmodel.cli import main
from spatialmodel.io.stores import opening
from spatialmodel.results.notes import collected
from spatialmodel.workflow.analysis import Workers
from spatialmodel.workflow.cohort import parts, schedule, tasks
from spatialmodel.workflow.connection import connect

# A killed worker leaves its sockets to the garbage collector.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


@pytest.fixture(scope="module", autouse=True)
def _forked_workers():
    """Workers start from one process that has done the imports, which take each of them seconds."""
    forkserver.set_forkserver_preload(["distributed", "spatialdata", schedule.__name__])
    forkserver.ensure_running()
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        yield


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,  # As the command line connects.
    ):
        yield client


def analyse(**workers):
    slide = sm.datasets.slide(sm.datasets.tissue(225, 60, n_domains=3))
    sm.pp.nuclei(slide, tile_size=512, **workers)
    sm.pp.composition(slide)
    fits = [step(slide, **workers) for step in (sm.tl.domains, sm.tl.markers, sm.tl.modules)]
    return slide["nuclei"].compute(), fits


def test_a_cluster_gives_the_same_results(client):
    before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    (nuclei, fits), (local_nuclei, local_fits) = analyse(client=client), analyse(n_jobs=1)
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before + 10
    pd.testing.assert_frame_equal(nuclei, local_nuclei)
    for fit, local in zip(fits, local_fits, strict=True):
        assert fit.estimates.identical(local.estimates)


PAGE_FAULTS_OF_A_TASK = """
import pickle, resource
from spatialmodel.core.cluster import _run

def task(size, repeats):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(repeats):
        b"1" * size
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

print(task(2**20, 50), _run(task, pickle.dumps(2**20), 50))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc reads dask's setting")
def test_a_worker_does_not_page_in_each_array_anew():
    as_dask_starts_it = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    printed = subprocess.check_output([sys.executable, "-c", PAGE_FAULTS_OF_A_TASK], env=as_dask_starts_it)
    by_itself, as_a_task = map(int, printed.split())
    assert as_a_task < by_itself / 10


def test_a_worker_killed_midway_changes_nothing(client, tmp_path):
    killed = tmp_path / "killed"

    class Fatal(sm.models.MRFMixture):
        def sweep(self, *arguments):
            if not killed.exists():
                killed.touch()
                os._exit(1)
            return super().sweep(*arguments)

    section = sm.datasets.tissue(225, 60, n_domains=3)
    fit = sm.fit(section, Fatal(n_domains=3), client=client)
    assert killed.exists()
    assert fit.estimates.identical(sm.fit(section, sm.models.MRFMixture(n_domains=3)).estimates)


def test_a_task_that_runs_again_draws_the_same_numbers(client, tmp_path):
    def draw(item, killed):
        index, rng = item
        values = rng.random(3)
        if index == 5 and not killed.exists():
            killed.touch()
            os._exit(1)
        return values

    runtime = sm.Runtime.create(0, client=client)
    drawn = runtime.map(draw, enumerate(runtime.rng.spawn(8)), tmp_path / "killed")
    assert (tmp_path / "killed").exists()
    np.testing.assert_array_equal(drawn, [rng.random(3) for rng in np.random.default_rng(0).spawn(8)])


def test_the_given_client_is_used_beside_a_default_one(client):
    with Client(client.scheduler.address) as default:
        for given in [client, default] * 10:
            assert sm.Runtime.create(0, client=given).map(pow, range(5), 2) == [0, 1, 4, 9, 16]


def test_a_cancelled_task_is_an_error_and_not_a_result(client):
    def cancel_itself(_):
        own = get_client()
        own.cancel([Future(get_worker().get_current_task(), own)], force=True)
        time.sleep(0.5)

    with pytest.raises(CancelledError):
        sm.Runtime.create(0, client=client).map(cancel_itself, [0])


def test_workers_need_not_see_the_files(client, tmp_path, monkeypatch):
    sm.write(sm.datasets.slide(sm.datasets.tissue(100, 60, n_domains=3)), tmp_path / "slide.zarr")
    monkeypatch.chdir(tmp_path)
    # A relative path means another place on the workers, as on a machine with a disk of its own.
    slides = [opening.read_zarr(Path("slide.zarr"), backed=True) for _ in range(2)]
    for slide, workers in zip(slides, [{"client": client}, {}], strict=True):
        sm.pp.nuclei(slide, tile_size=512, **workers)
        sm.pp.composition(slide)
        sm.pp.deconvolve(slide, 3, **workers)
    assert len(slides[1]["nuclei"]) > 100
    pd.testing.assert_frame_equal(*(slide["nuclei"].compute() for slide in slides))
    pd.testing.assert_frame_equal(*(slide["table"].obsm["composition"] for slide in slides))


def test_counts_that_were_persisted_on_the_cluster_are_read(client):
    section = sm.datasets.tissue(225, 60, n_domains=3)
    expected = sm.tl.markers(section, "true_domain").estimates
    section.X = client.persist(dask.array.from_array(section.X.toarray(), chunks=(100, -1)))
    assert sm.tl.markers(section, "true_domain").estimates.identical(expected)


def test_a_cluster_without_workers_says_so_and_goes_on_when_one_comes(caplog, monkeypatch):
    monkeypatch.setattr("spatialmodel.core.cluster._POLL", 0.05)
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        logger = logging.getLogger("spatialmodel")
        monkeypatch.setattr(logger, "filters", [lambda _: cluster.scale(1) or True])
        assert sm.Runtime.create(0, client=client).map(abs, [-1, 2]) == [1, 2]
    assert caplog.text.count("has no workers") == 1


def test_a_cluster_that_starts_workers_only_for_tasks_gets_them(monkeypatch, caplog):
    monkeypatch.setattr("spatialmodel.core.cluster._POLL", 0.001)
    with LocalCluster(n_workers=0, processes=False, protocol="tcp", **LOOPBACK) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="200ms")
        with connect(cluster.scheduler_address) as client, collected() as notes:
            assert not client.nthreads()
            assert sm.Runtime.create(0, client=client).map(abs, [-1, 2]) == [1, 2]
    assert "has no workers" in caplog.text
    assert notes == []  # The wait says nothing about the results, so it stays out of the report.


def test_the_command_line_names_work_that_the_cluster_gave_up(client, tmp_path, monkeypatch, capsys):
    def cancelled(*_):
        raise CancelledError

    monkeypatch.setattr("spatialmodel.core.cluster._wait_for", cancelled)
    sm.write(sm.datasets.tissue(225, 60), tmp_path / "section.h5ad")
    paths = [str(tmp_path / "section.h5ad"), "--out", str(tmp_path / "out")]
    with pytest.raises(SystemExit, match="2"):
        main(["domains", *paths, "--scheduler", client.scheduler.address])
    assert "went away or cancelled" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_command_line_takes_a_scheduler(client, tmp_path, unsaved):
    sm.write(sm.datasets.tissue(225, 60), tmp_path / "section.h5ad")
    for out, extra in {"local": [], "cluster": ["--scheduler", client.scheduler.address]}.items():
        with pytest.raises(SystemExit, match="0"):
            main(
                [
                    "domains",
                    str(tmp_path / "section.h5ad"),
                    "--domains",
                    "4",
                    "--out",
                    str(tmp_path / out),
                    *extra,
                ]
            )
    assert (tmp_path / "local" / "domains.csv").read_bytes() == (
        tmp_path / "cluster" / "domains.csv"
    ).read_bytes()


def test_workers_take_whole_sections_and_one_may_die(client, command, tmp_path, monkeypatch, request):
    for seed in range(2):
        sm.write(sm.datasets.tissue(400, 40, n_domains=3, rng=seed), tmp_path / f"{seed}.h5ad")
    (tmp_path / "samples.csv").write_text("path\n0.h5ad\n1.h5ad\n")
    caller = os.getpid()

    analyse = schedule.analyse

    def fatal(*arguments):
        analyse(*arguments)
        (tmp_path / ("here" if os.getpid() == caller else "there")).touch()
        if os.getpid() != caller and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os._exit(1)

    monkeypatch.setattr(parts, "SAMPLING", parts.Sampling(least=600, least_of_each=300))
    monkeypatch.setattr(schedule, "analyse", fatal)
    given = ["domains", "--samples", str(tmp_path / "samples.csv"), "--domains", "3", "--out"]
    assert command(*given, tmp_path / "cluster", "--scheduler", client.scheduler.address) == 0
    assert (tmp_path / "killed").exists() and not (tmp_path / "here").exists()
    request.getfixturevalue("unsaved")
    assert command(*given, tmp_path / "local") == 0
    assert len({(tmp_path / out / "domains.csv").read_bytes() for out in ("local", "cluster")}) == 1


def test_a_section_that_the_workers_cannot_see_is_read_by_the_caller(client, tmp_path, monkeypatch, caplog):
    def build(folder, workers):
        (folder / "pid").write_text(str(os.getpid()))

    monkeypatch.chdir(tmp_path)
    Path("token").touch()
    Path("input").touch()
    # A relative path means another place on the workers, as on a machine with a disk of its own.
    inputs = {"seen": tmp_path / "input", "unseen": Path("input")}
    work = [tasks.Task(name, tmp_path / name, build, [path]) for name, path in inputs.items()]
    tasks.finish(work, "Reading", Workers(1, client), tmp_path / "token")
    assert [int(Path(name, "pid").read_text()) == os.getpid() for name in inputs] == [False, True]
    assert "do not see the files" in caplog.text

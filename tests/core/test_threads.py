import threading
import time
import weakref

import numpy as np
import pytest

import spatialmodel as sm
from spatialmodel.core.runtime import Runtime, by_rows, each, together


@pytest.mark.parametrize("n_jobs", [1, 2, 4])
def test_inner_tasks_share_the_same_few_threads(n_jobs):
    def inner(item):
        time.sleep(0.002)
        return item, threading.get_ident()

    with Runtime.create(n_jobs=n_jobs).running():
        results = each(lambda outer: each(inner, range(10 * outer, 10 * outer + 10)), range(6))
    items, threads = zip(*(pair for part in results for pair in part), strict=True)
    assert items == tuple(range(60))
    assert len(set(threads)) <= n_jobs
    assert Runtime.current().n_jobs == 1


def test_a_helper_that_is_done_joins_in_the_first_job():
    both = threading.Barrier(2, timeout=30)
    with Runtime.create(n_jobs=2).running():
        met, _ = together(lambda: each(lambda _: both.wait(), range(2)), lambda: None)
    assert sorted(met) == [0, 1]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_the_first_error_is_raised_once_no_task_runs(n_jobs):
    running = set()

    def fail(item):
        running.add(item)
        time.sleep([0.05, 0, 0.1][item % 3])
        running.remove(item)
        raise ValueError(f"item {item}")

    with Runtime.create(n_jobs=n_jobs).running():
        with pytest.raises(ValueError, match="item 0"):
            each(fail, range(30))
        assert not running


def test_pieces_cover_the_rows_once():
    with Runtime.create(n_jobs=3).running():
        assert by_rows(lambda rows: (rows.start, rows.stop), 10, 4) == [(0, 4), (4, 8), (8, 10)]


@pytest.mark.usefixtures("few_replicates")
def test_threads_change_nothing_on_tissue_that_is_cut_into_pieces():
    tissue = sm.datasets.tissue(20_000, 60, n_domains=3, layout="irregular")
    short = sm.inference.Gibbs(chains=2, warmup=10, draws=20)
    fits = []
    for n_jobs in (1, 3):
        cells = tissue.copy()
        domains = sm.tl.domains(cells, 3, inference=short, n_jobs=n_jobs)
        fits.append([domains, sm.tl.markers(cells, n_jobs=n_jobs), sm.tl.modules(cells, 3, n_jobs=n_jobs)])
    for one, three in zip(*fits, strict=True):
        assert one.estimates.identical(three.estimates)


def test_finished_tasks_keep_no_data_while_the_helper_is_busy():
    started, done = threading.Event(), threading.Event()

    def work():
        started.wait(30)
        arrays = [np.zeros(1) for _ in range(4)]
        references = list(map(weakref.ref, arrays)) + list(map(weakref.ref, each(np.copy, arrays)))
        del arrays
        alive = sum(reference() is not None for reference in references)
        done.set()
        return alive

    with Runtime.create(n_jobs=2).running():
        assert together(work, lambda: (started.set(), done.wait(30)))[0] == 0

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import scipy.linalg  # noqa: F401  (it has a BLAS of its own)
from threadpoolctl import threadpool_info, threadpool_limits

import spatialmodel as sm
from spatialmodel.core.runtime import single_threaded_libraries


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_results_keep_their_order(n_jobs):
    def slow_first(item, offset):
        time.sleep(0.02 * (item == 0))
        return item + offset

    assert sm.Runtime.create(n_jobs=n_jobs).map(slow_first, range(20), 100) == list(range(100, 120))


def test_threads_read_only_a_little_ahead():
    source = iter(range(1000))
    results = sm.Runtime.create(n_jobs=2).threads(abs, source)
    assert next(results) == 0
    results.close()
    assert next(source) == 5


@pytest.mark.parametrize(
    "setting", [{"n_jobs": 0}, {"n_jobs": 1.5}, {"rng": -1}, {"rng": "a"}, {"client": "a"}]
)
def test_impossible_settings_are_named(setting):
    with pytest.raises(sm.InputError, match=next(iter(setting))):
        sm.Runtime.create(**setting)


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_is_held_to_one_thread_from_any_thread():
    def inside():
        with single_threaded_libraries():
            return blas_threads()

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        before = blas_threads()
        assert inside() == other.submit(inside).result() == inside() == {1}
        assert blas_threads() == before


def test_blas_stays_on_one_thread_until_the_last_task_ends():
    with threadpool_limits(2, "blas"):
        before, first, second = blas_threads(), single_threaded_libraries(), single_threaded_libraries()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before

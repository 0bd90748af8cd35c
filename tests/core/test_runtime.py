import time

import pytest

import spatialmodel as sm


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

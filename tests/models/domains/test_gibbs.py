"""`Gibbs` with models that know nothing of the built-in one."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn.metrics import adjusted_rand_score

import spatialmodel as sm
from spatialmodel.inference.diagnostics import effective_size, r_hat
from spatialmodel.inference.relabel import adjusted_rand


class Switching:
    """Renames its three labels at every sweep. Their means are too close to be sorted."""

    def initialize(self, truth, rng):
        return None

    def sweep(self, truth, state, rng):
        names = rng.permutation(3)
        noisy = np.where(rng.random(len(truth)) < 0.15, rng.integers(3, size=len(truth)), truth)
        return names[noisy], np.argsort(names) * 0.1 + rng.normal(0, 0.1, 3)

    def labels(self, truth, state):
        return state[0], 3

    def record(self, truth, state):
        return {
            "mean": (("domain",), state[1]),
            "twice": (("location",), 2.0 * truth),
            "lp": ((), state[1].sum()),
        }


def test_labels_are_matched_within_and_across_chains():
    truth = np.arange(90) % 3
    chains = sm.inference.Gibbs(3, 5, 200).run(Switching(), truth, sm.Runtime.create(0, 2))
    found = chains.probability.argmax(axis=1)
    assert adjusted_rand_score(truth, found) == chains.agreement == 1
    assert chains.probability.max(axis=1).mean() == pytest.approx(0.9, abs=0.01)
    np.testing.assert_allclose(
        chains.posterior["mean"].mean("draw")[:, found[:3]], [[0, 0.1, 0.2]] * 3, atol=0.03
    )
    np.testing.assert_allclose(chains.means["twice"], 2 * truth)
    assert chains.sample_stats["lp"].shape == (3, 200)
    assert chains.diagnostics["r_hat"].max() < 1.03


def test_memory_does_not_grow_with_locations_times_draws():
    def peak(draws):
        tracemalloc.start()
        sm.inference.Gibbs(1, 0, draws).run(Switching(), np.arange(30_000) % 3, sm.Runtime.create(0, 1))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(4)
    assert peak(200) < 1.2 * peak(10)


def test_diagnostics_of_autoregressive_chains():
    draws = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(4, 5_000, 1)), axis=1)
    assert effective_size(draws)[0] == pytest.approx(20_000 * 0.2 / 1.8, rel=0.15)
    assert r_hat(draws)[0] < 1.01
    assert r_hat(draws + np.array([0, 0, 0, 3])[:, None, None])[0] > 1.2
    assert r_hat(draws * np.array([1, 1, 1, 5])[:, None, None])[0] > 1.1


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3)), min_size=1, max_size=40))
def test_adjusted_rand_is_scikit_learns(pairs):
    first, second = np.array(pairs).T
    assert adjusted_rand([first, second])[0, 1] == pytest.approx(adjusted_rand_score(first, second))


@pytest.mark.parametrize("setting", [{"chains": 0}, {"draws": 0}, {"warmup": -1}, {"thin": 1.5}])
def test_impossible_settings_are_refused(setting):
    with pytest.raises(sm.InputError, match=next(iter(setting))):
        sm.inference.Gibbs(**setting)

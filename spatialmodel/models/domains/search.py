"""Finds a good mode for the chains to start in: over-cluster, merge, then split and merge again.

A single-site sampler never leaves the partition that it starts near, so this decides the result.
"""

import numpy as np

from ...core.compiled import kernel
from .field import Field, State

#: Powers of the posterior in successive sweeps: explore, then freeze.
_QUICK = (1, 1, 2, 30)
_THOROUGH = (1,) * 10 + (1.5, 2, 3, 5, 30, 30)


def settle(field: Field, state: State, rng: np.random.Generator, schedule: tuple = _THOROUGH) -> State:
    """Anneal `state` in place towards the nearest mode."""
    field.anneal(state, rng, schedule)
    return state


def merge_down(field: Field, state: State, k: int, rng: np.random.Generator) -> State:
    """Merge the pair that costs least, until `k` domains are left."""
    while state.n_domains > k:
        gain = field.merge_gain(state)
        gain[np.tril_indices(len(gain))] = -np.inf
        keep, drop = np.unravel_index(gain.argmax(), gain.shape)
        renamed = np.insert(np.arange(len(gain) - 1, dtype=np.uint8), drop, keep)
        sums = np.delete(state.sums, drop, axis=0)
        sums[keep] += state.sums[drop]
        state = State(renamed[state.labels], sums, state.strength)
        settle(field, state, rng, _QUICK if state.n_domains > k else _THOROUGH)
    return state


def k_means(points: np.ndarray, k: int, rng: np.random.Generator, rounds: int = 6) -> np.ndarray:
    """A rough partition into `k` groups, none empty. scikit-learn's takes longer to call than this to run."""
    seeds, nearest = [rng.integers(len(points))], np.full(len(points), np.inf)
    norms = np.einsum("ij,ij->i", points, points)
    for _ in range(k - 1):
        distance = norms + norms[seeds[-1]] - 2 * points @ points[seeds[-1]]
        nearest = np.minimum(nearest, np.maximum(distance, 1e-30))
        nearest[seeds] = 0
        cumulative = np.cumsum(nearest)
        seeds.append(np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right"))
    centres, labels = points[seeds], np.empty(len(points), np.intp)
    for _ in range(rounds):
        centres = _regroup(points, points @ centres.T, (centres**2).sum(axis=1) / 2, np.array(seeds), labels)
    return labels


@kernel(fastmath=True)
def _regroup(
    points: np.ndarray, products: np.ndarray, halved_norms: np.ndarray, seeds: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Give each point but the seeds its nearest centre's label, and return the groups' means."""
    for i in range(len(points)):
        best, label = products[i, 0] - halved_norms[0], 0
        for k in range(1, len(seeds)):
            closeness = products[i, k] - halved_norms[k]
            best, label = (closeness, k) if closeness > best else (best, label)
        labels[i] = label
    for k in range(len(seeds)):
        labels[seeds[k]] = k
    sums, sizes = np.zeros((len(seeds), points.shape[1])), np.zeros((len(seeds), 1))
    for i in range(len(points)):
        own, point = sums[labels[i]], points[i]
        sizes[labels[i], 0] += 1
        for c in range(len(own)):
            own[c] += point[c]
    return (sums / sizes).astype(points.dtype)


def start(field: Field, guide: np.ndarray, k: int, rng: np.random.Generator) -> State:
    """One random start: about twice as many groups as wanted, merged down."""
    if k == 1:
        return field.state(np.zeros(len(field)), 1)
    many = min(2 * k + 2, len(field), 255)
    state = settle(field, field.state(k_means(guide, many, rng), many), rng)
    return merge_down(field, state, k, rng)


def split_and_merge(field: Field, state: State, guide: np.ndarray, rng: np.random.Generator) -> State:
    """Split each domain in turn and merge the cheapest pair, keeping what raises the density."""
    k, density = state.n_domains, field.log_density(state)
    for domain in range(k):
        members = np.flatnonzero(state.labels == domain)
        if len(members) < 2:
            continue
        labels = state.labels.copy()
        labels[members[k_means(guide[members], 2, rng) == 1]] = k
        trial = merge_down(field, settle(field, field.state(labels, k + 1), rng), k, rng)
        if (trial_density := field.log_density(trial)) > density:
            state, density = trial, trial_density
    return state


def best_mode(field: Field, guide: np.ndarray, k: int, rng: np.random.Generator, starts: int) -> State:
    """The densest of several starts, improved by splitting and merging."""
    state = max((start(field, guide, k, rng) for _ in range(starts)), key=field.log_density)
    return split_and_merge(field, state, guide, rng) if k > 1 else state

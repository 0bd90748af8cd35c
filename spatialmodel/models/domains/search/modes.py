"""Finds a good mode of one field: over-cluster, then merge.

A single-site sampler never leaves the partition that it starts near, so these moves decide the result.
"""

import numpy as np

from ....spatial.pooling import pool
from ..defaults import SearchDefaults, SeparationDefaults
from ..kmeans import k_means
from ..sampler.conjugate import Multinomial
from ..sampler.field import MAX_LABELS, Field, State


def clustering_values(field: Field) -> np.ndarray:
    """The values on which k-means proposes starts and splits."""
    sites = field.sites
    shares = [part for part, _ in field.parts if isinstance(part, Multinomial) and part.weight > 0]
    if not shares:
        return sites.embedding
    pooled = pool(sites.composition, sites.graph, field.defaults.search.usual_steps)
    counts = np.maximum(pooled, 0) + np.float32(1e-6)
    roots = np.sqrt(counts / counts.sum(axis=1, keepdims=True))
    # On this scale a share's squared difference is what it adds to the log likelihood, doubled.
    return np.hstack(
        [sites.embedding, roots * np.float32(2 * np.sqrt(shares[0].weight * counts.sum(axis=1).mean()))]
    )


def nearest_mode(field: Field, labels: np.ndarray, k: int, rng: np.random.Generator) -> State:
    """Anneal from `labels` to the nearest mode."""
    state = field.state(labels, k)
    field.anneal(state, rng, field.defaults.search.annealing)
    return state


def merge_cheapest(field: Field, state: State, rng: np.random.Generator) -> State:
    """Merge the pair that costs least, and let the labels adjust. Among many, one merge changes little."""
    gain = field.merge_gain(state)
    gain[np.tri(len(gain), dtype=bool)] = -np.inf
    keep, drop = np.unravel_index(gain.argmax(), gain.shape)
    renamed = np.insert(np.arange(len(gain) - 1, dtype=np.uint8), drop, keep)
    sums = np.delete(state.sums, drop, axis=0)
    sums[keep] += state.sums[drop]
    merged = State(renamed[state.labels], sums, state.strength)
    defaults = field.defaults.search
    if merged.n_domains % (1 + merged.n_domains // defaults.groups_per_merge) == 0:
        field.anneal(merged, rng, defaults.quick_annealing)
    return merged


def n_clusters(k: int, n_sites: int, defaults: SearchDefaults | SeparationDefaults) -> int:
    """How many clusters to start from, in search of `k` domains."""
    return min(defaults.groups_per_domain * k + defaults.spare_groups, n_sites, MAX_LABELS)


def over_cluster(field: Field, points: np.ndarray, k: int, rng: np.random.Generator) -> State:
    """A mode with `k` domains, from k-means in the `clustering_values`."""
    return nearest_mode(field, k_means(points, k, rng), k, rng)


def find_mode(field: Field, k: int, rng: np.random.Generator) -> State:
    """Start from about twice as many groups as are wanted, and merge down."""
    if k == 1:
        return field.state(np.zeros(len(field)), 1)
    defaults = field.defaults.search
    many = n_clusters(k, len(field), defaults)
    state = field.state(k_means(clustering_values(field), many, rng), many)
    field.anneal(state, rng, defaults.quick_annealing)
    while state.n_domains > k:
        state = merge_cheapest(field, state, rng)
    field.anneal(state, rng, defaults.annealing)
    return state

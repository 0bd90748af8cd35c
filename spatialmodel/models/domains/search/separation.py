"""Tells well-separated domains from slices of a gradient."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from ....core.runtime import Runtime
from ....spatial.moran import moran
from ....spatial.patches import summing, within_groups
from ....spatial.pooling import pool
from ..defaults import Defaults, SeparationDefaults
from ..embedding.axes import spatial_directions, whitening
from ..embedding.observations import Observations
from ..sampler.field import Field
from ..sampler.mixture import Mixture
from .modes import clustering_values, over_cluster
from .scoring import border_share


def find_separated(data: Observations, mixture: Mixture, n_groups: int, runtime: Runtime) -> np.ndarray:
    """The partition with the most domains that are all well separated, from `n_groups` at a fine scale.

    Cell types are well separated too, but their borders are ragged. Then the answer is one domain.
    """
    defaults = mixture.defaults
    fine = mixture.at(defaults.scale(defaults.search.fine_steps))
    features, values = fine.features(data, "never")
    field = fine.field_of(data, features, values)
    unpooled = clustering_values(fine.field_of(data, features, replace(features, steps=0).apply(data)))
    seedings = defaults.separation.seeding_steps
    tasks = list(zip(seedings, runtime.rng.spawn(len(seedings)), strict=True))
    found = runtime.map(_from_seeds, tasks, field, unpooled, n_groups, label="Well-separated domains")
    labels = max(found, key=np.max)
    compact = defaults.separation.compact_borders * np.sqrt((labels.max() + 1) / len(labels))
    is_tidy = border_share(labels, data.graph) < compact + defaults.ragged_borders
    return labels if is_tidy else np.zeros_like(labels)


def _from_seeds(
    task: tuple[float, np.random.Generator], field: Field, unpooled: np.ndarray, n_groups: int
) -> np.ndarray:
    steps, rng = task
    points = clustering_values(field)
    state = over_cluster(field, pool(points, field.sites.graph, steps), n_groups, rng)
    return merge_overlapping(points, unpooled, state.labels, field.defaults)


def merge_overlapping(
    points: np.ndarray, unpooled: np.ndarray, labels: np.ndarray, defaults: Defaults
) -> np.ndarray:
    """Merge the least separated pair of groups until all lie `least_separation` deviations apart.

    Each pair is judged along its own difference, by its own variances. The unpooled values must
    differ too, so that sites do not count as a domain because of their neighbours.
    """
    small = defaults.separation.small_group
    whiten = _whitening(points, labels)
    points = points @ whiten
    unpooled = unpooled @ whiten
    labels = labels.astype(np.intp)
    means = np.array([summing(labels, mean=True) @ values for values in (points, unpooled)])
    covariances = np.array([_covariance(points[labels == label], small) for label in range(means.shape[1])])
    is_left = np.ones(len(covariances), bool)

    def separations(group: int) -> np.ndarray:
        difference, own_difference = means - means[:, [group]]
        both = (covariances @ difference[..., None])[..., 0] + difference @ covariances[group]
        distance = np.minimum((difference**2).sum(axis=1), (difference * own_difference).sum(axis=1))
        apart = distance / np.sqrt((both * difference).sum(axis=1) / 2 + 1e-12)
        return np.where(is_left & (np.arange(len(apart)) != group), apart, np.inf)

    table = np.array([separations(group) for group in range(len(covariances))])
    while table.min() < defaults.least_separation:
        keep, drop = sorted(np.unravel_index(table.argmin(), table.shape))
        labels[labels == drop] = keep
        is_left[drop] = False
        members = np.flatnonzero(labels == keep)
        means[:, keep] = [values[members].mean(axis=0) for values in (points, unpooled)]
        covariances[keep] = _covariance(points[members], small)
        table[drop] = table[:, drop] = np.inf
        table[keep] = table[:, keep] = separations(int(keep))
    return (np.cumsum(is_left) - 1)[labels]


def merge_fluctuations(points: np.ndarray, labels: np.ndarray, least: float) -> np.ndarray:
    """Join the groups that differ by less than `least` deviations of the tissue within all groups.

    A smooth programme that runs through every domain can happen to be high in one half of one of them.
    """
    means = summing(labels, mean=True) @ points @ _whitening(points, labels)
    return connected_components(cdist(means, means) < least, directed=False)[1][labels]


def _whitening(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The map under which the covariance within groups is the identity."""
    return whitening(within_groups(points.astype(np.float64), labels), 1e-6)


def _covariance(whitened: np.ndarray, small: int) -> np.ndarray:
    """A group's covariance, widened for a small one: a few odd sites are easily set apart from the rest."""
    n, d = whitened.shape
    centred = whitened - whitened.mean(axis=0)
    return (centred.T @ centred + d * np.eye(d)) / (n + d) * (1 + (small / n) ** 2)


def is_smooth_field(
    scores: np.ndarray,
    graph: sp.csr_array,
    labels: np.ndarray,
    n_directions: int,
    defaults: SeparationDefaults,
) -> bool:
    """Whether the sites vary together in only so many directions, and the labels merely cut through that."""
    centred = (scores - scores.mean(axis=0)).astype(np.float64)
    shared = moran(centred @ spatial_directions(centred, graph), graph)
    autocorrelation = np.nan_to_num(shared.statistic)
    holds_most = shared.covariance[:n_directions].sum() > defaults.gradient_share * shared.covariance.sum()
    rest = autocorrelation[n_directions:].max(initial=0)
    rest_is_noise = rest < defaults.other_autocorrelation * autocorrelation[0]
    return bool(holds_most and rest_is_noise and _sharpness(centred, graph, labels) < defaults.sharp_border)


def _sharpness(scores: np.ndarray, graph: sp.csr_array, labels: np.ndarray) -> float:
    source, target = graph.nonzero()
    crossing = labels[source] < labels[target]
    source = source[crossing]
    target = target[crossing]
    means = summing(labels, mean=True) @ scores
    difference = means[labels[source]] - means[labels[target]]
    whole = (difference**2).sum()
    return float(((scores[source] - scores[target]) * difference).sum() / whole) if whole > 0 else 1.0

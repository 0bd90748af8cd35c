"""Partitions the tissue into each number of domains, for a `Criterion` to choose from."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import xlogy

from ....core.limits import MAX_DOMAINS
from ....core.runtime import Runtime
from ....inference.relabel import mean_agreement
from ....spatial.patches import crosstab, summing, within_groups
from ....spatial.pooling import pool
from ..criteria import Candidates, Criterion
from ..defaults import Defaults, SelectionDefaults
from ..embedding.observations import Observations
from ..sampler.conjugate import PAPER_PRIOR_SIZE
from ..sampler.field import MAX_LABELS, Field, checked
from ..sampler.mixture import Mixture
from .modes import clustering_values, find_mode, merge_cheapest, over_cluster
from .scoring import Covariation
from .separation import find_separated, is_smooth_field, merge_fluctuations


class Step(NamedTuple):
    """One partition on a path of merges."""

    labels: np.ndarray
    explained: float


def find_candidates(
    data: Observations,
    mixture: Mixture,
    wanted: Sequence[int] | None,
    separated: np.ndarray,
    batch: np.ndarray,
    is_spatial: bool,
    runtime: Runtime,
) -> Candidates:
    """Merge down from many groups, several times. Without `wanted`, every number on the way may be chosen."""
    defaults = mixture.defaults
    selection = defaults.selection
    covariation = Covariation.of_all(data, mixture)
    points = pool(covariation.values, data.graph, defaults.search.fine_steps)
    distinct = merge_fluctuations(points, separated, defaults.least_separation)
    n_separated = count_separated(distinct, batch, selection)
    n_groups = _n_groups(data, max(n_separated, *wanted or [1]), defaults)

    field = mixture.field(data)
    streams = runtime.rng.spawn(selection.n_searches)
    paths = runtime.map(_merge_path, streams, field, covariation, batch, n_groups, label="Numbers of domains")
    steps = dict(enumerate(zip(*paths, strict=True), 1))
    partitions = {k: np.array([step.labels for step in own]) for k, own in steps.items()}

    @cache
    def is_gradient(k: int) -> bool:
        if count_separated(separated, batch, selection) > 1:
            return False
        coarse = mixture.at(defaults.scale(selection.gradient_steps))
        labels = find_mode(coarse.field(data), k, runtime.rng).labels
        directions = selection.gradient_directions
        return is_smooth_field(covariation.values, data.graph, labels, directions, defaults.separation)

    ks = np.array(wanted or range(1, min(n_groups, MAX_DOMAINS) + 1))
    return Candidates(
        n_domains=ks,
        sites=field.sites,
        partitions=partitions,
        explained={k: float(np.mean([step.explained for step in own])) for k, own in steps.items()},
        icl=np.array([_icl(field, partitions[k][0], mixture.image_weight(data)) for k in ks]),
        stability=np.array([mean_agreement(partitions[k]) for k in ks]),
        n_separated=n_separated,
        is_spatial=is_spatial,
        is_gradient=is_gradient,
        defaults=defaults,
    )


def scored(candidates: Candidates, criterion: Criterion) -> xr.Dataset:
    """The table of candidates, as it is stored."""
    ks = candidates.n_domains
    columns = {
        "candidate_score": checked(criterion, "score", criterion.score(candidates), [ks.shape], np.float64),
        "candidate_icl": candidates.icl,
        "candidate_stability": candidates.stability,
    }
    return xr.Dataset({name: ("candidate", column) for name, column in columns.items()}, {"candidate": ks})


def separated_domains(data: Observations, mixture: Mixture, runtime: Runtime) -> np.ndarray:
    """Look for well-separated domains among ever more groups, until most of the groups are surplus."""
    defaults = mixture.defaults
    most = int(np.clip(len(data) // defaults.selection.sites_per_group, 1, MAX_LABELS))
    n_groups = min(max(defaults.selection.first_groups, data.scores.shape[1]), most)
    while True:
        labels = find_separated(data, mixture, n_groups, runtime)
        if defaults.separation.groups_per_domain * (labels.max() + 1) <= n_groups or n_groups == most:
            return labels
        n_groups = min(2 * n_groups, most)


def _n_groups(data: Observations, needed: int, defaults: Defaults) -> int:
    """The number of groups to merge down from. Those past `needed` show what a surplus one explains."""
    selection = defaults.selection
    # More components than usual were kept because many domains may need them.
    further = max(data.scores.shape[1] - defaults.n_components, 0)
    usual = selection.first_groups + selection.groups_per_component * further
    affordable = min(usual, len(data) // selection.sites_per_group)
    return min(max(affordable, int(selection.groups_per_domain * needed)), len(data), MAX_LABELS)


def count_separated(labels: np.ndarray, batch: np.ndarray, selection: SelectionDefaults) -> int:
    """Every patient's tumour is separated from the others'. So such domains count only if most are shared."""
    table = crosstab(labels, batch)
    n_shared = int((table.max(axis=1) < selection.one_batch * table.sum(axis=1)).sum())
    return len(table) if not batch.any() or 2 * n_shared >= len(table) else max(n_shared, 1)


def _merge_path(
    rng: np.random.Generator, field: Field, covariation: Covariation, batch: np.ndarray, n_groups: int
) -> list[Step]:
    """Partitions into 1 to `n_groups` domains, found by merging from the most."""
    selection = field.defaults.selection
    state = over_cluster(field, clustering_values(field), n_groups, rng)
    path = []
    while True:
        explained = covariation.explained(state.labels)
        if batch.any():
            held_out = covariation.explained_by_others(state.labels, batch, selection.shrinkage_sites)
            explained = (1 - selection.held_out_weight) * explained + selection.held_out_weight * held_out
        path.append(Step(state.labels, explained))
        if state.n_domains == 1:
            return path[::-1]
        state = merge_cheapest(field, state, rng)


def _icl(field: Field, labels: np.ndarray, image_weight: float) -> float:
    """The paper's criterion. Its prior on the variances keeps a domain of one location finite."""
    values = field.sites.embedding
    sizes = np.bincount(labels)[:, None]
    squares = summing(labels) @ within_groups(values, labels).astype(np.float64) ** 2
    variance = (squares + PAPER_PRIOR_SIZE) / (sizes + PAPER_PRIOR_SIZE)
    expression = -(sizes * np.log(2 * np.pi * variance) + squares / variance).sum() / 2
    counts = summing(labels) @ field.sites.composition
    image = image_weight * xlogy(counts, counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)).sum()
    n_parameters = len(sizes) * (2 * values.shape[1] + max(counts.shape[1] - 1, 0))
    return float(-2 * (expression + image) + n_parameters * np.log(len(labels)))

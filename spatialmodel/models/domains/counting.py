"""Chooses the number of domains.

Neighbours share noise, so one more domain always explains something, and ICL keeps falling. The slope
heuristic of Birgé and Massart measures that gain where there are far too many domains, and asks each
real one for a multiple of it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import xlogy

from ...core.runtime import Runtime
from ...inference.relabel import adjusted_rand
from ...spatial.patches import summing
from .field import Field
from .reduction import Recipe
from .search import split_and_merge, start
from .selection import Scored, guide

#: The slope is measured on this many numbers of domains, starting no lower than `SURPLUS`.
PROBES, SURPLUS = 8, 13
MOST = SURPLUS + PROBES - 1


class Trial(NamedTuple):
    #: The log likelihood of the locations' own, unpooled values.
    own: float
    #: That of the pooled values, less the cost of naming each label. Slicing a gradient gains none.
    distinct: float
    icl: float
    stability: float


def rank_candidates(
    scored: Scored, recipe: Recipe, candidates: Sequence[int], runtime: Runtime
) -> xr.Dataset:
    """Fit and score each number of domains."""
    field, own = scored.field(recipe), scored.values(recipe._replace(pooling=0))
    image_weight = scored.specification.image_weight / scored.specification.temper
    last = max(MOST, candidates[-1] + (PROBES if candidates[-1] > MOST else 0))
    last = min(last, max(len(field) // 10, candidates[-1]))
    probes = list(range(last - max(1, min(PROBES - 1, last // 2)), last + 1))
    ks = np.array(sorted({1, *candidates, *probes}))
    tasks = list(zip(ks, runtime.rng.spawn(len(ks)), strict=True))[::-1]  # The longest go first.
    trials = runtime.map(_try, tasks, field, own, image_weight, label="Numbers of domains")[::-1]
    likelihood, distinct, icl, stability = np.array(trials).T
    score = score_candidates(ks, likelihood, distinct, np.isin(ks, probes), len(field), own.shape[1])
    columns = {"candidate_score": score, "candidate_icl": icl, "candidate_stability": stability}
    table = xr.Dataset({name: ("candidate", column) for name, column in columns.items()}, {"candidate": ks})
    return table.sel(candidate=list(candidates))


def score_candidates(
    ks: np.ndarray, own: np.ndarray, distinct: np.ndarray, probe: np.ndarray, n: int, d: int
) -> np.ndarray:
    """Each number's gain over one domain, less its price, per location."""
    own, distinct, extra = (own - own[0]) / n, (distinct - distinct[0]) / n, ks - 1
    own_slope, distinct_slope = (np.polyfit(ks[probe], gain[probe], 1)[0] for gain in (own, distinct))
    # The price is at least BIC's, and enough that a blend along the border of two domains is not a third.
    price = max(2.5 * own_slope, max(d, 2) * np.log(n) / (2 * n), (own[1:] / extra[1:]).max() / 8)
    score = own - extra * price
    # Slices of a smooth gradient raise the likelihood too, but do not stand out from the surplus ones.
    distinct = distinct - extra * max(1.6 * distinct_slope, 0.2)
    # In one or two dimensions real domains look like slices as well.
    last = distinct.argmax() if d > 2 else len(ks) - 1
    score[last:] = np.minimum(score[last:], score[last] + distinct[last:] - distinct[last])
    return score


def _try(task: tuple[int, np.random.Generator], field: Field, own: np.ndarray, image_weight: float) -> Trial:
    (k, rng), smooth = task, guide(field)
    states = [start(field, smooth, k, rng) for _ in range(2)]
    stability = adjusted_rand(states[0].labels, states[1].labels)
    state = max(states, key=field.log_density)
    labels = (split_and_merge(field, state, smooth, rng) if 1 < k < SURPLUS else state).labels
    sizes, counts = np.bincount(labels), summing(labels) @ field.sites.composition
    image = image_weight * xlogy(counts, counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)).sum()
    naming = xlogy(sizes, sizes / len(labels)).sum()
    pooled = field.sites.embedding
    n_parameters = 2 * k * pooled.shape[1] + k * max(counts.shape[1] - 1, 0)
    icl = -2 * (_diagonal_likelihood(pooled, labels) + image) + n_parameters * np.log(len(labels))
    return Trial(
        _shared_likelihood(own, labels) + image,
        _shared_likelihood(pooled, labels) + image + naming,
        icl,
        stability,
    )


def _within(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    values = values.astype(np.float64)
    return values - (summing(labels, mean=True) @ values)[labels]


def _shared_likelihood(values: np.ndarray, labels: np.ndarray) -> float:
    residuals = _within(values, labels)
    covariance = residuals.T @ residuals / len(values) + 1e-6 * np.eye(values.shape[1])
    return -len(values) / 2 * np.linalg.slogdet(covariance)[1]


def _diagonal_likelihood(values: np.ndarray, labels: np.ndarray) -> float:
    """With the paper's prior on the variances, so that a domain of one location stays finite."""
    sizes, squares = np.bincount(labels)[:, None], summing(labels) @ _within(values, labels) ** 2
    variance = (squares + 0.2) / (sizes + 0.2)
    return -(sizes * np.log(2 * np.pi * variance) + squares / variance).sum() / 2

"""Chooses the number of domains."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from ...core.runtime import Runtime
from ...inference.relabel import adjusted_rand
from .field import Field, State
from .search import best_mode
from .selection import guide


def paper_icl(field: Field, state: State) -> float:
    """-2 log L + d log n at the fitted labels, up to a constant that does not depend on K."""
    likelihood = sum(part.evidence(state.sums[:, rows]).sum() for part, rows in field.parts)
    k, sites = state.n_domains, field.sites
    size = 2 * k * sites.embedding.shape[1] + k * max(sites.composition.shape[1] - 1, 0)
    return float(-2 * likelihood + size * np.log(len(field)))


def _try(task: tuple[int, np.random.Generator], field: Field, scores: np.ndarray) -> tuple[float, ...]:
    (k, rng), smooth = task, guide(field)
    states = [best_mode(field, smooth, k, rng, 1) for _ in range(2)]
    best = max(states, key=field.log_density)
    sizes = best.sums[:, 0]
    icl = paper_icl(field, best)
    return (
        -icl / 2 + sizes @ np.log(sizes / len(field)),
        icl,
        adjusted_rand(*(state.labels for state in states)),
    )


def rank_candidates(
    field: Field, scores: np.ndarray, candidates: Sequence[int], runtime: Runtime
) -> xr.Dataset:
    """Fit and score each number of domains."""
    tasks = list(zip(candidates, runtime.rng.spawn(len(candidates)), strict=True))
    results = np.array(runtime.map(_try, tasks, field, scores, label="Numbers of domains")).T
    names = ("candidate_score", "candidate_icl", "candidate_stability")
    columns = {name: ("candidate", column) for name, column in zip(names, results, strict=True)}
    return xr.Dataset(columns, {"candidate": list(candidates)})

"""Chooses among whole fits with the same number of domains.

Likelihoods of different embeddings cannot be compared, but their partitions can. Each recipe makes its
own mistakes, so the partition that agrees best with all the others is kept.
"""

from collections.abc import Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from ...core.runtime import Runtime
from ...inference.relabel import adjusted_rand
from ...spatial.pooling import pool
from .arrangement import Arrangement
from .field import Field
from .reduction import Basis, Recipe
from .search import best_mode
from .specification import Specification
from .tuning import nuclear_density

#: The numbers of components that are tried.
COMPONENTS = (20, 30)
#: The share of the cross-validated pooling that is used: the label prior smooths too.
POOLING = 0.7
#: Domains that agree less than this with those of the other embeddings are called unstable.
LEAST_STABILITY = 0.5


class Scored(NamedTuple):
    """Sites with their scores under each scaling of the genes."""

    data: Arrangement
    scores: list[np.ndarray]
    specification: Specification

    def values(self, recipe: Recipe) -> np.ndarray:
        """Sites × components, not yet centred."""
        if not self.scores:
            return np.empty((len(self.data), 0), np.float32)
        values = recipe.values(self.scores[recipe.scaling], self.data.graph)
        if not self.specification.density:
            return values
        return np.hstack([values, pool(nuclear_density(self.data), self.data.graph, recipe.pooling)])

    def field(self, recipe: Recipe) -> Field:
        values = self.values(recipe)
        return self.specification.field(self.data, values - values.mean(axis=0))


def list_recipes(bases: Sequence[Basis], n_components: int | None, pooling: float | None) -> list[Recipe]:
    """The recipes to compare, the plainest first. A setting that is given is not varied."""
    recipes = []
    for scaling, basis in enumerate(bases):
        sizes = [min(size, basis.axes.shape[1]) for size in ([n_components] if n_components else COMPONENTS)]
        steps = [round(POOLING * basis.steps, 3) if pooling is None else pooling]
        # In a few dimensions, a score's length is much of what tells domains apart.
        lengths = ("never", "before", "after") if min(sizes) > 5 else ("never",)
        recipes += [Recipe(scaling, *choice) for choice in product(sizes, steps, lengths)]
    return list(dict.fromkeys(recipes))


def guide(field: Field) -> np.ndarray:
    """Smooth values in which starts and splits are proposed."""
    sites = field.sites
    if sites.embedding.shape[1]:
        return pool(sites.embedding, sites.graph, 0.5)
    counts = np.maximum(pool(sites.composition, sites.graph, 2), 0) + np.float32(1e-6)
    return np.sqrt(counts / counts.sum(axis=1, keepdims=True))


def _fit_recipe(task: tuple[Recipe, np.random.Generator], scored: Scored, k: int, starts: int) -> np.ndarray:
    field = scored.field(task[0])
    return best_mode(field, guide(field), k, task[1], starts).labels


def choose_recipe(
    scored: Scored, recipes: Sequence[Recipe], k: int, runtime: Runtime
) -> tuple[Recipe, np.ndarray, float]:
    """The most central recipe, its labels, and their mean adjusted Rand index with the others'."""
    tasks = list(zip(recipes, runtime.rng.spawn(len(recipes)), strict=True))
    starts = max(2, 6 // len(recipes))
    partitions = runtime.map(_fit_recipe, tasks, scored, k, starts, label="Comparing embeddings")
    agreement = np.zeros(len(partitions))
    for i, j in combinations(range(len(partitions)), 2):
        agreement[[i, j]] += adjusted_rand(partitions[i], partitions[j]) / (len(partitions) - 1)
    best = int(agreement.argmax())
    return recipes[best], partitions[best], agreement[best] if len(recipes) > 1 else np.nan

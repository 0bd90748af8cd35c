"""Settles everything that the chains take as given: embedding, weights, number of domains and start."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from ...core.errors import InputError
from ...core.limits import require_memory
from ...core.runtime import Runtime
from ...profiles.geospatial import Layout
from .arrangement import Arrangement
from .counting import rank_candidates
from .emission import Parameters
from .field import Field, State
from .reduction import Basis, Recipe
from .search import settle, start
from .selection import COMPONENTS, Scored, choose_recipe, guide, list_recipes
from .specification import Specification
from .tuning import image_noise

if TYPE_CHECKING:
    from .model import MRFMixture

#: Larger tissue is searched on groups of locations: about this many, of at most this size.
SEARCH_SITES, LARGEST_GROUP = 8_000, 64
#: The most domains that `n_domains="auto"` tries.
MOST_CANDIDATES = 14
TEMPER = 0.7


@dataclass(frozen=True)
class Locations:
    """What the summary needs to know about the table's own rows."""

    layout: Layout
    #: Each row's site in the field.
    site: np.ndarray
    classes: tuple[str, ...]
    genes: np.ndarray | None


@dataclass(frozen=True)
class Problem:
    """What every chain shares."""

    field: Field
    start: State
    specification: Specification
    locations: Locations
    recipe: Recipe
    #: What a transfer needs to compute the same values.
    reduction: xr.Dataset
    #: What selection found, to be stored with the estimates.
    selection: xr.Dataset
    #: Parameters that are not sampled, in a transfer.
    fixed: Parameters = field(default_factory=dict)


def arrange(views: Mapping[str, Any], grid: float | None) -> tuple[Arrangement, Locations]:
    """Put the views in the sampler's order, on the grid if there is one."""
    layout, molecular, image = views["geospatial"], views.get("molecular"), views.get("image")
    if molecular is None and image is None:
        raise InputError("Without expression, domains need a composition: name one with `composition`.")
    counts = np.empty((len(layout.sections), 0)) if image is None else image.counts
    if molecular is None:
        data = Arrangement.of(layout, [], counts, counts @ np.arange(1, 1 + counts.shape[1]) ** 2)
    else:
        data = Arrangement.of(layout, molecular.scores, counts, molecular.fingerprint)
    site = data.site
    if grid is not None:
        data = data.on_grid(grid)
        site = data.site[site]
    return data, Locations(
        layout, site, image.classes if image else (), molecular.genes if molecular else None
    )


def prepare(model: MRFMixture, views: Mapping[str, Any], runtime: Runtime) -> Problem:
    data, locations = arrange(views, model.grid)
    candidates = _candidates(model, len(data))
    require_memory(len(data) * (24.0 * max(candidates) + 400), f"Fitting {max(candidates)} domains")
    pilot, counting, choosing, finishing = (replace(runtime, rng=rng) for rng in runtime.rng.spawn(4))
    large = len(data) > max(1.5 * SEARCH_SITES, 20 * max(candidates))
    coarse = data.coarsened(min(len(data) / SEARCH_SITES, LARGEST_GROUP)) if large else data

    bases, scored, recipes = _score(model, coarse, model.specification(), large)
    scored = scored._replace(
        specification=_weigh_image(model, scored, recipes[0], max(candidates), pilot.rng)
    )
    selection, k = xr.Dataset(), candidates[0]
    if len(candidates) > 1:
        plain = scored.values(recipes[0]._replace(pooling=0))
        selection = rank_candidates(scored.field(recipes[0]), plain, candidates, counting)
        k = int(selection["candidate_score"].idxmax())
    recipe, labels, selection.attrs["stability"] = choose_recipe(scored, recipes, k, choosing)

    basis = bases[recipe.scaling] if bases else None
    if large:
        basis, scored, recipe = _refine(model, data, basis, recipe, scored.specification)
        labels = labels[coarse.site]
    values = scored.values(recipe)
    centre = values.mean(axis=0, dtype=np.float64)
    final = scored.specification.field(data, values - centre.astype(np.float32))
    state = final.state(labels, k)
    if large:
        settle(final, state, finishing.rng)
    reduction = (xr.Dataset() if basis is None else basis.to_dataset()).assign(centre=("component", centre))
    return Problem(final, state, scored.specification, locations, recipe, reduction, selection)


def _candidates(model: MRFMixture, n_sites: int) -> list[int]:
    if isinstance(model.n_domains, str):
        return list(range(1, 1 + max(1, min(MOST_CANDIDATES, n_sites // 10))))
    candidates = sorted({int(k) for k in np.atleast_1d(model.n_domains)})
    if candidates[-1] > n_sites:
        where = "locations with data" if model.grid is None else f"squares on a grid of {model.grid:g}"
        raise InputError(f"n_domains is {candidates[-1]}, but there are only {n_sites} {where}.")
    return candidates


def _score(
    model: MRFMixture, data: Arrangement, specification: Specification, coarse: bool
) -> tuple[list[Basis], Scored, list[Recipe]]:
    """Rotate each embedding, and list the recipes to try on them."""
    if not data.embeddings:
        return [], Scored(data, [], specification), [Recipe(0, 0, 0)]
    pooling = None if coarse else model.pooling
    if specification.published:
        basis, scores = Basis.leading(data.embeddings[0], model.n_components or 3)
        return [basis], Scored(data, [scores], specification), [Recipe(0, scores.shape[1], pooling or 0)]
    # A covariance is poorly known from fewer than about five locations for each component.
    most = model.n_components or max(2, min(max(COMPONENTS), len(data) // 5))
    bases, all_scores = map(
        list, zip(*(Basis.spatial(item, data, most) for item in data.embeddings), strict=True)
    )
    return bases, Scored(data, all_scores, specification), list_recipes(bases, model.n_components, pooling)


def _refine(
    model: MRFMixture, data: Arrangement, coarse: Basis | None, recipe: Recipe, specification: Specification
) -> tuple[Basis | None, Scored, Recipe]:
    """Carry a recipe that was chosen on groups over to the locations themselves."""
    if coarse is None:
        return None, Scored(data, [], specification), recipe
    embedding = data.embeddings[recipe.scaling]
    if specification.published:
        basis, scores = Basis.leading(embedding, recipe.n_components)
    else:
        basis, scores = Basis.spatial(
            embedding, data, recipe.n_components, coarse.axes[:, : recipe.n_components]
        )
    recipe = recipe._replace(pooling=basis.steps if model.pooling is None else model.pooling)
    return basis, Scored(data, [scores] * len(data.embeddings), specification), recipe


def _weigh_image(
    model: MRFMixture, scored: Scored, recipe: Recipe, k: int, rng: np.random.Generator
) -> Specification:
    """Weigh class counts by what they are worth in independent nuclei, judged within rough domains."""
    data, specification = scored.data, scored.specification
    if not data.composition.shape[1]:
        return replace(specification, image_weight=0)
    if specification.published:
        return specification
    rough = scored._replace(
        specification=replace(specification, image_weight=0 if scored.scores else 1)
    ).field(recipe)
    noise = image_noise(data.composition, start(rough, guide(rough), k, rng).labels, data.graph)
    weight = (noise.relevance if scored.scores else 1) / noise.overdispersion
    chosen = weight if model.image_weight is None else model.image_weight
    return replace(specification, image_weight=chosen, overdispersion=noise.overdispersion)

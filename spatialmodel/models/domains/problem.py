"""Settles everything that the chains take as given: embedding, weights, number of domains and start."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from ...core.errors import InputError
from ...core.limits import require_memory
from ...core.runtime import Runtime
from ...spatial.layout import Layout
from .arrangement import Arrangement
from .counting import MOST, rank_candidates
from .emission import Parameters
from .field import Field, State
from .reduction import Basis, Recipe
from .search import settle, start
from .selection import COMPONENTS, LEAST_STABILITY, POOLING, Scored, choose_recipe, guide, list_recipes
from .specification import Specification
from .tuning import LEAST_SHARE, image_noise, nuclear_density, spatial_share, unimaged

if TYPE_CHECKING:
    from .model import MRFMixture

#: Larger tissue is searched on groups of locations: about this many, of at most this size.
SEARCH_SITES, LARGEST_GROUP = 8_000, 64
#: Fewer components are used when each domain has a full covariance of its own.
FULL_COMPONENTS = 10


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
    #: Parameters that are not sampled, in a transfer. Otherwise none.
    fixed: Parameters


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
    width = model.n_components or FULL_COMPONENTS
    features = width * (width + 3) / 2 if model.covariance == "full" else 2 * max(width, *COMPONENTS)
    require_memory(len(data) * (24.0 * candidates[-1] + 12 * features), f"Fitting {candidates[-1]} domains")
    pilot, counting, choosing, finishing = (replace(runtime, rng=rng) for rng in runtime.rng.spawn(4))
    large = len(data) > 1.5 * SEARCH_SITES
    coarse = data.coarsened(min(len(data) / SEARCH_SITES, LARGEST_GROUP)) if large else data

    bases, scored, recipes = _score(model, coarse, large, runtime)
    scored = _piloted(model, scored, recipes[0], candidates[len(candidates) // 3], pilot.rng)
    selection, k = xr.Dataset(), candidates[0]
    if len(candidates) > 1:
        selection = rank_candidates(scored, recipes[0], candidates, counting)
        k = int(selection["candidate_score"].idxmax())
    recipe, labels, selection.attrs["stability"] = choose_recipe(scored, recipes, k, choosing)
    if selection.attrs["stability"] < LEAST_STABILITY:
        runtime.note(
            f"The {k} domains are unstable: other embeddings of the same data give quite different ones. "
            "Their confidence describes the borders, not whether the domains are real."
        )

    basis = bases[recipe.scaling] if bases else None
    if large:
        labels = labels[coarse.site]
        basis, scored, recipe = _refine(model, data, basis, recipe)
        scored = _weighed(model, scored, labels)
    specification = scored.specification
    if locations.classes and not specification.published:
        overdispersion = image_noise(data.composition, labels, data.graph).of_totals
        specification = replace(specification, overdispersion=overdispersion)
    values = scored.values(recipe)
    centre = values.mean(axis=0, dtype=np.float64)
    final = specification.field(data, values - centre.astype(np.float32))
    state = settle(final, final.state(labels, k), finishing.rng)
    reduction = (xr.Dataset() if basis is None else basis.to_dataset()).assign(centre=("component", centre))
    return Problem(final, state, specification, locations, recipe, reduction, selection, {})


def _candidates(model: MRFMixture, n_sites: int) -> list[int]:
    if isinstance(model.n_domains, str):
        return list(range(1, 1 + max(1, min(MOST, n_sites // 10))))
    candidates = sorted({int(k) for k in np.atleast_1d(model.n_domains)})
    if candidates[-1] > n_sites:
        where = "locations with data" if model.grid is None else f"squares on a grid of {model.grid:g}"
        raise InputError(f"n_domains is {candidates[-1]}, but there are only {n_sites} {where}.")
    return candidates


def _score(
    model: MRFMixture, data: Arrangement, coarse: bool, runtime: Runtime
) -> tuple[list[Basis], Scored, list[Recipe]]:
    """Rotate each embedding, and list the recipes to try on them."""
    specification, pooling = model.specification(), None if coarse else model.pooling
    if not data.embeddings:
        return [], Scored(data, [], specification), [Recipe(0, 0, 0)]
    if specification.published:
        basis, scores = Basis.leading(data.embeddings[0], model.n_components or 3)
        return [basis], Scored(data, [scores], specification), [Recipe(0, scores.shape[1], pooling or 0)]
    # A covariance is poorly known from fewer than about five locations for each component.
    given = model.n_components or (FULL_COMPONENTS if specification.covariance == "full" else None)
    most = given or max(2, min(max(COMPONENTS), len(data) // 5))
    rotated = list(runtime.threads(Basis.spatial, data.embeddings, data, most))
    bases, scored = [basis for basis, _ in rotated], Scored(data, [own for _, own in rotated], specification)
    return bases, scored, list_recipes(bases, given, pooling)


def _refine(
    model: MRFMixture, data: Arrangement, coarse: Basis | None, recipe: Recipe
) -> tuple[Basis | None, Scored, Recipe]:
    """Carry a recipe that was chosen on groups over to the locations themselves."""
    if coarse is None:
        return None, Scored(data, [], model.specification()), recipe
    embedding, size = data.embeddings[recipe.scaling], recipe.n_components
    if model.preset:
        basis, scores = Basis.leading(embedding, size)
    else:
        basis, scores = Basis.spatial(embedding, data, size, coarse.axes[:, :size])
    recipe = recipe._replace(pooling=POOLING * basis.steps if model.pooling is None else model.pooling)
    return basis, Scored(data, [scores] * len(data.embeddings), model.specification()), recipe


def _piloted(model: MRFMixture, scored: Scored, recipe: Recipe, k: int, rng: np.random.Generator) -> Scored:
    """Judge the image's noise within one domain, and then within rough ones found at that cautious weight."""
    cautious = _weighed(model, scored, np.zeros(len(scored.data), np.uint8))
    if model.preset or model.image_weight is not None or not cautious.specification.image_weight:
        return cautious
    if cautious.specification.temper <= LEAST_SHARE:
        # Expression this noisy may know no domain, and would make the image's own pattern look like noise.
        cautious = Scored(scored.data, [], replace(cautious.specification, image_weight=1))
    rough = cautious.field(recipe)
    return _weighed(model, scored, start(rough, guide(rough), k, rng).labels)


def _weighed(model: MRFMixture, scored: Scored, labels: np.ndarray) -> Scored:
    """Settle how much the expression and the image count."""
    data, specification = scored.data, scored.specification
    if scored.scores and not specification.published:
        temper = spatial_share(scored.scores[0][:, : min(COMPONENTS)], data)
        specification = replace(specification, temper=temper)
    if not data.composition.shape[1]:
        specification = replace(specification, image_weight=0)
    elif model.image_weight is not None:
        specification = replace(specification, image_weight=model.image_weight)
    elif not specification.published:
        noise = image_noise(data.composition, labels, data.graph)
        weight = (noise.relevance * specification.temper if scored.scores else 1) / noise.overdispersion
        specification = replace(specification, image_weight=weight)
    if scored.scores and specification.image_weight and not specification.published:
        # One cell a site leaves nothing to learn from the totals, and a cropped image's edge would mislead.
        density = np.median(np.abs(nuclear_density(data))) > 0.02 and unimaged(data).mean() < 0.05
        specification = replace(specification, density=bool(density))
    return scored._replace(specification=specification)

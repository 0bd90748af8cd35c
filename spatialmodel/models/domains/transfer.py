"""Poses the problem of labelling another section with a fit's domains."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from ...core.fit import Fit
from ...core.runtime import Runtime
from .problem import Problem, arrange
from .reduction import Basis, Recipe
from .selection import Scored
from .summary import PARAMETERS

if TYPE_CHECKING:
    from .model import MRFMixture


def prepare_transfer(model: MRFMixture, views: Mapping[str, Any], fit: Fit, runtime: Runtime) -> Problem:
    learnt, chosen = fit["mixture"], fit.estimates.attrs
    if "composition" not in learnt:
        views = {**views, "image": None}
    elif views["image"] is None and model.expression:
        runtime.note(
            "The fit used a composition, and this table has none. It was labelled by expression alone."
        )
    data, locations = arrange(views, model.grid)
    recipe = Recipe(*(chosen[name] for name in Recipe._fields))
    scores = (
        [Basis.from_dataset(learnt).apply(data.embeddings[recipe.scaling], data)] if data.embeddings else []
    )
    specification = replace(
        model.specification(),
        temper=chosen["temper"],
        image_weight=chosen["image_weight"] if locations.classes else 0,
        overdispersion=chosen["overdispersion"],
    )
    values = Scored(data, scores, specification).values(recipe._replace(scaling=0))
    field = specification.field(data, values - learnt["centre"].to_numpy().astype(np.float32))
    fixed = {name: learnt[name].to_numpy() for name in PARAMETERS if name in learnt}
    state = field.state(np.zeros(len(data)), learnt.sizes["domain"])
    state.parameters = fixed
    state = field.state(
        (field.coefficients(state).astype(np.float32) @ field.features).argmax(axis=0), state.n_domains
    )
    state.strength = chosen["strength"]
    return Problem(field, state, specification, locations, recipe, learnt, xr.Dataset(), fixed)

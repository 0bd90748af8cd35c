"""Poses the problem of labelling another section with a fit's domains."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from ...core.fit import Fit
from ...core.runtime import Runtime
from ...spatial.pooling import pool
from .alignment import Landmarks
from .problem import Problem, arrange
from .reduction import Basis, Recipe
from .selection import Scored
from .summary import PARAMETERS

if TYPE_CHECKING:
    from .model import MRFMixture


def prepare_transfer(model: MRFMixture, views: Mapping[str, Any], fit: Fit, runtime: Runtime) -> Problem:
    learnt, chosen = fit["mixture"], fit.estimates.attrs
    if "shares" not in learnt:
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
    if scores and "landmarks" in learnt:
        pooled = pool(scores[0], data.graph, 1 + float(learnt["steps"]))
        if Landmarks.of(pooled).spread < 0.5 * Landmarks(learnt["landmarks"].to_numpy(), 0).spread:
            runtime.note(
                "This table shows little of the variation that told the fit's domains apart. Unless it lies "
                "within one of them, it is another kind of tissue and its labels mean nothing."
            )
    specification = replace(
        model.specification(),
        temper=chosen["temper"],
        image_weight=chosen["image_weight"] if locations.classes else 0,
        overdispersion=chosen["overdispersion"],
        density=bool(chosen["density"] and locations.classes),
    )
    values = Scored(data, scores, specification).values(recipe._replace(scaling=0))
    # A normal distribution loses a component, here the density of nuclei, by dropping its entries.
    measured = slice(values.shape[1])
    learnt = learnt.isel(component=measured, other_component=measured, missing_dims="ignore")
    field = specification.field(data, values - learnt["centre"].to_numpy().astype(np.float32))
    fixed = {name: learnt[name].to_numpy() for name in PARAMETERS if name in learnt}
    k = learnt.sizes["domain"]
    scores_by_label = field.coefficients(replace(field.state(np.zeros(len(data)), k), parameters=fixed))
    state = field.state((scores_by_label.astype(np.float32) @ field.features).argmax(axis=0), k)
    return Problem(field, state, specification, locations, recipe, learnt, xr.Dataset(), fixed)

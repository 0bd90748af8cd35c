"""Poses the problem of labelling another section with a fit's domains."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...core.fit import Fit
from ...core.runtime import Runtime
from .embedding.features import Features
from .embedding.projection import Projection
from .placing import Placed, place
from .problem import Inputs, Problem
from .sampler.conjugate import Parameters
from .sampler.field import Field
from .sampler.mixture import Mixture
from .storage import from_format_1, stored_projection, votes_of_prototypes

#: The votes are averaged over this many guesses of what the fit would have seen at a site.
_GUESSES = 24


def pose_transfer(inputs: Inputs, mixture: Mixture, fit: Fit, runtime: Runtime) -> Problem:
    chosen = fit.estimates.attrs
    learnt = fit["mixture"]
    if "gain" not in learnt:
        learnt = from_format_1(learnt, chosen)
    has_image = inputs.image is not None
    weights = chosen.get("modality_weights", {})
    mixture = replace(
        mixture,
        scale=mixture.defaults.scale(chosen["pooling"])._replace(temper=chosen["temper"]),
        fixed_image_weight=chosen["image_weight"],
        overdispersion=chosen["overdispersion"],
        density=bool(chosen["density"] and has_image),
        modality_weights={name: weights[name] for name in inputs.observations.modalities},
    )
    if mixture.prior.strength is None:
        mixture = replace(mixture, defaults=replace(mixture.defaults, edge_strength=chosen["strength"]))

    projection = stored_projection(learnt, list(weights))
    measured = _measured_components(projection, chosen, mixture)
    present = {name: projection.modality_axes[name] for name in mixture.modality_weights}
    sections = np.arange(len(inputs.layout.section_names))
    data = projection._replace(modality_axes=present).apply(inputs.observations, sections)
    placed = None
    if "landmarks" in learnt:
        placed = place(data, inputs, learnt, mixture.defaults.familiarity, runtime)
        data = placed.data

    # A normal distribution loses a component by dropping its entries.
    seen = learnt.isel(component=measured, other_component=measured, missing_dims="ignore")
    features = Features(
        mixture.scale.steps,
        learnt.attrs["unit_length"],
        mixture.modality_weights,
        mixture.density,
        float(learnt["softness"]),
        seen["centre"].to_numpy(),
        seen["gain"].to_numpy(),
    )
    field = mixture.field_of(data, features, features.apply(data))
    fixed = {name: seen[name].to_numpy() for name in [*mixture.emission.dims, "shares"] if name in seen}
    k = fit.estimates.sizes["domain"]
    start = field.state(_likeliest(field, fixed, k), k)
    votes = None
    if "prototypes" in seen and placed is not None:
        votes = np.zeros((len(data), k), np.float32)
        for guess in _guesses(field.sites.embedding, features, placed, seen["landmarks"].to_numpy()):
            # The fit has as much say as all the others, which may have lost a domain that the user marked.
            votes[np.arange(len(data)), _likeliest(mixture.field_of(data, features, guess), fixed, k)] += 1
            votes += votes_of_prototypes(seen, guess)
        votes /= 2 * _GUESSES
        votes += (1 - placed.familiar.trust[:, None]) * (1 / k - votes)
    elif "prototypes" in seen:
        votes = votes_of_prototypes(seen, field.sites.embedding)
    findings = fit.estimates[[name for name in ["reproducibility"] if name in fit.estimates]]
    findings = findings.assign_coords(domain=fit.estimates["domain"]).drop_attrs()
    findings.attrs["is_spatial"] = chosen.get("is_spatial", True)
    unfamiliar = None if placed is None else placed.familiar.is_new
    return Problem(field, start, mixture, inputs, data, votes, learnt, findings, fixed, unfamiliar)


def _measured_components(projection: Projection, chosen: Mapping[str, Any], mixture: Mixture) -> np.ndarray:
    """Which of the fit's components this table has. It may lack modalities, and the nuclei's density."""
    measured = [True] * projection.alignment.offsets.shape[1]
    for name, axes in projection.modality_axes.items():
        if chosen["modality_weights"][name] > 0:
            measured += [name in mixture.modality_weights] * axes.directions.shape[1]
    return np.flatnonzero(measured + [mixture.density] * bool(chosen["density"]))


def _likeliest(field: Field, fixed: Parameters, k: int) -> np.ndarray:
    """Each site's label under the fit's parameters, without the neighbours' say."""
    return field.own_weights(replace(field.state(np.zeros(len(field)), k), parameters=fixed)).argmax(axis=0)


def _guesses(
    values: np.ndarray, features: Features, placed: Placed, landmarks: np.ndarray
) -> Iterator[np.ndarray]:
    """Sites × components, each time with another error: the values that the fit might have seen."""
    variation = landmarks - landmarks.mean(axis=0)
    variation /= max(np.linalg.norm(variation), 1e-12)
    rng = np.random.default_rng(0)
    draws = [rng.normal(size=(_GUESSES // 2, len(root))) @ root for root in (placed.missing, variation)]
    errors, directions = (np.vstack([half, -half]).astype(np.float32) for half in draws)
    pooled = features.pooled(placed.data)
    for error, direction in zip(errors, directions, strict=True):
        scores = pooled + error + placed.strayed[:, None] * direction
        yield np.hstack([features.of_pooled(scores), values[:, pooled.shape[1] :]])

"""Poses the problem of labelling another section with a fit's domains."""

from dataclasses import replace

import numpy as np
import xarray as xr

from ...core.fit import Fit
from ...core.runtime import Runtime
from ...spatial.pooling import pool
from .embedding.alignment import Landmarks, find_shift
from .embedding.features import Features
from .embedding.observations import Observations
from .kmeans import nearest_centre
from .problem import Inputs, Problem
from .sampler.mixture import Mixture
from .storage import from_format_1, stored_projection, votes_of_prototypes

#: Tissue is unfamiliar if it lies this many radii, and this share of their spread, from the fit's landmarks.
_RADII = 1.5
_SPREAD = 0.4


def pose_transfer(inputs: Inputs, mixture: Mixture, fit: Fit, runtime: Runtime) -> Problem:
    chosen = fit.estimates.attrs
    learnt = fit["mixture"]
    if "gain" not in learnt:
        learnt = from_format_1(learnt, chosen)
    has_image = inputs.image is not None
    mixture = replace(
        mixture,
        scale=mixture.defaults.scale(chosen["pooling"])._replace(temper=chosen["temper"]),
        fixed_image_weight=chosen["image_weight"],
        overdispersion=chosen["overdispersion"],
        density=bool(chosen["density"] and has_image),
        modality_weights=dict(chosen.get("modality_weights", {})),
    )
    if mixture.prior.strength is None:
        mixture = replace(mixture, defaults=replace(mixture.defaults, edge_strength=chosen["strength"]))

    projection = stored_projection(learnt, list(inputs.observations.modalities))
    sections = np.arange(len(inputs.layout.section_names))
    unshifted = np.zeros((len(projection.offsets), 1))
    data = projection._replace(offsets=unshifted).apply(inputs.observations, sections)
    unfamiliar = None
    if "landmarks" in learnt:
        data, unfamiliar = _laid_over(data, learnt, runtime)

    # A normal distribution loses a component, here the density of nuclei, by dropping its entries.
    measured = slice(learnt.sizes["component"] - (bool(chosen["density"]) and not has_image))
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
    weights = field.own_weights(replace(field.state(np.zeros(len(data)), k), parameters=fixed))
    start = field.state(weights.argmax(axis=0), k)
    votes = votes_of_prototypes(seen, field.sites.embedding, start.labels) if "prototypes" in seen else None
    findings = fit.estimates[[name for name in ["reproducibility"] if name in fit.estimates]]
    findings = findings.assign_coords(domain=fit.estimates["domain"]).drop_attrs()
    return Problem(field, start, mixture, inputs, data, votes, learnt, findings, fixed, unfamiliar)


def _laid_over(data: Observations, learnt: xr.Dataset, runtime: Runtime) -> tuple[Observations, np.ndarray]:
    """Shift each section onto the fit's landmarks, and mark the sites that still lie far from all of them."""
    reference = Landmarks(learnt["landmarks"].to_numpy(), float(learnt["radius"]))
    pooled = pool(data.scores, data.graph, float(learnt["landmark_pooling"]))
    scores = data.scores.copy()
    unfamiliar = np.zeros(len(data), bool)
    for rows in data.layout.members:
        own = Landmarks.of(pooled[rows])
        usual = learnt["offsets"].to_numpy()
        # Centring would lay any tissue over the fit's, so a section must first show the fit's own variation.
        if own.spread > 0.5 * reference.spread:
            usual = np.vstack([usual, pooled[rows].mean(axis=0, dtype=np.float64)])
        shift = find_shift(own, reference, usual)
        scores[rows] -= shift.astype(np.float32)
        reach = max(_RADII * max(own.radius, reference.radius), _SPREAD * reference.spread)
        is_far = reference.distance(own.points - shift) > reach
        unfamiliar[rows] = is_far[nearest_centre(pooled[rows], own.points)]
    if unfamiliar.any():
        runtime.note(
            f"{unfamiliar.mean():.0%} of this table is another kind of tissue than any that the fit saw. "
            "It was left unassigned."
        )
    return replace(data, scores=scores), unfamiliar

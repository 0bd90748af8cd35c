"""Poses the problem of labelling another section with a fit's domains."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...core.fit import Fit
from ...core.runtime import Runtime
from ...spatial.pooling import pool
from .embedding.alignment import Landmarks, find_shift
from .embedding.features import Features
from .embedding.observations import Observations
from .embedding.projection import Projection
from .familiarity import compare, sum_counts
from .kmeans import nearest_centre
from .problem import Inputs, Problem
from .profiles import Technique
from .sampler.mixture import Mixture
from .storage import from_format_1, stored_projection, votes_of_prototypes

#: Tissue is unfamiliar if it lies this many radii, and this share of their spread, from the fit's landmarks.
_RADII = 1.5
_SPREAD = 0.4
#: The genes of fewer sites than this differ from any tissue's by chance.
_FEWEST_SITES = 10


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
    unshifted = np.zeros((len(projection.offsets), 1))
    data = projection._replace(offsets=unshifted, modality_axes=present).apply(inputs.observations, sections)
    unfamiliar = None
    if "landmarks" in learnt:
        data, unfamiliar = _laid_over(data, inputs.technique, learnt, runtime)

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
    by_label = field.own_weights(replace(field.state(np.zeros(len(data)), k), parameters=fixed))
    start = field.state(by_label.argmax(axis=0), k)
    votes = votes_of_prototypes(seen, field.sites.embedding) if "prototypes" in seen else None
    findings = fit.estimates[[name for name in ["reproducibility"] if name in fit.estimates]]
    findings = findings.assign_coords(domain=fit.estimates["domain"]).drop_attrs()
    findings.attrs["is_spatial"] = chosen.get("is_spatial", True)
    return Problem(field, start, mixture, inputs, data, votes, learnt, findings, fixed, unfamiliar)


def _measured_components(projection: Projection, chosen: Mapping[str, Any], mixture: Mixture) -> np.ndarray:
    """Which of the fit's components this table has. It may lack modalities, and the nuclei's density."""
    measured = [True] * projection.offsets.shape[1]
    for name, axes in projection.modality_axes.items():
        if chosen["modality_weights"][name] > 0:
            measured += [name in mixture.modality_weights] * axes.directions.shape[1]
    return np.flatnonzero(measured + [mixture.density] * bool(chosen["density"]))


def _laid_over(
    data: Observations, technique: Technique, learnt: xr.Dataset, runtime: Runtime
) -> tuple[Observations, np.ndarray]:
    """Shift each section onto the fit's landmarks, and mark the sites that are like none of the fit's."""
    reference = Landmarks(learnt["landmarks"].to_numpy(), float(learnt["radius"]))
    pooled = pool(data.scores, data.graph, float(learnt["landmark_pooling"]))
    members = data.layout.members
    landmarks = [Landmarks.of(pooled[rows]) for rows in members]
    firsts = np.cumsum([0, *(len(own.points) for own in landmarks)])
    groups = np.empty(len(data), np.intp)
    for rows, own, first in zip(members, landmarks, firsts, strict=False):
        groups[rows] = first + nearest_centre(pooled[rows], own.points)
    counts = sum_counts(technique, groups[data.site], firsts[-1]) if "group_counts" in learnt else None

    scores = data.scores.copy()
    sizes = np.bincount(groups, minlength=firsts[-1])
    is_new = np.zeros(firsts[-1], bool)
    for rows, own, first in zip(members, landmarks, firsts, strict=False):
        span = slice(first, first + len(own.points))
        # Centring would lay any tissue over the fit's, so a section must first show that it is as varied.
        may_centre = own.spread > 0.5 * reference.spread
        if counts is not None:
            comparison = compare(counts[span], learnt["group_counts"])
            may_centre |= comparison.is_same_organ and comparison.variety > 0.25
            is_new[span] = comparison.is_new & (sizes[span] >= _FEWEST_SITES)
        usual = learnt["offsets"].to_numpy()
        if may_centre:
            usual = np.vstack([usual, pooled[rows].mean(axis=0, dtype=np.float64)])
        shift = find_shift(own, reference, usual)
        scores[rows] -= shift.astype(np.float32)
        reach = max(_RADII * max(own.radius, reference.radius), _SPREAD * reference.spread)
        is_new[span] |= reference.distance(own.points - shift) > reach
    unfamiliar = is_new[groups]
    if unfamiliar.any():
        runtime.note(
            f"{unfamiliar.mean():.0%} of this table is another kind of tissue than any that the fit saw. "
            "It was left unassigned."
        )
    return replace(data, scores=scores), unfamiliar

"""Poses the problem of labelling another section with a fit's domains."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from ...core.fit import Fit
from ...core.runtime import Runtime
from .embedding.features import Features
from .embedding.projection import Projection
from .kmeans import nearest_centre
from .placing import Placed, place
from .problem import Inputs, Problem
from .sampler.conjugate import Parameters
from .sampler.mixture import Mixture
from .search.consensus import VOTES, passed_on
from .storage import from_format_1, stored_projection, votes_of_prototypes
from .tree import TREE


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
        placed = place(data, inputs, learnt, mixture.defaults, runtime)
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
    is_pooled = placed is not None and features.steps == float(learnt["landmark_pooling"])
    values = features.apply(data, placed.pooled if placed and is_pooled else None)
    field = mixture.field_of(data, features, values)
    fixed = {name: seen[name].to_numpy() for name in [*mixture.emission.dims, "shares"] if name in seen}
    k = fit.estimates.sizes["domain"]
    log_weights = field.own_weights(replace(field.state(np.zeros(len(data)), k), parameters=fixed)).T
    start = field.state(log_weights.argmax(axis=1), k)
    votes = votes_of_prototypes(seen, values) if "prototypes" in seen else None
    if votes is not None and placed is not None:
        own_vote = mixture.defaults.transfer.own_vote
        votes *= 1 - own_vote
        votes[np.arange(len(votes)), start.labels] += own_vote
        votes = passed_on(votes, _despite_errors(log_weights, placed, features, mixture, fixed))
        votes += (1 - placed.familiar.trust[:, None]) * (1 / k - votes)
    inherited = ["reproducibility", *VOTES, *(TREE if "split_centres" in learnt else ())]
    findings = fit.estimates[[name for name in inherited if name in fit.estimates]]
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


def _despite_errors(
    log_weights: np.ndarray, placed: Placed, features: Features, mixture: Mixture, fixed: Parameters
) -> np.ndarray:
    """Sites × domains: how often each label would win, had the fit seen the site itself.

    The scores are off by what the missing genes leave open, and by a site's distance from its landmark, in
    the directions in which the tissue varies. Each rival's log odds are weighed against the error in them.
    """
    assert features.centre is not None
    landmarks, radius = placed.landmarks
    k = log_weights.shape[1]
    n_others = len(features.centre) - landmarks.shape[1]

    def log_likelihood(scores: np.ndarray) -> np.ndarray:
        values = np.pad(features.of_pooled(scores.reshape(-1, landmarks.shape[1])), [(0, 0), (0, n_others)])
        return mixture.scale.temper * mixture.emission.log_likelihood(values, fixed).reshape(
            len(scores), -1, k
        )

    def variances(root: np.ndarray) -> np.ndarray:
        """Landmarks × domains × domains: those of the log odds, given a root of the errors' covariance."""
        slopes = (log_likelihood(landmarks[:, None] + root) - log_likelihood(landmarks[:, None] - root)) / 2
        return np.array([cdist(own.T, own.T, "sqeuclidean") for own in slopes], np.float32)

    nearest = nearest_centre(placed.pooled, landmarks)
    best = log_weights.argmax(axis=1)
    distances = np.linalg.norm(placed.pooled - landmarks.astype(np.float32)[nearest], axis=1, keepdims=True)
    in_radii = mixture.defaults.transfer.error * distances / max(radius, 1e-9)
    directions = landmarks - landmarks.mean(axis=0)
    directions *= radius / max(float(np.linalg.norm(directions)), 1e-12)
    variance = in_radii**2 * variances(directions)[nearest, best]
    if len(placed.missing):
        variance += variances(placed.missing)[nearest, best]
    log_odds = log_weights - log_weights.max(axis=1, keepdims=True)
    # A logistic error of scale s has the variance (πs)² / 3.
    return softmax(np.pi * log_odds / np.sqrt(3 * variance + 1e-9), axis=1)

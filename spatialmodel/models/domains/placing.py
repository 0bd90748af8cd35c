"""Lays another table's sections over a fit's landmarks, and says how far they differ."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import xarray as xr

from ...core.runtime import Runtime
from ...profiles.molecular.panels import from_stored
from ...spatial.pooling import pool
from .defaults import Familiarity
from .embedding.alignment import (
    UNIFORM,
    Alignment,
    Landmarks,
    capped,
    centre_by_ends,
    find_shift,
    nearest_blend,
    slope_of,
)
from .embedding.observations import Observations
from .familiarity import Familiar, compare
from .kmeans import nearest_centre
from .problem import Inputs


class Placed(NamedTuple):
    """Aligned observations, and how far their scores may be from those that the fit would have seen."""

    data: Observations
    familiar: Familiar
    #: Directions × axes: a root of the covariance that the missing genes leave.
    missing: np.ndarray
    #: For each site: its distance from the nearest landmark.
    strayed: np.ndarray


def place(
    data: Observations, inputs: Inputs, learnt: xr.Dataset, limits: Familiarity, runtime: Runtime
) -> Placed:
    """`data` has scores on the fit's axes, and `learnt` is its `mixture` group."""
    assert inputs.molecular is not None
    if "group_counts" in learnt:
        fitted = from_stored(learnt["group_counts"])
        familiar = compare(data, inputs.technique, data.layout.sections, fitted, limits)
        data, strayed = _laid_over(_at_the_fits_contrast(data, learnt, familiar.is_distant), learnt)
    else:
        data, strayed = _laid_over(data, learnt)
        familiar = _by_embedding(data, learnt, limits)
    if (n_new := familiar.is_new[data.site].sum()) > 0:
        runtime.note(
            f"{n_new:,} of {len(data.site):,} locations are another kind of tissue than any that the fit "
            "saw. They were left unassigned."
        )
    if (familiar.trust[~familiar.is_new] < 0.9).any():
        runtime.note(
            "This tissue differs much from the fit's, as another patient's or platform's does, so its labels "
            "are not sure. Fitting the sections together may serve better."
        )
    axes = learnt["axes"].to_numpy()
    missing = axes[:0] if inputs.molecular.doubt is None else inputs.molecular.doubt @ axes
    return Placed(data, familiar, missing, strayed)


def _laid_over(data: Observations, learnt: xr.Dataset) -> tuple[Observations, np.ndarray]:
    """Align each section with the fit's landmarks. Also return how far each site strays from them."""
    reference = _landmarks(learnt)
    pooled = pool(data.scores, data.graph, float(learnt["landmark_pooling"]))
    fitted = learnt["offsets"].to_numpy()
    alignment = Alignment.none(len(data.layout.members), pooled.shape[1])
    for code, rows in enumerate(data.layout.members):
        own = Landmarks.of(pooled[rows])
        usual = fitted
        # A section of one kind of tissue does not show where its centre belongs.
        if own.spread > UNIFORM * reference.spread:
            centre = centre_by_ends(pooled[rows], reference.points[:, 0], np.median(fitted[:, 0]))
            usual = np.vstack([fitted, centre])
        shift = find_shift(own, reference, usual)
        if np.array_equal(shift, usual[-1]):
            slope = slope_of(pooled[rows]) - slope_of(reference.points)
            alignment.slopes[code] = capped(slope, float(learnt.get("usual_slope", 0)))
        alignment.offsets[code] = shift - pooled[rows, 0].mean() * alignment.slopes[code]
    pooled = alignment.apply(pooled, data.layout.sections)
    nearest = reference.points.astype(np.float32)[nearest_centre(pooled, reference.points)]
    strayed = np.linalg.norm(pooled - nearest, axis=1)
    return replace(data, scores=alignment.apply(data.scores, data.layout.sections)), strayed


def _at_the_fits_contrast(data: Observations, learnt: xr.Dataset, is_distant: np.ndarray) -> Observations:
    """Another platform counts other genes well, so its scores have a centre and a scale of their own."""
    if not is_distant.any():
        return data
    reference = _landmarks(learnt)
    pooled = pool(data.scores, data.graph, float(learnt["landmark_pooling"]))
    scores = data.scores.copy()
    for rows in compress(data.layout.members, is_distant):
        gain = max(reference.spread / max(Landmarks.of(pooled[rows]).spread, 1e-9), 1)
        centre = centre_by_ends(gain * pooled[rows], reference.points[:, 0], 0)
        scores[rows] = gain * scores[rows] - centre
    return replace(data, scores=scores)


def _by_embedding(data: Observations, learnt: xr.Dataset, limits: Familiarity) -> Familiar:
    """Without genes, only the user's embedding can show that tissue is new."""
    reference = _landmarks(learnt)
    pooled = pool(data.scores, data.graph, float(learnt["landmark_pooling"]))
    is_new = np.zeros(len(data), bool)
    for rows in data.layout.members:
        own = Landmarks.of(pooled[rows])
        reach = max(limits.radii * max(own.radius, reference.radius), limits.spread * reference.spread)
        blends = nearest_blend(own.points, reference.points) @ reference.points
        is_far = np.linalg.norm(own.points - blends, axis=1) > reach
        is_new[rows] = is_far[nearest_centre(pooled[rows], own.points)]
    return Familiar(is_new, np.ones(len(data), np.float32), np.zeros(len(data.layout.members), bool))


def _landmarks(learnt: xr.Dataset) -> Landmarks:
    return Landmarks(learnt["landmarks"].to_numpy(), float(learnt["radius"]))

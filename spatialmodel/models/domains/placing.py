"""Lays another table's sections over a fit's landmarks, and says how far they differ."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from ...core.runtime import Runtime
from ...profiles.molecular.panels import from_stored
from ...spatial.layout import Layout
from ...spatial.pooling import pool
from .defaults import AlignmentDefaults, Defaults
from .embedding.alignment import (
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
    #: The scores, pooled as the fit's were for its landmarks.
    pooled: np.ndarray
    landmarks: Landmarks
    familiar: Familiar
    #: Directions × axes: a root of the covariance that the missing genes leave.
    missing: np.ndarray


def place(
    data: Observations, inputs: Inputs, learnt: xr.Dataset, defaults: Defaults, runtime: Runtime
) -> Placed:
    """`data` has scores on the fit's axes, and `learnt` is its `mixture` group."""
    assert inputs.molecular is not None
    reference = Landmarks(learnt["landmarks"].to_numpy(), float(learnt["radius"]))
    sections = data.layout.sections
    # Every correction is affine within a section, so it serves for the pooled scores as well.
    scores = data.scores
    pooled = pool(scores, data.graph, float(learnt["landmark_pooling"]))
    familiar = None
    if "group_counts" in learnt:
        fitted = from_stored(learnt["group_counts"])
        familiar = compare(data, inputs.technique, sections, fitted, defaults.familiarity)
        if familiar.is_distant.any():
            gains, centres = _contrasts(
                pooled, data.layout, familiar.is_distant, reference, defaults.alignment
            )
            scores, pooled = (gains[sections] * values - centres[sections] for values in (scores, pooled))
    alignment = _alignment(pooled, data.layout, learnt, reference, defaults.alignment)
    scores, pooled = (alignment.apply(values, sections) for values in (scores, pooled))
    familiar = familiar or _by_embedding(pooled, data.layout, reference, defaults)

    if (n_new := familiar.is_new[data.site].sum()) > 0:
        runtime.note(
            f"{n_new:,} of {len(data.site):,} locations are another kind of tissue than any that the fit "
            "saw. They were left unassigned."
        )
    if (familiar.trust[~familiar.is_new] < defaults.transfer.least_trust).any():
        runtime.note(
            "This tissue differs much from the fit's, as another patient's or platform's does, so its labels "
            "are not sure. Fitting the sections together may serve better."
        )
    axes = learnt["axes"].to_numpy()
    missing = axes[:0] if inputs.molecular.doubt is None else inputs.molecular.doubt @ axes
    return Placed(replace(data, scores=scores), pooled, reference, familiar, missing)


def _contrasts(
    pooled: np.ndarray,
    layout: Layout,
    is_distant: np.ndarray,
    reference: Landmarks,
    defaults: AlignmentDefaults,
) -> tuple[np.ndarray, np.ndarray]:
    """Each section's gain and centre. Another platform counts other genes well, and so has its own."""
    gains = np.ones((len(is_distant), 1), np.float32)
    centres = np.zeros((len(is_distant), pooled.shape[1]), np.float32)
    for code in np.flatnonzero(is_distant):
        own = pooled[layout.members[code]]
        gains[code] = max(reference.spread / max(Landmarks.of(own, defaults).spread, 1e-9), 1)
        centres[code] = centre_by_ends(gains[code] * own, reference.points[:, 0], 0, defaults)
    return gains, centres


def _alignment(
    pooled: np.ndarray, layout: Layout, learnt: xr.Dataset, reference: Landmarks, defaults: AlignmentDefaults
) -> Alignment:
    """What lays each section over the fit's landmarks."""
    fitted = learnt["offsets"].to_numpy()
    alignment = Alignment.none(len(layout.members), pooled.shape[1])
    for code, rows in enumerate(layout.members):
        part = pooled[rows]
        own = Landmarks.of(part, defaults)
        usual = fitted
        # A section of one kind of tissue does not show where its centre belongs.
        if own.spread > defaults.uniform * reference.spread:
            centre = centre_by_ends(part, reference.points[:, 0], np.median(fitted[:, 0]), defaults)
            usual = np.vstack([fitted, centre])
        shift = find_shift(own, reference, usual, defaults)
        if np.array_equal(shift, usual[-1]):
            slope = slope_of(part) - slope_of(reference.points)
            alignment.slopes[code] = capped(slope, float(learnt.get("usual_slope", 0)))
        alignment.offsets[code] = shift - part[:, 0].mean() * alignment.slopes[code]
    return alignment


def _by_embedding(pooled: np.ndarray, layout: Layout, reference: Landmarks, defaults: Defaults) -> Familiar:
    """Without genes, only the user's embedding can show that tissue is new."""
    limits = defaults.familiarity
    is_new = np.zeros(len(pooled), bool)
    for rows in layout.members:
        own = Landmarks.of(pooled[rows], defaults.alignment)
        furthest = max(limits.radii * max(own.radius, reference.radius), limits.spread * reference.spread)
        blends = nearest_blend(own.points, reference.points) @ reference.points
        is_far = np.linalg.norm(own.points - blends, axis=1) > furthest
        is_new[rows] = is_far[nearest_centre(pooled[rows], own.points)]
    return Familiar(is_new, np.ones(len(pooled), np.float32), np.zeros(len(layout.members), bool))

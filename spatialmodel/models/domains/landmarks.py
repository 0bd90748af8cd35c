"""Summarises the tissue that a fit knows, and finds the patches that its sample was too small to show."""

from dataclasses import replace

import numpy as np
import xarray as xr

from ...core.runtime import Runtime
from ...profiles.molecular.panels import as_stored
from ...spatial.patches import summing
from ...spatial.pooling import pool
from .defaults import AlignmentDefaults
from .embedding.alignment import Landmarks
from .embedding.observations import Observations
from .familiarity import compare, sum_counts
from .kmeans import nearest_centre
from .problem import Inputs
from .sampler.mixture import Mixture


def find_landmarks(
    data: Observations, inputs: Inputs, labels: np.ndarray, mixture: Mixture, runtime: Runtime
) -> tuple[dict[str, object], np.ndarray]:
    """Typical points of the pooled scores, with their counts. Also the sites that no domain explains."""
    defaults = mixture.defaults.alignment
    pooling = max(defaults.pooling, mixture.scale.steps)
    pooled = pool(data.scores, data.graph, pooling)
    is_new = np.zeros(len(data), bool)
    landmarks, groups = grouped(pooled, ~is_new, defaults)
    stored: dict[str, object] = {"landmark_pooling": float(pooling)}
    if inputs.technique.counts is not None:
        sums = sum_counts(inputs.technique, groups[data.site], groups.max() + 1)
        if len(data) > mixture.defaults.sample_size:
            is_new = _unexplained(data, inputs, _diluted(sums, groups, labels), labels, mixture)
        if is_new.any():
            # A patch's rim would form landmarks of its own, which would claim its outer sites.
            is_clear = ~is_new & (data.graph @ is_new == 0)
            landmarks, groups = grouped(pooled, is_clear, defaults)
            sums = sum_counts(inputs.technique, groups[data.site], groups.max() + 1)[:-1]
            is_new |= _unexplained(data, inputs, sums, labels, mixture)
            runtime.note(
                f"{is_new[data.site].sum():,} locations lie in patches that are unlike every domain. "
                "They were left unassigned."
            )
        stored["group_counts"] = as_stored(sums)
    return stored | {
        "landmarks": (("landmark", "axis"), landmarks.points),
        "radius": landmarks.radius,
    }, is_new


def grouped(
    pooled: np.ndarray, kept: np.ndarray, defaults: AlignmentDefaults
) -> tuple[Landmarks, np.ndarray]:
    """The kept sites' landmarks, and each site's group. The other sites form a last one."""
    landmarks = Landmarks.of(pooled[kept], defaults, defaults.n_fit_landmarks)
    nearest = np.where(kept, nearest_centre(pooled, landmarks.points), len(landmarks.points))
    return landmarks, np.unique(nearest, return_inverse=True)[1]


def _diluted(sums: xr.DataArray, groups: np.ndarray, labels: np.ndarray) -> xr.DataArray:
    """Mix each small group with its domains' mean, so that a patch cannot vouch for itself.

    A group of half the usual size keeps a quarter of the say.
    """
    table = (summing(groups) @ summing(labels).T).toarray().astype(np.float64)
    sizes = table.sum(axis=1, keepdims=True)
    shares = table / sizes
    means = shares.T @ sums.to_numpy() / np.maximum(table.sum(axis=0), 1)[:, None]
    own = np.minimum(sizes / sizes.mean(), 1)
    return own * sums + np.maximum(sizes, sizes.mean()) * (1 - own**2) * (shares @ means)


def _unexplained(
    data: Observations, inputs: Inputs, known: xr.DataArray, labels: np.ndarray, mixture: Mixture
) -> np.ndarray:
    batch = inputs.batches[data.layout.sections]
    # The tissue is the fit's own, so no batch of it is foreign.
    limits = replace(mixture.defaults.familiarity, least_kinship=-np.inf)
    is_new = compare(data, inputs.technique, batch, known, limits).is_new
    if inputs.known is not None:
        is_new &= data.labels_by_site(inputs.known.codes) < 0
    return is_new & (summing(labels, mean=True) @ is_new < limits.own_domain)[labels]

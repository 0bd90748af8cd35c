"""From the profiles' views to centred arrays of few columns, and to a `Learner` on those."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...spatial.patches import canonical_order, summing
from ..domains.embedding.axes import Axes
from .defaults import MarkDefaults
from .learner import Learner
from .sources import ABUNDANT, EXPRESSION, NUCLEI, POSITION, Source, Sources

#: The prefix of a further modality's key among the views.
MODALITY = "modality_"


def further_measurements(views: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """All that a table has besides expression and position, by name."""
    found = {}
    if views.get("image") is not None:
        found[NUCLEI] = np.sqrt(views["image"].counts, dtype=np.float32)
    for name, values in views.items():
        if name.startswith(MODALITY) and values is not None:
            key = name.removeprefix(MODALITY)
            found[f"obsm[{key}]" if key in (EXPRESSION, ABUNDANT, NUCLEI, POSITION) else key] = values
    return found


def principal_axes(values: np.ndarray, n_components: int) -> Axes:
    directions = np.linalg.eigh(np.atleast_2d(np.cov(values, rowvar=False, bias=True, dtype=np.float32)))[1]
    return Axes(values.mean(axis=0, dtype=np.float64), directions[:, ::-1][:, :n_components])


def embeddings(views: Mapping[str, Any], defaults: MarkDefaults) -> dict[str, np.ndarray]:
    """Those of the expression, by name. A user's own is the only one."""
    first, *others = views["molecular"].scores
    return {EXPRESSION: first} | ({ABUNDANT: others[0][:, : defaults.n_abundant]} if others else {})


def batch_means(views: Mapping[str, Any], values: np.ndarray) -> np.ndarray:
    """Sections × columns: the mean of each section's batch."""
    layout = views["geospatial"]
    given = views["molecular"].batches
    batches = np.unique(np.zeros(len(layout.section_names)) if given is None else given, return_inverse=True)[
        1
    ]
    return (summing(batches[layout.sections], mean=True) @ values)[batches]


def learner_of(
    views: Mapping[str, Any],
    expression: Mapping[str, np.ndarray],
    axes: Mapping[str, Axes],
    defaults: MarkDefaults,
    lengths: Mapping[Source, float] | None = None,
) -> Learner:
    """`expression` has the `embeddings`, corrected for batches.

    Of the further measurements, those with `axes` are used.
    """
    layout = views["geospatial"]
    fingerprint = views["molecular"].fingerprint
    further = further_measurements(views)
    measurements = {name: own.project(further[name]) for name, own in axes.items() if name in further}
    measurements = {
        name: own.astype(np.float32, copy=False) for name, own in expression.items()
    } | measurements
    sources = Sources.of(measurements, layout, fingerprint, defaults, lengths)
    shuffled = np.random.default_rng(0).permutation(canonical_order(fingerprint, layout.graph))
    return Learner(sources, layout, np.ones(len(shuffled), bool), shuffled, defaults)

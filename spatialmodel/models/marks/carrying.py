"""Carries a fit to other sections: it keeps its marks, and teaches them again beside the new tissue."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import listing
from ...core.runtime import Runtime
from ...profiles.molecular.panels import as_stored
from ..domains.defaults import Defaults
from ..domains.embedding.axes import Axes
from ..domains.familiarity import sum_counts
from ..domains.kmeans import nearest_centre
from ..domains.landmarks import grouped
from ..domains.placing import place
from ..domains.problem import Inputs
from .classifier import Marks, Weights
from .defaults import MarkDefaults
from .learner import Lesson
from .measurements import embeddings, further_measurements, learner_of
from .process import Covariance
from .sources import ABUNDANT, EXPRESSION, Points, Source

#: Sections are laid over each other, and new tissue is recognised, as for any domains.
_PLACING = Defaults()
#: New tissue is judged by how much the fit's landmarks differ, so even a tiny fit keeps several.
_FEWEST_LANDMARKS = 3
#: The variable and the dimension under which each embedding's batch means are kept.
_ORIGINS = {EXPRESSION: ("offsets", "axis"), ABUNDANT: ("abundant_offsets", "abundant_axis")}


class Carried(NamedTuple):
    lesson: Lesson
    #: The locations that are like no tissue of the fit's.
    is_new: np.ndarray


def record(
    lesson: Lesson, views: Mapping[str, Any], origins: Mapping[str, np.ndarray], axes: Mapping[str, Axes]
) -> xr.Dataset:
    """What `carry` needs. `origins` and `axes` are those of the lesson's measurements."""
    (points, codes, strokes), (covariance, noise) = lesson.classifier.marks, lesson.classifier.weights
    sources = lesson.learner.sources
    variables: dict[str, Any] = {
        "code": ("mark", codes),
        "stroke": ("mark", strokes),
        "mark_section": ("mark", points.sections),
        "measurement": ("source", np.array([source.measurement for source in points.values], object)),
        "steps": ("source", [float(source.steps) for source in points.values]),
        "weight": ("source", [covariance.weights[source] for source in points.values]),
        "length": ("source", [sources.lengths.get(source, 1.0) for source in points.values]),
        "noise": noise,
    }
    for name, own in origins.items():
        variable, dimension = _ORIGINS[name]
        variables[variable] = ("section", dimension), own
    for index, values in enumerate(points.values.values()):
        variables[f"values_{index}"] = ("mark", f"column_{index}"), values
    for index, (origin, directions) in enumerate(axes.values()):
        variables[f"origin_{index}"] = f"input_{index}", origin
        variables[f"axes_{index}"] = (f"input_{index}", f"axis_{index}"), directions
    sections = np.array(lesson.learner.layout.section_names, object)
    return xr.Dataset(variables | _landmarks(lesson, views), {"section": sections}, {"further": list(axes)})


def _landmarks(lesson: Lesson, views: Mapping[str, Any]) -> dict[str, Any]:
    """Typical points of the fit's tissue with their counts, as `place` reads them."""
    sources = lesson.learner.sources
    scales = (own for own in sources.smooth.values if own.measurement == EXPRESSION)
    source = min(scales, key=lambda own: abs(own.steps - lesson.learner.defaults.landmark_steps))
    order = lesson.learner.shuffled
    pooled = sources.smooth.values[source][sources.site[order]] * np.float32(sources.lengths[source])
    size = min(_PLACING.alignment.sites_per_landmark, max(len(pooled) // _FEWEST_LANDMARKS, 1))
    alignment = replace(_PLACING.alignment, sites_per_landmark=size)
    landmarks, groups = grouped(pooled, np.ones(len(pooled), bool), alignment)
    stored: dict[str, Any] = {
        "landmarks": (("landmark", "axis"), landmarks.points),
        "radius": landmarks.radius,
        "landmark_pooling": float(source.steps),
        "axes": (("input", "axis"), np.eye(pooled.shape[1])),
    }
    if views["technical"].counts is not None:
        sums = sum_counts(views["technical"], groups[np.argsort(order)], groups.max() + 1)
        stored["group_counts"] = as_stored(sums)
    return stored


def carry(
    views: Mapping[str, Any], stored: xr.Dataset, n_classes: int, defaults: MarkDefaults, runtime: Runtime
) -> Carried:
    """A part of the fit's own cohort brings marks, which replace those that the fit kept of its sections."""
    layout = views["geospatial"]
    own: pd.Categorical | None = views["marks"]
    in_fit = stored.indexes["section"].get_indexer(layout.section_names)
    if own is None:
        aligned, is_new = _laid_over(views, stored, defaults.n_shifts, runtime)
        expression = {EXPRESSION: aligned}  # Abundant genes differ too much between sections to be carried.
    else:
        scores = embeddings(views, defaults)
        origins = {name: stored[_ORIGINS[name][0]].to_numpy()[in_fit] for name in scores}
        expression = {name: values - origins[name][layout.sections] for name, values in scores.items()}
        is_new = np.zeros(len(layout.sections), bool)
        stored = stored.isel(mark=~np.isin(stored["mark_section"], in_fit))

    axes = {
        name: Axes(stored[f"origin_{index}"].to_numpy(), stored[f"axes_{index}"].to_numpy())
        for index, name in enumerate(stored.attrs["further"])
    }
    if lacking := [name for name in axes if name not in further_measurements(views)]:
        runtime.note(
            f"The fit used {listing(lacking)}, which this table lacks. It was labelled without that."
        )
    sources = list(map(Source, stored["measurement"].data.tolist(), stored["steps"].data.tolist()))
    learner = learner_of(
        views, expression, axes, defaults, dict(zip(sources, stored["length"].data.tolist(), strict=True))
    )
    learner = replace(learner, unknown=is_new)

    rows = np.flatnonzero(np.zeros(0) if own is None else own.codes >= 0)
    places, codes = learner.checked(rows, rows if own is None else own.codes[rows], n_classes)
    here, kept = learner.marks_at(places, codes)
    values = {source: stored[f"values_{index}"].to_numpy() for index, source in enumerate(sources)}
    elsewhere = Points(values, stored["mark_section"].to_numpy() + len(layout.section_names))
    marks = Marks(
        here.points.joined(elsewhere),
        np.r_[here.codes, stored["code"]],
        np.r_[here.strokes, stored["stroke"] + len(places)],
    )
    weights = {source: float(stored["weight"][sources.index(source)]) for source in here.points.values}
    known = Weights(Covariance(weights, defaults.within_section), float(stored["noise"]))
    classifier = learner.classifier(marks, known, places[kept], n_classes)
    return Carried(Lesson(learner, classifier, places, codes, kept), is_new)


def _laid_over(
    views: Mapping[str, Any], stored: xr.Dataset, n_shifts: int, runtime: Runtime
) -> tuple[np.ndarray, np.ndarray]:
    """The expression as if it had been measured with the fit's, and whether each location is new."""
    read = {name: views[name] for name in ("geospatial", "molecular", "technical")}
    inputs = Inputs.of(read | {"borders_only": frozenset()}, {}, None, read_counts=False)
    placed = place(inputs.observations, inputs, stored, _PLACING, runtime)
    scores = placed.data.scores.copy()
    landmarks = placed.landmarks.points
    for rows in placed.data.layout.members:
        known = placed.pooled[rows[~placed.familiar.is_new[rows]]]
        for _ in range(n_shifts if len(known) else 0):
            shift = (known - landmarks[nearest_centre(known, landmarks)]).mean(axis=0).astype(np.float32)
            known = known - shift
            scores[rows] -= shift
    return scores[placed.data.site], placed.familiar.is_new[placed.data.site]

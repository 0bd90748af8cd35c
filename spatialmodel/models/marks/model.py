"""The model that learns domains from marks."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import xarray as xr

from ...core import fitting
from ...core.errors import listing
from ...core.fit import Fit
from ...core.interfaces import DataProfile, Model
from ...core.presets import resolve_preset
from ...core.runtime import Runtime
from ...data.tissue import Tissue
from ...profiles.geospatial import Geospatial
from ...profiles.image import Image
from ...profiles.modality import Modality
from ...profiles.molecular import Molecular
from ..domains.embedding.axes import Axes
from ..domains.model import as_modality, distinct_modalities
from ..domains.profiles import ImageIfPresent, Technical
from ..domains.storage import with_group_counts
from .carrying import carry, record
from .defaults import MarkDefaults
from .learner import Learner, Lesson
from .measurements import MODALITY, batch_means, embeddings, further_measurements, learner_of, principal_axes
from .profiles import MarkedLabels
from .summary import summarize


class Problem(NamedTuple):
    """A table's views, the learner on them, and how its measurements were centred and reduced."""

    views: Mapping[str, Any]
    learner: Learner
    origins: dict[str, np.ndarray]
    axes: dict[str, Axes]


@dataclass(frozen=True)
class MarkClassifier(Model):
    """A Gaussian process that labels locations as the marks do. `sm.tl.learn_domains` has the settings."""

    name: ClassVar[str] = "mark_classifier"
    result_kind: ClassVar[str] = "domains"
    function: ClassVar[str] = "learn_domains"
    default_inference: ClassVar[str] = "direct"
    default_key: ClassVar[str] = "domain"
    marks: ClassVar[Sequence[str]] = ("labels",)

    labels: str = "marks"
    _: KW_ONLY
    composition: str | None = "auto"
    use_rep: str | None = None
    modalities: Sequence[Modality | str | Mapping[str, Any]] = ()
    batch_key: str | None = None
    graph_key: str | None = None
    preset: MarkDefaults | Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "modalities", distinct_modalities(self.modalities))
        if self.preset is not None:
            object.__setattr__(self, "preset", self.defaults)

    @property
    def defaults(self) -> MarkDefaults:
        """The constants of the preset, or of the default."""
        return resolve_preset(self.preset, {None: MarkDefaults()})

    def profiles(self) -> Mapping[str, DataProfile]:
        return {
            "marks": MarkedLabels(self.labels),
            **self._measured(),
            "technical": Technical(self.use_rep is None),
        }

    def _measured(self) -> dict[str, DataProfile]:
        profiles: dict[str, DataProfile] = {"geospatial": Geospatial(self.graph_key)}
        if self.composition is not None:
            automatic = isinstance(self.composition, str) and self.composition == "auto"
            profiles["image"] = ImageIfPresent() if automatic else Image(self.composition)
        for modality in map(as_modality, self.modalities):
            profiles[f"{MODALITY}{modality.key}"] = modality
        profiles["molecular"] = Molecular(
            self.use_rep,
            self.defaults.n_components,
            scalings=("standard", "balanced"),
            batch_key=self.batch_key,
            graph_key=self.graph_key,
        )
        return profiles

    def learner(self, tissue: Tissue, *, n_jobs: int | None = None) -> Learner:
        """Do all that does not depend on the marks, so that any set of them is then learnt at once."""
        runtime = Runtime.create(n_jobs=n_jobs)
        with runtime.running():
            usable, views = fitting.extract(tissue, self._measured(), runtime, {})
            problem = self.prepare({name: view.value for name, view in views.items()}, runtime)
        return replace(problem.learner, usable=usable)

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> Problem:
        defaults = self.defaults
        scores = embeddings(views, defaults)
        origins = {name: batch_means(views, own) for name, own in scores.items()}
        expression = {name: own - origins[name][views["geospatial"].sections] for name, own in scores.items()}
        further = further_measurements(views)
        axes = {name: principal_axes(values, defaults.n_components) for name, values in further.items()}
        return Problem(views, learner_of(views, expression, axes, defaults), origins, axes)

    def compute(self, problem: Problem, runtime: Runtime) -> Lesson:
        marks = problem.views["marks"]
        rows = np.flatnonzero(marks.codes >= 0)
        return problem.learner.learn(rows, marks.codes[rows], len(marks.categories))

    def summarize(self, problem: Problem, result: Lesson) -> Mapping[str, xr.Dataset]:
        views, _, origins, axes = problem
        names = views["marks"].categories.to_numpy(dtype=object)
        groups = summarize(result, names, views["molecular"].genes)
        return groups | {"classifier": record(result, views, origins, axes)}

    def learnt(self, fit: Fit, profile: str) -> xr.Dataset | None:
        learnt = fit.learnt(profile)
        if learnt is None or profile != "molecular":
            return learnt
        return with_group_counts(learnt, fit["classifier"], float(fit["classifier"]["landmark_pooling"]))

    def transfer(self, views: Mapping[str, Any], fit: Fit, runtime: Runtime) -> Mapping[str, xr.Dataset]:
        names = fit.estimates["domain"].to_numpy()
        lesson, is_new = carry(views, fit["classifier"], len(names), self.defaults, runtime)
        groups = summarize(lesson, names, views["molecular"].genes, is_new)
        lost = np.delete(names, np.setdiff1d(groups["estimates"]["value"], -1))
        # A part of the fit's own cohort need not hold every class.
        if len(lost) and views["marks"] is None and not is_new.all():
            runtime.note(
                f"No location was labelled {listing(lost)}. If this table has such tissue, mark it there "
                "and learn from the sections together."
            )
        return groups | {"classifier": fit["classifier"]}

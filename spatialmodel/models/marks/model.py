"""The model that learns domains from marks."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...core import fitting
from ...core.errors import InputError, listing
from ...core.interfaces import DataProfile, Model
from ...core.presets import resolve_preset
from ...core.runtime import Runtime
from ...data.tissue import Tissue
from ...profiles.geospatial import Geospatial
from ...profiles.image import Image
from ...profiles.modality import Modality
from ...profiles.molecular import Embedding, Molecular
from ...results.slots import categorical, graph_group
from ...spatial.patches import canonical_order, within_groups
from ..domains.model import _as_modality, _distinct_modalities
from ..domains.profiles import GivenLabels, ImageIfPresent
from ..domains.zones import CONFIDENT, number_zones
from .defaults import MarkDefaults
from .learner import Learner, Lesson
from .sources import EXPRESSION, NUCLEI, Sources

_MODALITY = "modality_"
#: A result keeps this many questions in their order.
_N_QUESTIONS = 200


class Problem(NamedTuple):
    learner: Learner
    marks: pd.Categorical
    embedding: Embedding


@dataclass(frozen=True)
class MarkClassifier(Model):
    """A Gaussian process that labels locations as the marks do. `sm.tl.learn_domains` has the settings."""

    name: ClassVar[str] = "mark_classifier"
    result_kind: ClassVar[str] = "domains"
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
        object.__setattr__(self, "modalities", _distinct_modalities(self.modalities))
        if self.preset is not None:
            object.__setattr__(self, "preset", self.defaults)

    @property
    def defaults(self) -> MarkDefaults:
        """The constants of the preset, or of the default."""
        return resolve_preset(self.preset, {None: MarkDefaults()})

    def profiles(self) -> Mapping[str, DataProfile]:
        return {"marks": GivenLabels(self.labels), **self._measured()}

    def _measured(self) -> dict[str, DataProfile]:
        profiles: dict[str, DataProfile] = {"geospatial": Geospatial(self.graph_key)}
        if self.composition is not None:
            automatic = isinstance(self.composition, str) and self.composition == "auto"
            profiles["image"] = ImageIfPresent() if automatic else Image(self.composition)
        for index, modality in enumerate(map(_as_modality, self.modalities)):
            profiles[f"{_MODALITY}{index}"] = modality
        profiles["molecular"] = Molecular(
            self.use_rep,
            self.defaults.n_components,
            scalings=("balanced",),
            batch_key=self.batch_key,
            graph_key=self.graph_key,
        )
        return profiles

    def learner(self, tissue: Tissue, *, n_jobs: int | None = None) -> Learner:
        """Do all that does not depend on the marks, so that any set of them is then learnt at once."""
        runtime = Runtime.create(n_jobs=n_jobs)
        with runtime.running():
            usable, views = fitting.extract(tissue, self._measured(), runtime, {})
            return self._learner({name: view.value for name, view in views.items()}, usable)

    def _learner(self, views: Mapping[str, Any], usable: np.ndarray | None = None) -> Learner:
        layout = views["geospatial"]
        embedding: Embedding = views["molecular"]
        scores = embedding.values.astype(np.float32)
        if embedding.batches is not None:
            scores = within_groups(scores, embedding.batches[layout.sections])
        measurements = {EXPRESSION: scores}
        if views.get("image") is not None:
            measurements[NUCLEI] = np.sqrt(views["image"].counts).astype(np.float32)
        for index, modality in enumerate(map(_as_modality, self.modalities)):
            measurements[modality.key] = views[f"{_MODALITY}{index}"]
        sources = Sources.of(measurements, layout, embedding.fingerprint, self.defaults)
        shuffled = np.random.default_rng(0).permutation(canonical_order(embedding.fingerprint, layout.graph))
        usable = np.ones(len(scores), bool) if usable is None else usable
        return Learner(sources, layout, usable, shuffled, self.defaults)

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> Problem:
        marks = views["marks"]
        if len(marks.categories) < 2:
            raise InputError(
                f"obs[{self.labels!r}] marks only {listing(marks.categories)}. Mark a second class too, "
                "such as the tissue around it."
            )
        return Problem(self._learner(views), marks, views["molecular"])

    def compute(self, problem: Problem, runtime: Runtime) -> Lesson:
        rows = np.flatnonzero(problem.marks.codes >= 0)
        return problem.learner.learn(rows, problem.marks.codes[rows], len(problem.marks.categories))

    def summarize(self, problem: Problem, result: Lesson) -> Mapping[str, xr.Dataset]:
        names = problem.marks.categories.to_numpy(dtype=object)
        graph = problem.learner.layout.graph
        probability = result.predict()
        confidence = probability.max(axis=1)
        zones = number_zones(confidence < CONFIDENT, graph)
        question = np.full(len(probability), np.nan, np.float32)
        asked = result.questions(_N_QUESTIONS)
        question[asked] = 1 + np.arange(len(asked))
        doubt = np.full(len(probability), np.nan, np.float32)
        doubt[result.doubted.rows] = result.doubted.probability
        variables = {
            "value": categorical("location", probability.argmax(axis=1), names),
            "confidence": ("location", confidence),
            "probability": (("location", "domain"), probability),
            "zone": ("location", zones >= 0),
            "zone_id": categorical("location", zones, range(1, zones.max() + 2)),
            "question": ("location", question),
            "doubt": ("location", doubt),
        }
        genes = problem.embedding.genes
        attrs = {
            "n_domains": len(names),
            "n_marks": len(result.places),
            "n_doubted": len(result.doubted.rows),
            "accuracy": result.accuracy,
            "worth": result.worth,
            "from_counts": genes is not None,
        }
        estimates = xr.Dataset(variables, {"domain": names}, attrs)
        if genes is not None:
            estimates["used"] = xr.DataArray(np.ones(len(genes), bool), {"gene": genes})
            estimates["genes_read"] = "read_gene", np.asarray(genes, object)
        return {"estimates": estimates, "graph": graph_group(graph)}

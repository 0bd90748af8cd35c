"""What the domain model works on: the data as they were read, and the problem that its engine solves."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ...core.errors import InputError
from ...core.limits import require_memory
from ...profiles.image import Composition
from ...profiles.molecular import Embedding
from ...spatial.layout import Layout
from .embedding.observations import Observations
from .profiles import Technique
from .sampler.conjugate import Parameters
from .sampler.field import Field, State
from .sampler.mixture import Mixture

#: The prefix of a further modality's name among the views.
MODALITY = "modality_"


@dataclass(frozen=True)
class Inputs:
    """The views of a table, and the same data in the sampler's order."""

    layout: Layout
    technique: Technique
    molecular: Embedding | None
    image: Composition | None
    known: pd.Categorical | None
    init: pd.Categorical | None
    observations: Observations
    #: The modalities that may move borders, but add no domain.
    borders_only: frozenset[str]
    #: What the molecular profile learnt, if the search had it learn again.
    relearnt: xr.Dataset | None = None

    @classmethod
    def of(
        cls,
        views: Mapping[str, Any],
        modalities: Mapping[str, np.ndarray],
        grid: float | None,
        read_counts: bool,
    ) -> "Inputs":
        layout = views["geospatial"]
        molecular = views.get("molecular")
        image = views.get("image")
        if molecular is None and image is None and not modalities:
            raise InputError("Without expression, domains need a composition: name one with `composition`.")
        nothing = np.empty((len(layout.sections), 0), np.float32)
        nuclei = nothing if image is None else image.counts
        if molecular is None:
            fingerprint = nuclei @ np.arange(1, 1 + nuclei.shape[1]) ** 2
            fingerprint = fingerprint + sum(values[:, 0] for values in modalities.values())
        else:
            fingerprint = molecular.fingerprint
        scores = nothing if molecular is None else molecular.values
        technique = views["technical"]
        counts = _counts(technique, views["molecular"]) if read_counts else None
        observations = Observations.of(layout, fingerprint, scores, nuclei, dict(modalities), counts)
        if grid is not None:
            observations = observations.on_grid(grid)
        labels = views.get("known"), views.get("init")
        return cls(layout, technique, molecular, image, *labels, observations, views["borders_only"])

    @property
    def batches(self) -> np.ndarray:
        """Each section's batch."""
        given = None if self.molecular is None else self.molecular.batches
        return np.zeros(len(self.layout.section_names), np.intp) if given is None else given

    @property
    def marks(self) -> pd.Categorical | None:
        """The labels that the user gave, which name the domains."""
        return self.init if self.known is None else self.known

    def pitch(self, grid: float | None) -> float:
        """The distance between neighbouring sites, in `technique.unit`."""
        return float(np.median(self.technique.length_factors * (grid or self.layout.pitch)))


def _counts(technique: Technique, molecular: Embedding) -> sp.csr_array:
    """The counts of the fit's genes, as far as this table has them."""
    assert technique.counts is not None
    assert molecular.columns is not None
    columns = molecular.columns[molecular.columns >= 0]
    if not len(columns):
        raise InputError("This table has none of the genes whose counts the fit's emission reads.")
    # Eight bytes for each entry, and a copy in the sampler's order.
    require_memory(16.0 * technique.counts.margins.gene_detections[columns].sum(), "An emission of counts")
    return technique.counts.select(genes=columns)


@dataclass(frozen=True)
class Problem:
    """What every chain shares: a field, a mode of it, and all that the summary needs."""

    field: Field
    start: State
    mixture: Mixture
    inputs: Inputs
    #: The observations behind `field`, with their scores projected.
    data: Observations
    #: Sites × domains: the share of other fits that give each label. None if there were none.
    votes: np.ndarray | None
    #: What a transfer needs in order to compute the same values.
    learnt: xr.Dataset
    #: What the search found, to be stored with the estimates.
    findings: xr.Dataset
    #: In a transfer, the parameters, which are not sampled.
    fixed: Parameters | None = None
    #: The sites that are like none of the domains, and so get no label.
    unfamiliar: np.ndarray | None = None

    def __getstate__(self) -> dict[str, object]:
        # A cluster's workers only run chains. The counts, which they might not reach, stay behind.
        return vars(self) | dict.fromkeys(["inputs", "data", "votes"])

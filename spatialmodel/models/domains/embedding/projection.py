"""Turns the profiles' columns into scores that neighbours share, and that are comparable between batches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....core.runtime import each
from ....spatial.patches import within_groups
from ....spatial.pooling import pool
from ..defaults import Defaults, EmbeddingDefaults
from .alignment import Alignment, align_batches
from .axes import Axes
from .observations import Observations


class Projection(NamedTuple):
    """The axes of each modality, and each batch's correction of the expression's scores."""

    #: None when the expression is left out.
    axes: Axes | None
    alignment: Alignment
    modality_axes: dict[str, Axes]

    @classmethod
    def learn(
        cls, sample: Observations, batches: np.ndarray, n_components: int, defaults: Defaults
    ) -> Projection:
        """`batches` has each section's."""
        batch = batches[sample.layout.sections]
        modality_axes = {
            name: Axes.spatial(values, sample.graph, batch, defaults.embedding.modality_components)
            for name, values in sample.modalities.items()
        }
        if not sample.scores.shape[1]:
            return cls(None, Alignment.none(batches.max() + 1, 0), modality_axes)
        if defaults.spatial_axes:
            axes = Axes.spatial(sample.scores, sample.graph, batch, n_components)
        else:
            axes = Axes.leading(sample.scores, n_components)
        pooled = pool(axes.project(sample.scores), sample.graph, defaults.alignment.pooling)
        alignment = align_batches(pooled, batch, defaults.alignment)
        return cls(axes, alignment, modality_axes)

    def apply(self, data: Observations, batches: np.ndarray) -> Observations:
        batch = batches[data.layout.sections]
        scores = data.scores if self.axes is None else self.axes.project(data.scores)
        scores = self.alignment.apply(scores, batch)
        modalities = {name: axes.project(data.modalities[name]) for name, axes in self.modality_axes.items()}
        if len(self.alignment.offsets) > 1:
            modalities = {name: within_groups(values, batch) for name, values in modalities.items()}
        return replace(data, scores=scores, modalities=modalities)


def project_replicates(
    embeddings: Sequence[np.ndarray],
    sample: Observations,
    batches: np.ndarray,
    slopes: np.ndarray,
    defaults: EmbeddingDefaults,
) -> list[np.ndarray]:
    """Give other embeddings of a projected sample their own axes, and its alignment of the batches.

    With none, the replicates are the sample's own scores with fewer components.
    """
    width = sample.scores.shape[1]
    if not embeddings:
        widths = [int(share * width) for share in defaults.replicate_shares]
        return [sample.scores[:, :fewer] for fewer in widths if fewer >= defaults.few_components]
    batch = batches[sample.layout.sections]
    centred = within_groups(sample.scores + sample.scores[:, :1] * slopes.astype(np.float32)[batch], batch)

    def project(embedding: np.ndarray) -> np.ndarray:
        scores = within_groups(Axes.spatial(embedding, sample.graph, batch, width).project(embedding), batch)
        if batch.any():
            scores += (sample.scores - centred) @ np.linalg.lstsq(centred, scores, rcond=1e-4)[0]
        return scores

    return each(project, embeddings)

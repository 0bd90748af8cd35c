"""The profiles in the sampler's order: on the locations themselves, on groups of them, or on a sample."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.spatial import KDTree

from ....core.errors import InputError
from ....core.runtime import together
from ....spatial.layout import Layout
from ....spatial.patches import canonical_order, group_nearby, merged_layout, sample_patches, summing, thinned
from ..defaults import Defaults
from .ordering import reorder, sweep_order


@dataclass(frozen=True)
class Observations:
    """Sites in an order that the data decide, so that the table's order cannot change a result."""

    layout: Layout
    graph: sp.csr_array
    blocks: np.ndarray
    #: Sites × components of the expression. No columns when it is left out.
    scores: np.ndarray
    #: Sites × classes. No columns without an image profile.
    composition: np.ndarray
    #: The site of each of the table's rows, or -1 for one that a sample left out.
    site: np.ndarray
    #: Sites × components, for each further modality.
    modalities: dict[str, np.ndarray] = field(default_factory=dict)
    #: Sites × genes, for an emission that reads counts.
    counts: sp.csr_array | None = None

    @classmethod
    def of(
        cls,
        layout: Layout,
        fingerprint: np.ndarray,
        scores: np.ndarray,
        composition: np.ndarray,
        modalities: dict[str, np.ndarray],
        counts: sp.csr_array | None,
    ) -> Observations:
        """Put arrays with a row for each of `layout`'s locations in order."""
        order, blocks = sweep_order(layout.graph, canonical_order(fingerprint, layout.graph))
        graph, scores = together(
            partial(reorder, layout.graph, order), partial(np.take, scores, order, axis=0)
        )
        ordered = Layout(layout.coordinates[order], layout.sections[order], layout.section_names, graph)
        modalities = {name: values[order] for name, values in modalities.items()}
        counts = None if counts is None else counts[order].sorted_indices()
        return cls(ordered, graph, blocks, scores, composition[order], np.argsort(order), modalities, counts)

    def __len__(self) -> int:
        return len(self.composition)

    @cached_property
    def degree(self) -> float:
        """The mean number of neighbours."""
        return max(self.graph.nnz / len(self), 1)

    @cached_property
    def rows(self) -> np.ndarray:
        """The table's rows that have a site."""
        return np.flatnonzero(self.site >= 0)

    def mean_by_site(self, values: np.ndarray) -> np.ndarray:
        """Average values that have a row for each of `rows`."""
        return summing(self.site[self.rows], mean=True) @ values

    def labels_by_site(self, labels: np.ndarray) -> np.ndarray:
        """The commonest of each site's labels, from codes for all of the table's rows. -1 is no label."""
        rows = self.rows[labels[self.rows] >= 0]
        shape = len(self), labels.max() + 1
        votes = sp.csr_array((np.ones(len(rows)), (self.site[rows], labels[rows])), shape=shape)
        return np.where(np.diff(votes.indptr) > 0, votes.argmax(axis=1), -1)

    def marks_by_site(self, marks: pd.Categorical) -> np.ndarray:
        """As `labels_by_site`, but a label that is the commonest nowhere takes one of its sites."""
        by_site = self.labels_by_site(marks.codes)
        for label in np.setdiff1d(np.arange(len(marks.categories)), by_site):
            sites = self.site[self.rows[marks.codes[self.rows] == label]]
            can_spare = np.bincount(by_site[by_site >= 0])[by_site[sites]] > 1
            if not can_spare.any():
                raise InputError(
                    f"The locations labelled {marks.categories[label]!r} lie too close to those with other "
                    "labels to be told apart. Label more of them, or use a smaller grid or scale."
                )
            by_site[np.bincount(sites[can_spare]).argmax()] = label
        return by_site

    def sample(self, defaults: Defaults, marks: pd.Categorical | None = None) -> Observations:
        """About `sample_size` sites, in patches that are spread over every section and each of the marks."""
        size = defaults.sample_size
        patch = defaults.patch_size
        kept = sample_patches(self.layout, np.arange(len(self)), size, patch)
        if len(kept) == len(self):
            return self
        if marks is not None:
            further = int(size * defaults.search.marked_share)
            kept = self._with_marks(kept, self.marks_by_site(marks), further, patch)
        groups = np.full(len(self), -1)
        groups[kept] = np.arange(len(kept))
        return self._merged(groups, self.layout.subset(kept))

    def _with_marks(self, kept: np.ndarray, marks: np.ndarray, size: int, patch: int) -> np.ndarray:
        """Add about `size` sites at most, in patches around the labels that `kept` holds few of."""
        n_labels = marks.max() + 1
        n_patches = max(1, size // (patch * n_labels))
        seen = np.bincount(marks[kept] + 1, minlength=n_labels + 1)[1:]
        for label in np.flatnonzero(seen < patch):
            sites = np.flatnonzero(marks == label)
            for seed in thinned(sites, n_patches):
                near = self.layout.members[self.layout.sections[seed]]
                offsets = self.layout.coordinates[near] - self.layout.coordinates[seed]
                nearest = np.argpartition((offsets**2).sum(axis=1), min(patch, len(near)) - 1)[:patch]
                kept = np.union1d(kept, np.r_[seed, near[nearest]])
        return kept

    def coarsened(self, size: float) -> Observations:
        """Merge compact groups of about `size` sites."""
        groups = group_nearby(self.layout, np.arange(len(self)), size)
        return self._merged(groups, merged_layout(self.layout, self.graph, groups))

    def on_grid(self, side: float) -> Observations:
        """Merge the sites in each square, counted from each section's lowest coordinates."""
        layout = self.layout
        lowest = np.array([layout.coordinates[rows].min(axis=0) for rows in layout.members])
        index = np.floor((layout.coordinates - lowest[layout.sections]) / side + 1e-9)
        # Sections lie two steps apart along an axis of their own, so that none touches another.
        squares, groups = np.unique(
            np.column_stack([2 * layout.sections, index]), axis=0, return_inverse=True
        )
        pairs = KDTree(squares).query_pairs(1.01, output_type="ndarray")
        graph = sp.csr_array((np.ones(len(pairs)), pairs.T), shape=(len(squares),) * 2)
        sections = (squares[:, 0] // 2).astype(np.int32)
        centres = lowest[sections] + (squares[:, 1:] + 0.5) * side
        return self._merged(groups, Layout(centres, sections, layout.section_names, graph))

    def _merged(self, groups: np.ndarray, layout: Layout) -> Observations:
        """One site for each group, with mean scores and summed nuclei and counts. Group -1 is dropped."""
        kept = np.flatnonzero(groups >= 0)
        mean = summing(groups[kept], mean=True)
        total = summing(groups[kept])
        merged = Observations.of(
            layout,
            mean @ kept,
            mean @ self.scores[kept],
            total @ self.composition[kept],
            {name: mean @ values[kept] for name, values in self.modalities.items()},
            None if self.counts is None else total @ self.counts[kept],
        )
        # An appended -1 passes "no site" through each lookup.
        return replace(merged, site=np.r_[merged.site, -1][np.r_[groups, -1][self.site]])

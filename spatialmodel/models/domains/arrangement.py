"""The profiles in the sampler's order, on the locations themselves or on groups of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

from ...core.runtime import each, together
from ...spatial.layout import Layout
from ...spatial.patches import canonical_order, group_nearby, merged_layout, summing
from .ordering import reorder, sweep_order


@dataclass(frozen=True)
class Arrangement:
    """Sites in an order that the data decide, so that the table's order cannot change a result."""

    layout: Layout
    graph: sp.csr_array
    blocks: np.ndarray
    #: Sites × components, for each scaling of the genes. Empty when expression is left out.
    embeddings: list[np.ndarray]
    #: Sites × classes. No columns without an image profile.
    composition: np.ndarray
    #: The site of each location that this was made from.
    site: np.ndarray

    @classmethod
    def of(
        cls, layout: Layout, embeddings: list[np.ndarray], composition: np.ndarray, fingerprint: np.ndarray
    ) -> Arrangement:
        order, blocks = sweep_order(layout.graph, canonical_order(fingerprint, layout.graph))
        ordered = Layout(layout.coordinates[order], layout.sections[order], layout.section_names)
        graph, *arranged = together(
            partial(reorder, layout.graph, order),
            *(partial(np.take, embedding, order, axis=0) for embedding in embeddings),
        )
        return cls(ordered, graph, blocks, arranged, composition[order], np.argsort(order))

    def __len__(self) -> int:
        return len(self.composition)

    @cached_property
    def degree(self) -> float:
        """The mean number of neighbours."""
        return max(self.graph.nnz / len(self), 1)

    def merged(self, groups: np.ndarray, layout: Layout) -> Arrangement:
        """One site for each group, with its mean embedding and its summed composition."""
        mean = summing(groups, mean=True)
        embeddings = each(lambda embedding: mean @ embedding, self.embeddings)
        merged = Arrangement.of(
            layout, embeddings, summing(groups) @ self.composition, mean @ np.arange(len(self))
        )
        return Arrangement(**{**vars(merged), "site": merged.site[groups]})

    def coarsened(self, size: float) -> Arrangement:
        """Merge compact groups of about `size` sites."""
        groups = group_nearby(self.layout, np.arange(len(self)), size)
        return self.merged(groups, merged_layout(self.layout, self.graph, groups))

    def on_grid(self, side: float) -> Arrangement:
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
        return self.merged(groups, Layout(centres, sections, layout.section_names, graph))

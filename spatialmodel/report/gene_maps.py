"""Which genes the map can show, and their values on a sheet's places."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.errors import InputError
from ..data.tissue import Tissue
from ..display.expression import depths, scaled_log, usual_depth
from .packing import coded
from .places import Places


@dataclass(frozen=True)
class GeneMaps:
    """The table's genes in order of interest, of which the first `n_mapped` can be shown."""

    order: np.ndarray
    n_mapped: int
    #: How many genes one asset holds.
    per_block: int = 1
    #: The genes that a location's depth is summed over, and the depth that counts are scaled to.
    shared: np.ndarray | None = None
    depth: float = 1.0

    @classmethod
    def of(cls, tissue: Tissue, wanted: Sequence[int], most: int, per_block: int) -> "GeneMaps":
        """Map the `wanted` positions first, then the most abundant genes. Without raw counts, map none."""
        n_genes = tissue.table.n_vars
        try:
            totals = tissue.counts.margins.gene_totals
        except InputError:
            return cls(np.arange(n_genes), 0)
        ranked = np.concatenate([np.asarray(wanted, int), np.argsort(-totals, kind="stable")])
        order = ranked[np.sort(np.unique(ranked, return_index=True)[1])]
        depth = usual_depth(depths(tissue))
        return cls(order, min(n_genes, most), per_block, tissue.shared_genes, depth)

    @property
    def n_blocks(self) -> int:
        return -(-self.n_mapped // self.per_block)

    def block(self, number: int) -> slice:
        """The ranks of the genes in one asset."""
        return slice(number * self.per_block, (number + 1) * self.per_block)

    def codes(self, tissue: Tissue, rows: np.ndarray, places: Places, ranks: slice) -> np.ndarray:
        """The coded maps of the genes at these `ranks`, on one section's `rows`. The counts are streamed."""
        assert self.shared is not None
        genes = self.order[: self.n_mapped][ranks]
        sums = np.zeros((len(genes), len(places)), np.float32)
        totals = np.zeros(len(rows))
        for span, block in tissue.all_counts.subset(rows).blocks():
            totals[span] = block @ self.shared.astype(np.float32)
            entries = block[:, genes].tocoo()
            positions = entries.col * np.int64(len(places)) + places.of_location[span][entries.row]
            np.add.at(sums.reshape(-1), positions, entries.data)
        maps = scaled_log(sums, places.sums(totals), self.depth)
        maps[~tissue.measured[tissue.named_sections.codes[rows[0]], genes]] = np.nan
        return coded(maps)

"""Raw counts with a size factor, or relative library size, for each location."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ...core.errors import InputError, listing
from ...core.interfaces import DataProfile, View
from ...core.runtime import Runtime
from ...data.counts import Counts
from ...data.genes import WHOLE_TRANSCRIPTOME
from ...data.library_sizes import PANEL_GENES, numbers, recorded_total, uncut
from ...data.reads import record_read
from ...data.tissue import Tissue
from .table import Status

METHODS = ("total", "upper_quartile", "median_ratio")


class Sized(NamedTuple):
    """Counts, their genes' unique names, and size factors whose mean is 1."""

    counts: Counts
    genes: pd.Index
    sizes: np.ndarray
    #: The size factors before they were scaled: by default, the library sizes.
    depth: np.ndarray
    #: Each location's section; sections × columns, what each measured; and which columns are genes.
    sections: np.ndarray
    measured: np.ndarray
    is_gene: np.ndarray
    #: The counts whose totals the sizes are, if they have so few genes that those may need to be `balanced`.
    summed: Counts | None

    def subset(self, mask: np.ndarray) -> "Sized":
        counts = self.counts.subset(mask)
        summed = counts if self.summed is self.counts else self.summed and self.summed.subset(mask)
        present, sections = np.unique(self.sections[mask], return_inverse=True)
        depth = self.depth[mask]
        panel = sections.astype(np.int32), self.measured[present], self.is_gene
        return Sized(counts, self.genes, depth / depth.mean(), depth, *panel, summed)

    @property
    def lacks_depth(self) -> bool:
        """Whether only a panel's own counts say how deep each location is."""
        if self.summed is None:
            return False
        return int(np.count_nonzero(self.summed.margins.gene_totals)) <= PANEL_GENES

    def excluded(self, within_sections: bool) -> np.ndarray:
        """By column: the `Status` that says why it cannot be tested, or OK."""
        is_measured = self.measured.any(axis=0) if within_sections else self.measured.all(axis=0)
        return np.select([~self.is_gene, ~is_measured], [Status.NOT_A_GENE, Status.NOT_MEASURED], Status.OK)


@dataclass(frozen=True)
class SizedCounts(DataProfile):
    """Raw counts and size factors, as a `Sized`.

    Parameters
    ----------
    size_factors
        `"total"`: the location's total count. `"upper_quartile"`: the upper quartile of its non-zero
        counts. `"median_ratio"`: the median ratio of its non-zero counts to their genes' geometric means,
        in which a zero counts as one. These read all of `raw` if the table was cut from it. Any other name
        is an `obs` column.
    shared_genes
        Read only the genes that every section measured, so that sizes compare between sections.
    allow_for_few
        For `"total"` in a panel, use the total from before it was cut, if `obs` has one.
    """

    name: ClassVar[str] = "sized_counts"
    size_factors: str = "total"
    shared_genes: bool = False
    allow_for_few: bool = False

    def usable(self, tissue: Tissue) -> np.ndarray:
        has_counts = self._counts(uncut(tissue)).margins.location_totals > 0
        column = self._depth_column(tissue)
        # With a measured depth, a location without counts is evidence like any other.
        return has_counts if column is None else has_counts | (numbers(tissue, column) > 0)

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Sized]:
        wide = uncut(tissue)
        all_genes = self._counts(wide)
        column = self._depth_column(tissue)
        summed = None
        if column is not None:
            sizes = numbers(tissue, column)
            if (bad := sizes <= 0).any():
                raise InputError(
                    f"The size factors in obs[{column!r}] must be positive and finite. "
                    f"They are not at {listing(tissue.locations[bad])}."
                )
            if column == self.size_factors:
                record_read("obs", column)
            else:
                runtime.note(f"The table was cut to some genes, so each location's depth is obs[{column!r}].")
        elif self.size_factors == "total":
            sizes = all_genes.margins.location_totals
            if self.allow_for_few and np.count_nonzero(wide.is_gene) < WHOLE_TRANSCRIPTOME:
                summed = all_genes
        elif self.size_factors == "upper_quartile":
            sizes = np.concatenate([_row_quantile(part, part.data, 0.75) for _, part in all_genes.blocks()])
        else:
            sizes = _median_ratios(all_genes)
        counts = all_genes if wide is tissue else self._counts(tissue)
        panel = tissue.named_sections.codes.astype(np.int32), tissue.measured, tissue.is_gene
        return View(Sized(counts, tissue.genes, sizes / sizes.mean(), sizes, *panel, summed))

    def _counts(self, tissue: Tissue) -> Counts:
        return tissue.counts.only(tissue.shared_genes) if self.shared_genes else tissue.counts

    def _depth_column(self, tissue: Tissue) -> str | None:
        """The column of `obs` that holds the size factors, if they are not computed from the counts."""
        if self.size_factors in METHODS:
            return recorded_total(tissue) if self.allow_for_few and self.size_factors == "total" else None
        if not isinstance(self.size_factors, str) or self.size_factors not in tissue.table.obs:
            raise InputError(
                f"size_factors must be one of {listing(METHODS)} or an obs column, not {self.size_factors!r}."
            )
        if not pd.api.types.is_numeric_dtype(tissue.obs(self.size_factors)):
            raise InputError(f"The size factors in obs[{self.size_factors!r}] are not numbers.")
        return self.size_factors


def _median_ratios(counts: Counts) -> np.ndarray:
    n, n_genes = counts.shape
    logs = sum(
        np.bincount(part.indices, np.log(part.data, dtype=float), n_genes) for _, part in counts.blocks()
    )
    typical = np.exp(np.asarray(logs) / n)
    return np.concatenate(
        [_row_quantile(block, block.data / typical[block.indices], 0.5) for _, block in counts.blocks()]
    )


def _row_quantile(block: sp.csr_array, values: np.ndarray, level: float) -> np.ndarray:
    """Interpolate a quantile of each row's stored `values`. No row is empty."""
    lengths = np.diff(block.indptr)
    ordered = values[np.lexsort((values, np.repeat(np.arange(len(lengths)), lengths)))].astype(float)
    below, part = np.divmod(level * (lengths - 1), 1)
    position = block.indptr[:-1] + below.astype(int)
    return (1 - part) * ordered[position] + part * ordered[position + (part > 0)]

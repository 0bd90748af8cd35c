"""Raw counts with a size factor for each location."""

import re
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ...core import slots
from ...core.counts import Counts
from ...core.errors import InputError, listing
from ...core.interfaces import DataProfile, View
from ...core.runtime import Runtime
from ...core.tissue import Tissue
from .defaults import DEFAULTS
from .table import Status

METHODS = ("total", "upper_quartile", "median_ratio")
#: The names under which scanpy, Seurat and the instruments keep a location's total.
_TOTALS = re.compile(r"total_counts.*|n_counts|nCount_.*|transcript_counts")
#: A recorded total that is this much larger than the table's own shows that genes were dropped.
_CUT = 1.2


class Sized(NamedTuple):
    """Counts, their genes' unique names, and size factors whose mean is 1."""

    counts: Counts
    genes: pd.Index
    sizes: np.ndarray
    #: The size factors before they were scaled.
    depth: np.ndarray
    #: Each location's section; sections × columns, what each measured; and which columns are genes.
    sections: np.ndarray
    measured: np.ndarray
    is_gene: np.ndarray
    #: True if the sizes are the totals of so few genes that they need to be `balanced`.
    from_few: bool

    def with_exclusions(self, status: np.ndarray, within_sections: bool) -> np.ndarray:
        """Mark the columns that cannot be tested in `status`, whose first axis runs over them."""
        status = status.copy()
        status[~(self.measured.any(axis=0) if within_sections else self.measured.all(axis=0))] = (
            Status.NOT_MEASURED
        )
        status[~self.is_gene] = Status.NOT_A_GENE
        return status


@dataclass(frozen=True)
class SizedCounts(DataProfile):
    """Raw counts and size factors, as a `Sized`.

    Parameters
    ----------
    size_factors
        `"total"`: the location's total count. `"upper_quartile"`: the upper quartile of its non-zero
        counts. `"median_ratio"`: the median ratio of its non-zero counts to their genes' geometric means,
        in which a zero counts as one. Any other name is an `obs` column.
    shared_genes
        Read only the genes that every section measured, so that sizes compare between sections.
    allow_for_few
        For `"total"` in a table of few genes, use the total from before it was cut, if `obs` has one.
    """

    name: ClassVar[str] = "sized_counts"
    size_factors: str = "total"
    shared_genes: bool = False
    allow_for_few: bool = False

    def usable(self, tissue: Tissue) -> np.ndarray:
        has_counts = self._counts(tissue).margins.location_totals > 0
        column = self._depth_column(tissue)
        # With a measured depth, a location without counts is evidence like any other.
        return has_counts if column is None else has_counts | (_numbers(tissue, column) > 0)

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Sized]:
        counts = self._counts(tissue)
        column = self._depth_column(tissue)
        if column is not None:
            sizes = _numbers(tissue, column)
            if (bad := ~(np.isfinite(sizes) & (sizes > 0))).any():
                raise InputError(
                    f"The size factors in obs[{column!r}] must be positive and finite. "
                    f"They are not at {listing(tissue.locations[bad])}."
                )
            if column != self.size_factors:
                runtime.note(
                    f"The table was cut to a few genes, so each location's depth is obs[{column!r}]."
                )
        elif self.size_factors == "total":
            sizes = counts.margins.location_totals
        elif self.size_factors == "upper_quartile":
            sizes = np.concatenate([_row_quantile(block, block.data, 0.75) for _, block in counts.blocks()])
        else:
            sizes = _median_ratios(counts)
        sections = tissue.named_sections.codes.astype(np.int32)
        from_few = column is None and self._has_few_genes(tissue)
        panel = sections, tissue.measured, tissue.is_gene
        return View(Sized(counts, tissue.genes, sizes / sizes.mean(), sizes, *panel, from_few))

    def _counts(self, tissue: Tissue) -> Counts:
        return tissue.counts.only(tissue.shared_genes) if self.shared_genes else tissue.counts

    def _has_few_genes(self, tissue: Tissue) -> bool:
        is_few = int(np.count_nonzero(tissue.is_gene)) <= DEFAULTS.few_genes
        return self.allow_for_few and self.size_factors == "total" and is_few

    def _depth_column(self, tissue: Tissue) -> str | None:
        """The column of `obs` that holds the size factors, if they are not computed from the counts."""
        if self.size_factors in METHODS:
            return _recorded_total(tissue) if self._has_few_genes(tissue) else None
        if not isinstance(self.size_factors, str) or self.size_factors not in tissue.table.obs:
            raise InputError(
                f"size_factors must be one of {listing(METHODS)} or an obs column, not {self.size_factors!r}."
            )
        if not pd.api.types.is_numeric_dtype(tissue.obs(self.size_factors)):
            raise InputError(f"The size factors in obs[{self.size_factors!r}] are not numbers.")
        return self.size_factors


def balanced(data: Sized, groups: np.ndarray, runtime: Runtime) -> np.ndarray:
    """The size factors, with the totals of few genes rescaled so that no group moves the median gene.

    One marker can double such totals, which would make every other gene fall.
    """
    if not data.from_few:
        return data.sizes
    if np.count_nonzero(data.counts.margins.gene_totals) < 3:
        raise InputError(
            "The totals of fewer than three genes cannot measure a location's depth. Test the whole table "
            "and select genes afterwards, or name an obs column of depths in size_factors."
        )
    n_groups = groups.max() + 1
    pieces, piece = np.unique(data.sections.astype(np.int64) * n_groups + groups, return_inverse=True)
    totals = data.counts.totals_by(piece, len(pieces))
    n_locations = np.bincount(piece)
    shift = np.zeros(len(pieces))
    for section in np.unique(pieces // n_groups):
        own = pieces // n_groups == section
        shift[own] = _median_shift(totals[own], n_locations[own])
    if np.ptp(shift) > 0.1:
        runtime.note(
            "The table has few genes, so effects are measured against the median gene instead of the total. "
            "If most of its genes are markers, name an obs column of depths in size_factors."
        )
    sizes = data.sizes * np.exp(shift[piece])
    return sizes / sizes.mean()


def _median_shift(totals: np.ndarray, n_locations: np.ndarray) -> np.ndarray:
    """By median polish of groups × genes: how far the typical gene's share is raised in each group."""
    totals = totals[:, totals.any(axis=0)]
    # The number of locations votes too, as a gene that is the same everywhere. It settles ties.
    votes = np.column_stack([totals, n_locations * totals.mean() / n_locations.mean()])
    expected = np.outer(totals.sum(axis=1), votes.sum(axis=0)) / totals.sum()
    ratios = np.log((votes + 0.5) / (expected + 0.5))
    # A gene with few counts says little, and no gene more than any other with a hundred.
    weights = np.minimum(expected, 100)
    shift = ratios[:, -1]
    for _ in range(5):
        baseline = np.quantile(ratios - shift[:, None], 0.5, 0, weights=weights, method="inverted_cdf")
        shift = np.quantile(ratios - baseline, 0.5, 1, weights=weights, method="inverted_cdf")
    return shift


def _recorded_total(tissue: Tissue) -> str | None:
    """The column that holds each location's total from before the table was cut to its present genes."""
    own = tissue.counts.margins.location_totals
    of_fits = {f"{key}_depth" for key in slots.stored_keys(tissue.table)}
    sums = {}
    for name, column in tissue.table.obs.items():
        if (name in of_fits or _TOTALS.fullmatch(str(name))) and pd.api.types.is_numeric_dtype(column):
            recorded = np.nan_to_num(_numbers(tissue, name))
            if (recorded >= own).all() and (recorded % 1 == 0).all() and recorded.sum() > _CUT * own.sum():
                sums[name] = recorded.sum()
    return max(sums, key=sums.__getitem__, default=None)


def _numbers(tissue: Tissue, column: str) -> np.ndarray:
    return tissue.obs(column).to_numpy(float, na_value=np.nan)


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

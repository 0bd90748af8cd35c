"""Raw counts with a size factor for each location."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ...core.counts import Counts
from ...core.errors import InputError, listing
from ...core.interfaces import DataProfile, View
from ...core.runtime import Runtime
from ...core.tissue import Tissue

METHODS = ("total", "upper_quartile", "median_ratio")


class Sized(NamedTuple):
    """Counts, their genes' unique names, and size factors whose mean is 1."""

    counts: Counts
    genes: pd.Index
    sizes: np.ndarray


@dataclass(frozen=True)
class SizedCounts(DataProfile):
    """Raw counts and size factors, as a `Sized`.

    Parameters
    ----------
    size_factors
        `"total"`: the location's total count. `"upper_quartile"`: the upper quartile of its non-zero
        counts. `"median_ratio"`: the median ratio of its non-zero counts to their genes' geometric means,
        in which a zero counts as one. Any other name is an `obs` column.
    """

    name: ClassVar[str] = "sized_counts"
    size_factors: str = "total"

    def usable(self, tissue: Tissue) -> np.ndarray:
        if self.size_factors in METHODS:
            return tissue.counts.margins.location_totals > 0
        # With a measured depth, a location without counts is evidence like any other.
        return (tissue.counts.margins.location_totals > 0) | (self._column(tissue) > 0)

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Sized]:
        counts = tissue.counts
        if self.size_factors == "total":
            sizes = counts.margins.location_totals
        elif self.size_factors == "upper_quartile":
            sizes = np.concatenate([_row_quantile(block, block.data, 0.75) for _, block in counts.blocks()])
        elif self.size_factors == "median_ratio":
            sizes = _median_ratios(counts)
        else:
            sizes = self._column(tissue)
            if (bad := ~(np.isfinite(sizes) & (sizes > 0))).any():
                raise InputError(
                    f"The size factors in obs[{self.size_factors!r}] must be positive and finite. "
                    f"They are not at {listing(tissue.locations[bad])}."
                )
        return View(Sized(counts, tissue.genes, sizes / sizes.mean()))

    def _column(self, tissue: Tissue) -> np.ndarray:
        if not isinstance(self.size_factors, str) or self.size_factors not in tissue.table.obs:
            raise InputError(
                f"size_factors must be one of {listing(METHODS)} or an obs column, not {self.size_factors!r}."
            )
        column = tissue.obs(self.size_factors)
        if not pd.api.types.is_numeric_dtype(column):
            raise InputError(f"The size factors in obs[{self.size_factors!r}] are not numbers.")
        return column.to_numpy(float, na_value=np.nan)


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

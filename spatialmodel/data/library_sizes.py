"""Each location's library size, which a table that was cut to some of its genes no longer shows."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..results import slots
from .counts import looks_like_counts
from .tissue import Tissue

#: The largest panel. In a wider table most genes cannot change together, so its own counts show the depth.
PANEL_GENES = 1_000
#: The names under which scanpy, Seurat and the instruments keep a location's total of RNA.
_TOTALS = re.compile(r"total_counts.*|n_counts|nCount_(?!ADT|HTO|ATAC|peaks|[Pp]rot).*|transcript_counts")
#: A recorded total that is this much larger than the table's own shows that genes were dropped.
_CUT = 1.2
#: Where this share of the locations have the highest total, they were downsampled to it since.
_DOWNSAMPLED = 0.25


class _RawTable:
    """A table with the genes and counts of its `raw`."""

    def __init__(self, table: Any) -> None:
        self.obs = table.obs
        self.obs_names = table.obs_names
        self.n_obs = table.n_obs
        self.obsm = table.obsm
        self.obsp = table.obsp
        self.uns = table.uns
        self.X = table.raw.X
        self.var = table.raw.var
        self.var_names = table.raw.var_names
        self.n_vars = table.raw.n_vars
        self.varm = table.raw.varm
        self.layers: dict[str, Any] = {}
        self.raw = None


def library_sizes(tissue: Tissue) -> np.ndarray:
    """Each location's total over all genes measured: from `raw`, from `obs`, or else from the counts."""
    column = recorded_total(tissue)
    return uncut(tissue).counts.margins.location_totals if column is None else numbers(tissue, column)


def with_library_sizes(tissue: Tissue) -> Tissue:
    """The same tissue, whose counts give the `library_sizes` as their totals."""
    sizes = library_sizes(tissue)
    if sizes is tissue.counts.margins.location_totals:
        return tissue
    counts = replace(tissue.counts)
    vars(counts)["margins"] = tissue.counts.margins._replace(location_totals=sizes)
    sized = replace(tissue)
    vars(sized).update(vars(tissue), counts=counts)
    return sized


def uncut(tissue: Tissue) -> Tissue:
    """The tissue with all the genes of `raw`, if its counts were cut from those. Otherwise itself."""
    raw = tissue.table.raw
    if raw is None or raw.n_vars <= tissue.table.n_vars:
        return tissue
    if "_uncut" not in vars(tissue):  # Reading `raw` takes a pass over all its counts.
        vars(tissue)["_uncut"] = _from_raw(tissue)
    return vars(tissue)["_uncut"] or tissue


def _from_raw(tissue: Tissue) -> Tissue | None:
    if tissue.whole is not None:
        whole = uncut(tissue.whole)
        return None if whole is tissue.whole else whole.subset(tissue.own_rows(np.arange(len(whole))))
    table = _RawTable(tissue.table)
    if not looks_like_counts(table.X):
        return None
    wide = replace(
        tissue, data=table if tissue.data is tissue.table else tissue.data, table=table, layer=None
    )
    columns = wide.locate_genes(tissue.gene_labels)
    own = tissue.counts.margins.gene_totals
    try:
        totals = wide.counts.margins.gene_totals
    except InputError:
        return None
    # Counts that were corrected or downsampled since have another depth than `raw`.
    is_kept = (columns >= 0) & tissue.is_gene & wide.is_gene[columns]
    return wide if is_kept.any() and np.array_equal(totals[columns[is_kept]], own[is_kept]) else None


def recorded_total(tissue: Tissue) -> str | None:
    """The column of `obs` that holds each location's total from before the table was cut to a panel."""
    wide = uncut(tissue)
    if np.count_nonzero(wide.is_gene) > PANEL_GENES:
        return None
    own = wide.counts.margins.location_totals
    if own.max() > 1 and np.mean(own == own.max()) > _DOWNSAMPLED:
        return None
    of_fits = {
        f"{key}_depth"
        for key in slots.stored_keys(tissue.table)
        if slots.settings_of(tissue.table, key)["model"].get("size_factors") == "total"
    }
    sums = {}
    for name, column in tissue.table.obs.items():
        if (name in of_fits or _TOTALS.fullmatch(str(name))) and pd.api.types.is_numeric_dtype(column):
            recorded = numbers(tissue, name)
            if (recorded >= own).all() and (recorded % 1 == 0).all() and recorded.sum() > _CUT * own.sum():
                sums[name] = recorded.sum()
    return max(sums, key=sums.__getitem__, default=None)


def numbers(tissue: Tissue, column: str) -> np.ndarray:
    """A column of depths, with 0 where one is missing."""
    values = tissue.own_rows(tissue.table.obs[column]).to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(values), values, 0)

"""Reads from a table the values that are to be drawn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.errors import InputError, listing
from ...data.genes import unique_names
from ...data.tissue import Tissue
from ...results.slots import kind_of, stored_keys

#: The most maps at once. Each is a channel of a raster.
MAX_MAPS = 1_000


class Values(NamedTuple):
    #: What the results are named after.
    key: str
    #: Locations × maps, with NaN where there is no value.
    numbers: np.ndarray
    names: list[str]
    #: Whether each map marks one label.
    are_labels: bool = False


def values_of(tissue: Tissue, key: str | Sequence[str]) -> Values:
    """An entry of `obsm`, a column of `obs`, the only result of a kind, or a list of genes."""
    if not isinstance(key, str):
        return _genes(tissue, list(key))
    table = tissue.table
    if key not in table.obsm and key not in table.obs:
        of_kind = [name for name in stored_keys(table) if kind_of(table, name) == key]
        if len(of_kind) != 1:
            raise InputError(
                f"Neither obsm nor obs has {key!r}. The table's results are: {listing(stored_keys(table))}. "
                "Run sm.tl.modules or sm.tl.domains first, or give genes as a list."
            )
        key = of_kind[0]
    if key in table.obsm:
        return _numbers(key, pd.DataFrame(tissue.obsm(key)))
    column = tissue.obs(key)
    if column.dtype.kind == "f":
        return _numbers(key, column.to_frame())
    labels = pd.Categorical(column).remove_unused_categories()
    _require_few(len(labels.categories), key)
    marks = np.where(labels.codes[:, None] < 0, np.nan, np.eye(len(labels.categories))[labels.codes])
    return Values(key, marks, list(unique_names(labels.categories)), are_labels=True)


def _numbers(key: str, frame: pd.DataFrame) -> Values:
    _require_few(frame.shape[1], key)
    try:
        numbers = frame.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{key!r} must hold numbers only: {error}.") from None
    return Values(key, numbers, list(unique_names(frame.columns)))


def _genes(tissue: Tissue, genes: list[str]) -> Values:
    """The logarithm of one plus the counts, at the median depth."""
    genes = list(dict.fromkeys(genes))
    _require_few(len(genes), "The list of genes")
    columns = tissue.locate_genes(genes)
    if (columns < 0).any():
        raise InputError(f"The table has no gene {listing(np.array(genes, object)[columns < 0])}.")
    if not (shared := tissue.shared_genes[columns]).all():
        names = listing(tissue.genes[columns[~shared]])
        raise InputError(f"These are not genes that every section measured: {names}.")
    depth = tissue.counts.only(tissue.shared_genes).margins.location_totals
    scale = np.median(depth[depth > 0]) / np.where(depth > 0, depth, np.nan)
    counts = tissue.counts.select(genes=columns).toarray()
    return Values("genes", np.log1p(counts * scale[:, None]), list(tissue.genes[columns]))


def _require_few(n_maps: int, what: str) -> None:
    if not 0 < n_maps <= MAX_MAPS:
        raise InputError(f"{what!r} holds {n_maps:,} maps, and from 1 to {MAX_MAPS:,} can be drawn.")

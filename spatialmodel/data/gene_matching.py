"""Finds the genes of a list, a fit or a table among a table's: by stable id, then by name, then by symbol."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .genes import gene_ids, gene_symbols, unique_names


def gene_labels(var: pd.DataFrame) -> xr.DataArray:
    """The genes' unique names, with the coordinates `gene_id` and `gene_symbol` where those say more."""
    names = unique_names(var.index).to_numpy(object)
    labels = xr.DataArray(names, {"gene": names}, "gene")
    if (ids := gene_ids(var)) is not None:
        labels.coords["gene_id"] = "gene", ids.to_numpy(object)
    if ((symbols := unique_names(gene_symbols(var))) != names).any():
        labels.coords["gene_symbol"] = "gene", symbols.to_numpy(object)
    return labels


def match_genes(wanted: Iterable[Any], genes: Iterable[Any]) -> np.ndarray:
    """Find each wanted gene's position in `genes`, or -1. No position is given twice.

    Either side is names, or a coordinate that came from `gene_labels`. Case is ignored where that is clear.
    """
    (names, ids, symbols), (own_names, own_ids, own_symbols) = _keys(wanted), _keys(genes)
    positions = np.full(len(names), -1)
    for keys, own in [
        (ids, own_ids),
        (names, own_names),
        (symbols, own_symbols),
        (names, own_ids),
        (names.str.upper(), own_names.str.upper()),
        (symbols.str.upper(), own_symbols.str.upper()),
    ]:
        sought = _unambiguous(keys, np.flatnonzero(positions < 0))
        candidates = np.setdiff1d(np.flatnonzero(own.isin(sought.index)), positions)
        free = _unambiguous(own, candidates)
        positions[sought.to_numpy()] = free.reindex(sought.index, fill_value=-1).to_numpy()
        if (positions >= 0).all():
            break
    return positions


def _keys(genes: Iterable[Any]) -> tuple[pd.Index, pd.Index, pd.Index]:
    """Names, ids ("" for none) and symbols."""
    known = dict(genes.coords) if isinstance(genes, xr.DataArray) else {}
    names = unique_names(genes.to_numpy() if isinstance(genes, xr.DataArray) else genes)
    ids = known["gene_id"].to_numpy() if "gene_id" in known else gene_ids(pd.DataFrame(index=names))
    symbols = known["gene_symbol"].to_numpy() if "gene_symbol" in known else names
    return names, pd.Index([""] * len(names) if ids is None else ids, object), pd.Index(symbols, object)


def _unambiguous(keys: pd.Index, positions: np.ndarray) -> pd.Series:
    """These positions by their keys, less those whose key is empty or repeated."""
    keys = keys[positions]
    return pd.Series(positions, keys).iloc[(keys != "") & ~keys.duplicated(keep=False)]

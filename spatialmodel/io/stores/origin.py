"""Whether a table came from a stored one, which it may then replace."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from ...core.cluster import computed
from ...data.genes import unique_names

_N_ROWS = 200
# Between the patterns of detection. It leaves room for edits, and is far above what two tissues share.
_LEAST_CORRELATION = 0.9


def came_from(table: AnnData, stored: AnnData) -> bool:
    """Whether most rows of `table` are rows of `stored`, perhaps filtered, reordered or normalised.

    Names do not show that: all Visium sections share their barcodes and genes.
    """
    rows, stored_rows = _shared(table.obs_names, stored.obs_names)
    if 2 * len(rows) <= table.n_obs:
        return False
    rows = rows[:_N_ROWS]
    stored_rows = stored_rows[:_N_ROWS]
    if not _matrices(stored):
        places = table.obsm.get("spatial"), stored.obsm.get("spatial")
        if places[0] is None or places[1] is None:
            return table.obs_names.equals(stored.obs_names)
        return np.array_equal(np.asarray(places[0])[rows], np.asarray(places[1])[stored_rows], equal_nan=True)
    own = [_detected(matrix, rows, genes) for matrix, genes in _matrices(table)]
    theirs = (_detected(matrix, stored_rows, genes) for matrix, genes in _matrices(stored))
    return any(_agree(one, other) for other in theirs for one in own)


def _shared(names: pd.Index, stored: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """The positions in both of each shared name, in the stored order."""
    theirs = unique_names(stored).get_indexer(unique_names(names))
    own = np.flatnonzero(theirs >= 0)
    own = own[np.argsort(theirs[own])]
    return own, theirs[own]


def _matrices(table: AnnData) -> list[tuple[Any, pd.Index]]:
    found = [(matrix, table.var_names) for matrix in (table.X, *table.layers.values())]
    found += [] if table.raw is None else [(table.raw.X, table.raw.var_names)]
    return [(matrix, genes) for matrix, genes in found if matrix is not None and len(genes)]


def _detected(matrix: Any, rows: np.ndarray, genes: pd.Index) -> pd.DataFrame:
    """Where each gene is above its lowest value, which normalising and scaling do not change."""
    part = computed(matrix[rows])
    values = part.toarray() if sp.issparse(part) else np.asarray(part)
    lowest = values.min(axis=0)
    # Normalising can move the lowest value of a gene that has no zero, so the others are preferred.
    has_zeros = (lowest == 0) & values.any(axis=0)
    detected = pd.DataFrame(values > lowest, columns=unique_names(genes))
    return detected.loc[:, has_zeros] if has_zeros.any() else detected


def _agree(own: pd.DataFrame, stored: pd.DataFrame) -> bool:
    genes, stored_genes = _shared(own.columns, stored.columns)
    if 2 * len(genes) <= own.shape[1] == stored.shape[1]:  # Ids may have been exchanged for symbols.
        genes = stored_genes = np.arange(own.shape[1])
    if not len(genes):
        return False
    one = own.to_numpy(np.float32)[:, genes]
    other = stored.to_numpy(np.float32)[:, stored_genes]
    one -= one.mean(axis=0)
    other -= other.mean(axis=0)
    lengths = np.linalg.norm(one) * np.linalg.norm(other)
    return np.array_equal(one, other) or bool(np.vdot(one, other) > _LEAST_CORRELATION * lengths)

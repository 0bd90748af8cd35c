"""Give one section the layout of its cohort."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from ..data.counts import Counts
from ..data.tissue import PART_KEY
from .gene_union import locate
from .merging import raw_of, with_columns


def conform(table: AnnData, template: AnnData) -> AnnData:
    """Give a section the genes, columns and unstructured entries of the cohort's `template`."""
    positions = locate(table.var, template.var)
    obsm = {}
    for key, model in template.obsm.items():
        obsm[key] = table.obsm[key] if key in table.obsm else blank_like(model, table.obs_names)
        if isinstance(model, pd.DataFrame):
            obsm[key] = obsm[key].reindex(columns=model.columns, fill_value=0)
    layers = {
        name: _moved(table.layers[name], positions, template.n_vars)
        for name in template.layers
        if name is not None
    }
    raw = None
    if template.raw is not None:
        own = raw_of(table)
        raw = {
            "X": _moved(own.X, locate(own.var, template.raw.var), template.raw.n_vars),
            "var": template.raw.var,
        }
    return AnnData(
        None if template.X is None else _moved(table.X, positions, template.n_vars),
        with_columns(table.obs, template.obs.dtypes),
        template.var.copy(),
        {**template.uns, **{key: table.uns[key] for key in ("spatialdata_attrs", PART_KEY)}},
        obsm=obsm,
        varm=dict(template.varm),
        layers=layers,
        raw=raw,
    )


def blank_like(entry: Any, ids: pd.Index) -> Any:
    """An entry of `obsm` with the columns of `entry`, and no value for any of `ids`."""
    values = np.full((len(ids), entry.shape[1]), np.nan, np.float32)
    return pd.DataFrame(values, ids, entry.columns) if isinstance(entry, pd.DataFrame) else values


def _moved(matrix: Any, positions: np.ndarray, n_columns: int) -> Any:
    """Put each column at its position among `n_columns`. The others are zeros."""
    if np.array_equal(positions, np.arange(n_columns)):
        return matrix
    present = np.flatnonzero(positions >= 0)
    ones = np.ones(len(present), np.float32)
    move = sp.csr_array((ones, (present, positions[present])), shape=(len(positions), n_columns))
    return sp.csr_matrix(sp.vstack([block @ move for _, block in Counts.of(matrix).blocks()]))

"""Shares each location's nuclei among cell types, where no classifier typed them."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, listing
from ..core.fit import Fit
from ..core.fitting import fit_into
from ..core.runtime import Runtime, Seed
from ..data.genes import unique_names
from ..data.tissue import Tissue
from ..models.cell_types.profiles import nuclei_counts
from ..models.cell_types.topic_model import TopicModel
from ..profiles.image import checked_counts, class_names
from ..results.compositions import require_composition_key, write_composition
from ..results.slots import column_names


def deconvolve(
    data: Any,
    n_types: int | None = None,
    n_nuclei: str = "n_nuclei",
    *,
    proportions: str | pd.DataFrame | np.ndarray | None = None,
    table_key: str | None = None,
    layer: str | None = None,
    key_added: str = "composition",
    n_jobs: int | None = None,
    client: Any = None,
    rng: Seed = 0,
) -> Fit | None:
    """Multiply each location's number of nuclei by its cell types' proportions.

    The proportions come from latent Dirichlet allocation of the counts, unless they are given.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    n_types
        The number of types to find in the counts, with a topic model that needs no reference.
    n_nuclei
        The `obs` column of nuclei counts, as `sm.pp.composition` writes.
    proportions
        Another method's result instead: an `obsm` key, a DataFrame indexed by location, or an array in
        the table's order. Rows are scaled to sum to 1.
    key_added
        Where to write.
    table_key, layer, n_jobs, client, rng
        As in `sm.fit`.

    Returns
    -------
    The topic model's `Fit`, with which `sm.tl.transfer` finds the same types in another section, or None if
    the proportions were given.
    Writes `obsm["composition"]`, `obsm["composition_proportions"]` and `uns["composition"]`.
    The topic model also writes `varm["composition_profiles"]`, with NaN for unused genes.
    The domain model recognises such a composition as coming from the counts.

    Examples
    --------
    >>> table = sm.datasets.tissue(100, 40)
    >>> table.obs["n_nuclei"] = 10
    >>> fit = sm.pp.deconvolve(table, 3)
    >>> table.obsm["composition"].shape
    (100, 3)
    """
    tissue = Tissue.of(data, table_key=table_key, layer=layer)
    if proportions is None:
        if n_types is None:
            raise InputError("Give n_types, or another method's proportions.")
        model = TopicModel(n_types, n_nuclei)
        return fit_into(tissue, key_added, model, n_jobs=n_jobs, client=client, rng=rng)

    runtime = Runtime.create(rng, n_jobs, client)
    table = tissue.table
    require_composition_key(key_added, table)
    numbers = nuclei_counts(tissue, n_nuclei)
    shares, classes = _given(tissue, proportions, runtime)
    if n_types not in (None, len(classes)):
        raise InputError(f"n_types is {n_types}, but the proportions have {len(classes)} types.")
    write_composition(table, key_added, np.nan_to_num(shares) * numbers, classes, runtime.notes)
    table.obsm[f"{key_added}_proportions"] = pd.DataFrame(shares, table.obs_names, column_names(classes))
    return None


def _given(tissue: Tissue, proportions: Any, runtime: Runtime) -> tuple[np.ndarray, list[str]]:
    """Return proportions in the table's order, NaN where there are none, and their types' names."""
    if isinstance(proportions, str):
        values = tissue.obsm(proportions)
        classes = list(class_names(tissue.table, proportions))
    elif isinstance(proportions, pd.DataFrame):
        values = _by_location(proportions, tissue, runtime)
        classes = list(unique_names(proportions.columns))
    else:
        values = np.atleast_2d(proportions)
        classes = [f"type {k + 1}" for k in range(values.shape[1])]
    if values.shape[0] != len(tissue):
        raise InputError(f"The proportions have {values.shape[0]:,} rows, and the table {len(tissue):,}.")
    # Least-squares methods leave round-off below zero.
    amounts = checked_counts(values, "The table of proportions", tissue.locations, tolerance=1e-3)
    totals = amounts.sum(axis=1, keepdims=True)
    return amounts / np.where(totals > 0, totals, np.nan), classes


def _by_location(frame: pd.DataFrame, tissue: Tissue, runtime: Runtime) -> pd.DataFrame:
    ids = unique_names(frame.index)
    known = tissue.locations.isin(ids)
    if not known.any() and isinstance(frame.index, pd.RangeIndex):
        return frame
    if known.mean() < 0.5:
        raise InputError(
            f"The proportions' index has {listing(ids, 3)}, and lacks most of the table's locations, "
            f"such as {listing(tissue.locations[~known], 3)}."
        )
    if not known.all():
        runtime.note(f"{np.count_nonzero(~known):,} locations have no proportions, and so no composition.")
    return frame.set_axis(ids).reindex(tissue.locations)

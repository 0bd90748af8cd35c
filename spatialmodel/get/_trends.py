from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ..core.errors import InputError, listing, require_integer
from ..data.labels import MAX_LEVELS, as_list, labelled, read_labels
from ..data.tissue import Tissue
from ..models.markers.table import CRITICAL
from ..models.markers.trends.bins import Bins, read_numbers, unit_of
from ..models.markers.trends.table import of_type
from ..results.slots import as_categorical
from ._markers import chosen_types, with_gene_ids
from ._results import ALPHA, result_of, says_if_stale

_COLUMNS = (
    "gene",
    "within",
    "pvalue",
    "padj",
    "log2_range",
    "shape",
    "peak",
    "statistic",
    "status",
    "gene_ids",
)


@says_if_stale
def trends(
    data: Any, *, within: str | None = None, key: str = "trends", table_key: str | None = None
) -> pd.DataFrame:
    """List the tests of `tl.trends`, with the clearest trends first.

    Parameters
    ----------
    within
        After tests within cell types, list only this type. By default all follow each other, and the column
        `within` names them.
    key
        The `key_added` of the tests.

    Returns
    -------
    `gene`, `pvalue`, `padj` (Benjamini-Hochberg), `log2_range` (of the curve, from lowest to highest),
    `shape` ("rising", "falling", "peaked" or "dipped"), `peak` (where the curve is highest, in the column's
    units), a `statistic` that still ranks where p underflows, `status` and, if `var` has it, `gene_ids`.
    `attrs["null"]` says which null hypothesis was tested, and `attrs["stale"]` is true if the column has
    changed since.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 120, n_domains=3)
    >>> data.obs["height"] = data.obsm["spatial"][:, 1]
    >>> fit = sm.tl.trends(data, "height")
    >>> peaked = sm.get.trends(data).query("padj < 0.05 and shape == 'peaked'")
    """
    tables = []
    for estimates in trends_by_type(Tissue.of(data, table_key=table_key), key, within):
        columns = {
            name: np.asarray(as_categorical(estimates[name]))
            if name in ("shape", "status")
            else np.broadcast_to(estimates[name], estimates.sizes["gene"])
            for name in _COLUMNS
            if name in estimates.variables
        }
        tables.append(pd.DataFrame(columns).iloc[ranking(estimates)])
    table = pd.concat(tables, ignore_index=True)
    table.attrs.update(estimates.attrs)
    return table


@says_if_stale
def trend_curves(
    data: Any,
    genes: str | Sequence[str] | None = None,
    *,
    within: str | None = None,
    key: str = "trends",
    table_key: str | None = None,
) -> pd.DataFrame:
    """The smoothed curves of `tl.trends`, with approximate pointwise 95% bands from its spatial errors.

    Parameters
    ----------
    genes
        The genes to list; those with `padj` below 0.05 by default.
    within
        The cell type, after tests within several.
    key
        The `key_added` of the tests.

    Returns
    -------
    `gene`, `position` along the column, `log2_fold_change` against the gene's mean, `lower` and `upper`.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 120, n_domains=3)
    >>> data.obs["height"] = data.obsm["spatial"][:, 1]
    >>> fit = sm.tl.trends(data, "height")
    >>> sm.get.trend_curves(data, data.var_names[:2])["gene"].nunique()
    2
    """
    tissue = Tissue.of(data, table_key=table_key)
    estimates = stored_trends(tissue, key, within)
    chosen = estimates.isel(gene=chosen_genes(tissue, estimates, genes))
    curve = chosen["curve"].to_numpy().ravel()
    half_width = CRITICAL * chosen["curve_se"].to_numpy().ravel()
    table = pd.DataFrame(
        {
            "gene": np.repeat(chosen["gene"].to_numpy(), chosen.sizes["position"]),
            "position": np.tile(chosen["positions"].to_numpy(), chosen.sizes["gene"]),
            "log2_fold_change": curve,
            "lower": curve - half_width,
            "upper": curve + half_width,
        }
    )
    table.attrs.update(estimates.attrs)
    return table


@says_if_stale
def along(
    data: Any, along: str, key: str = "modules", *, n_bins: int = 20, table_key: str | None = None
) -> pd.DataFrame:
    """Average modules, cell types or any other values in bins along a numeric column.

    This describes the sections, and tests nothing.

    Parameters
    ----------
    along
        The `obs` column of numbers.
    key
        An `obsm` entry, such as "modules" or "composition", or an `obs` column. Labels give their shares.
    n_bins
        The most bins. Their edges lie between equal widths and equal numbers of locations.

    Returns
    -------
    `name`, `position` (the bin's mean of the column), `mean` and `n_locations`.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 120, n_domains=3)
    >>> data.obs["height"] = data.obsm["spatial"][:, 1]
    >>> shares = sm.get.along(data, "height", "true_domain")
    >>> round(float(shares.groupby("position")["mean"].sum().max()), 6)
    1.0
    """
    require_integer("n_bins", n_bins, 2)
    tissue = Tissue.of(data, table_key=table_key)
    positions = read_numbers(tissue, along)
    names, values, known = _values(tissue, key)
    rows = np.flatnonzero(known & np.isfinite(positions) & tissue.in_tissue)
    if not len(rows):
        raise InputError(f"No location has both {along!r} and {key!r}.")
    bins = Bins.of(positions[rows], n_bins)
    sizes = np.bincount(bins.code)
    averaging = sp.csr_array((1 / sizes[bins.code], (bins.code, rows)), shape=(len(sizes), len(tissue)))
    means = sp.csr_array(averaging @ values).toarray()
    table = pd.DataFrame(
        {
            "name": np.repeat(np.array(names, object), len(sizes)),
            "position": np.tile(bins.centre, len(names)),
            "mean": means.T.ravel(),
            "n_locations": np.tile(sizes, len(names)),
        }
    )
    table.attrs.update(along=along, unit=unit_of(tissue, along))
    return table


def _values(tissue: Tissue, key: str) -> tuple[list[str], np.ndarray | sp.csr_array, np.ndarray]:
    """The names of some columns, their values, and which locations have them."""
    if key in tissue.table.obsm:
        entry = tissue.obsm(key)
        values = np.asarray(entry.toarray() if sp.issparse(entry) else entry, float).reshape(len(tissue), -1)
        names = entry.columns if isinstance(entry, pd.DataFrame) else range(1, values.shape[1] + 1)
        return [str(name) for name in names], values, np.isfinite(values).all(axis=1)
    if pd.api.types.is_numeric_dtype(tissue.obs(key)):
        numbers = read_numbers(tissue, key)
        return [key], numbers[:, None], np.isfinite(numbers)
    labels = read_labels(tissue, key, MAX_LEVELS)
    known = labelled(tissue, key)
    entries = np.ones(known.sum()), (np.flatnonzero(known), labels.codes[known])
    return list(labels.categories), sp.csr_array(entries, shape=(len(tissue), len(labels.categories))), known


def trends_by_type(tissue: Tissue, key: str, within: str | None = None) -> list[xr.Dataset]:
    """Read stored trends: those of all locations, of each cell type, or of the type `within`."""
    estimates, settings = result_of(tissue, key, "trends")
    estimates = with_gene_ids(estimates, tissue).assign_attrs(along=settings["model"]["along"])
    names = chosen_types(estimates, within)
    return [of_type(estimates, name) for name in names] or [estimates]


def stored_trends(tissue: Tissue, key: str, within: str | None = None) -> xr.Dataset:
    """The trends of all locations, or of one cell type."""
    found = trends_by_type(tissue, key, within)
    if len(found) > 1:
        raise InputError(
            f"Choose a cell type with within: {listing((own['within'].item() for own in found), 30)}."
        )
    return found[0]


def ranking(estimates: xr.Dataset) -> np.ndarray:
    """The genes' positions by rising p-value, with untested ones last."""
    return np.lexsort((-estimates["statistic"].to_numpy(), estimates["pvalue"].to_numpy()))


def chosen_genes(tissue: Tissue, estimates: xr.Dataset, genes: str | Sequence[str] | None) -> np.ndarray:
    """The positions of the named genes, or of the significant ones by rank."""
    if genes is None:
        order = ranking(estimates)
        return order[estimates["padj"].to_numpy()[order] < ALPHA]
    names = np.array(as_list(genes), object)
    columns = tissue.locate_genes(names)
    if (columns < 0).any():
        raise InputError(f"The table has no gene called {listing(names[columns < 0])}.")
    return columns

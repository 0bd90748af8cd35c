import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.errors import InputError, listing
from ..core.slots import Stored, as_categorical, stored
from ..core.tissue import Tissue
from ..models.markers.groups import read_labels

_COLUMNS = (
    *("gene", "group", "log2_fold_change", "se", "pvalue", "padj", "dispersion", "status"),
    *("lower", "upper", "statistic", "share_inside", "share_outside", "morans_i", "reference"),
)


def markers(
    data: Any, group: str | Sequence[str] | None = None, *, key: str = "markers", table_key: str | None = None
) -> pd.DataFrame:
    """List the tests of `tl.markers` or `tl.pseudobulk`, by group, with the most raised genes first.

    Parameters
    ----------
    group
        List only these groups.
    key
        The `key_added` of the tests.

    Returns
    -------
    `gene`, `group`, `log2_fold_change`, its `se`, `pvalue`, `padj` (Benjamini-Hochberg within the group),
    `dispersion` (1/θ) and `status`; then the 95% interval (`lower`, `upper`), a signed `statistic` that
    still ranks where p underflows, the share of locations with a count (`share_inside`, `share_outside`),
    `morans_i` and the `reference`. `attrs["null"]` says which null hypothesis was tested. Groups that
    were renamed since have their new names; `attrs["stale"]` is true if the labels changed in any other way.
    """
    estimates = marker_tests(data, key, table_key).estimates
    if group is not None:
        wanted, names = np.atleast_1d(group).astype(str), estimates["group"].to_numpy()
        if len(unknown := np.setdiff1d(wanted, names)):
            raise InputError(
                f"No group is called {listing(unknown)}. There are {listing(pd.unique(names), 30)}."
            )
        estimates = estimates.isel(contrast=np.isin(names, wanted))
    order, table = _ranking(estimates), {}
    for name in (name for name in _COLUMNS if name in estimates.variables):
        spread = estimates[name].variable.set_dims({"contrast": order.shape[0], "gene": order.shape[1]})
        ranked = xr.DataArray(np.take_along_axis(spread.to_numpy(), order, axis=1), attrs=spread.attrs)
        table[name] = np.asarray(as_categorical(ranked)) if name == "status" else ranked.to_numpy().ravel()
    frame = pd.DataFrame(table)
    frame.attrs.update(estimates.attrs)
    return frame


def rank_genes_groups(data: Any, *, key: str = "markers", table_key: str | None = None) -> dict[str, Any]:
    """Lay the tests out as scanpy's `rank_genes_groups` does.

    Returns
    -------
    A dictionary to store as `adata.uns["rank_genes_groups"]`, for `scanpy.pl.rank_genes_groups*`.
    A gene without a test comes last, with a score of 0 and a p-value of 1.
    """
    estimates, settings = marker_tests(data, key, table_key)
    order, names = _ranking(estimates), estimates["contrast"].to_numpy().tolist()
    references = pd.unique(estimates["reference"].to_numpy())
    parameters = {
        "groupby": settings["model"]["groupby"],
        "reference": str(references[0]) if len(references) == 1 else "rest",
        "method": settings["model"]["name"],
        "use_raw": False,
        "corr_method": "benjamini-hochberg",
    }
    layout = {
        "params": parameters,
        "names": np.rec.fromarrays(estimates["gene"].to_numpy()[order], names=names),
    }
    for field, name, untested in (
        ("scores", "statistic", 0),
        ("logfoldchanges", "log2_fold_change", 0),
        ("pvals", "pvalue", 1),
        ("pvals_adj", "padj", 1),
    ):
        values = estimates[name].fillna(untested).to_numpy().T
        layout[field] = np.rec.fromarrays(np.take_along_axis(values, order, axis=1), names=names)
    return layout


def marker_tests(data: Any, key: str, table_key: str | None) -> Stored:
    """Read stored tests, under the names that their groups have now."""
    tissue = Tissue.of(data, table_key=table_key)
    estimates, settings = stored(tissue.table, key)
    if "statistic" not in estimates:
        raise InputError(f"The results called {key!r} hold no marker tests. Run sm.tl.markers.")
    groupby = settings["model"]["groupby"]
    names = _renaming(estimates, tissue, groupby)
    if stale := names is None or (bool(names) and settings["model"].get("zones", False)):
        logging.getLogger("spatialmodel").warning(
            "obs[%r] has changed since the tests in %r, whose groups are those of obs['%s_labels']. "
            "Run the tests again.",
            groupby,
            key,
            key,
        )
    elif names:
        for coord in "contrast", "group", "reference":
            renamed = [names.get(name, name) for name in estimates[coord].to_numpy()]
            estimates = estimates.assign_coords({coord: ("contrast", np.array(renamed, object))})
    return Stored(estimates.assign_attrs(stale=stale), settings)


def _renaming(estimates: xr.Dataset, tissue: Tissue, groupby: str) -> dict[str, str] | None:
    """The groups' new names, or None if the labels now divide the locations differently."""
    if "labels" not in estimates or groupby not in tissue.table.obs:
        return {}
    then = as_categorical(estimates["labels"])
    pairs = pd.DataFrame({"then": then, "now": read_labels(tissue, groupby, len(tissue))})
    pairs = pairs[then.notna()].drop_duplicates().astype(object)
    if pairs["now"].isna().any() or not (pairs["then"].is_unique and pairs["now"].is_unique):
        return None
    names = {old: new for old, new in pairs.itertuples(index=False) if old != new}
    return names if len({names.get(old, old) for old in then.categories}) == len(then.categories) else None


def _ranking(estimates: xr.Dataset) -> np.ndarray:
    """Contrasts × genes: positions by falling statistic, with untested genes last."""
    return np.argsort(-estimates["statistic"].to_numpy().T, axis=1, kind="stable")

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.errors import InputError, listing, require_integer
from ..data.tissue import Tissue
from ..models.markers import NegativeBinomialGLM
from ..results.kinds import keys_of_kind
from ..results.slots import Stored, as_categorical, settings_of
from ..results.staleness import why_stale
from ._naming import DEFAULTS as NAMING
from ._naming import marker_names, marker_order
from ._results import result_of, says_if_stale

_COLUMNS = (
    *("gene", "group", "within", "log2_fold_change", "se", "pvalue", "padj", "dispersion", "status"),
    *("lower", "upper", "statistic", "share_inside", "share_outside", "morans_i", "reference", "gene_ids"),
)


@says_if_stale
def markers(
    data: Any,
    group: str | Sequence[str] | None = None,
    *,
    within: str | None = None,
    key: str = "markers",
    table_key: str | None = None,
) -> pd.DataFrame:
    """List the tests of `tl.markers` or `tl.pseudobulk`, by group, with the most raised genes first.

    Parameters
    ----------
    group
        List only these groups.
    within
        After tests within cell types, list only this type. The column `within` names each test's.
    key
        The `key_added` of the tests.

    Returns
    -------
    `gene`, `group`, `log2_fold_change`, its `se`, `pvalue`, `padj` (Benjamini-Hochberg within the group),
    `dispersion` (1/θ) and `status`; then the 95% interval (`lower`, `upper`), a signed `statistic` that
    still ranks where p underflows, the share of locations with a count (`share_inside`, `share_outside`),
    `morans_i`, the `reference` and, if `var` has `gene_ids`, that column. `attrs["null"]` says which null
    hypothesis was tested. Groups that were renamed since have their new names; `attrs["stale"]` is true if
    the labels changed in any other way.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 120, n_domains=3)
    >>> fit = sm.tl.markers(data, "true_domain")
    >>> list(sm.get.markers(data).columns[:3])
    ['gene', 'group', 'log2_fold_change']
    """
    tissue = Tissue.of(data, table_key=table_key)
    estimates = with_gene_ids(marker_tests(tissue, key, None).estimates, tissue)
    if within is not None:
        types = chosen_types(estimates, within)
        estimates = estimates.isel(contrast=estimates["within"].isin(types))
    if group is not None:
        wanted = np.atleast_1d(group).astype(str)
        names = estimates["group"].to_numpy()
        if len(unknown := np.setdiff1d(wanted, names)):
            raise InputError(
                f"No group is called {listing(unknown)}. There are {listing(pd.unique(names), 30)}."
            )
        estimates = estimates.isel(contrast=np.isin(names, wanted))
    return _as_rows(estimates, _ranking(estimates))


def _as_rows(estimates: xr.Dataset, order: np.ndarray) -> pd.DataFrame:
    """`order` is contrasts × the positions of the genes to list."""
    table = {}
    for name in (name for name in _COLUMNS if name in estimates.variables):
        spread = estimates[name].variable.set_dims(
            {"contrast": order.shape[0], "gene": estimates.sizes["gene"]}
        )
        ranked = xr.DataArray(np.take_along_axis(spread.to_numpy(), order, axis=1), attrs=spread.attrs)
        table[name] = np.asarray(as_categorical(ranked)) if name == "status" else ranked.to_numpy().ravel()
    frame = pd.DataFrame(table)
    frame.attrs.update(estimates.attrs)
    return frame


@says_if_stale
def leading_genes(
    data: Any, n_genes: int = 5, *, key: str = "markers", table_key: str | None = None
) -> pd.DataFrame:
    """List each group's most informative raised genes, whether or not they are significant.

    Markers come first, ranked by the lower end of their interval times the share of the group's locations
    that show them. A small or mixed domain may have no marker, and its candidates, ranked by p-value, still
    suggest what it is.

    Parameters
    ----------
    n_genes
        The most genes for a group.
    key
        The `key_added` of the tests.

    Returns
    -------
    The rows of `get.markers`, with a column `evidence`: "marker" where `padj` is below 0.05, and
    "candidate" elsewhere.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 120, n_domains=3)
    >>> fit = sm.tl.markers(data, "true_domain")
    >>> sm.get.leading_genes(data, 1)["evidence"].tolist()
    ['marker', 'marker', 'marker']
    """
    require_integer("n_genes", n_genes, 1)
    tissue = Tissue.of(data, table_key=table_key)
    estimates = with_gene_ids(marker_tests(tissue, key, None).estimates, tissue)
    return _leading(estimates, marker_order(estimates, tissue), n_genes)


def _leading(estimates: xr.Dataset, order: np.ndarray, n_genes: int) -> pd.DataFrame:
    tests = _as_rows(estimates, order[:n_genes].T)
    leading = tests[tests["statistic"] > 0].reset_index(drop=True)
    return leading.assign(evidence=np.where(leading["padj"] < NAMING.alpha, "marker", "candidate"))


def gene_lists(tissue: Tissue, groupby: str, n_genes: int = 5) -> pd.DataFrame:
    """By group of `groupby`: its leading `markers` and `candidates` as text, their `reference`, and a `name`.

    It is empty without current tests.
    """
    described = pd.DataFrame(columns=["markers", "candidates", "reference", "name"], dtype=object)
    for key in reversed(keys_of_kind(tissue.table, "markers")):
        if settings_of(tissue.table, key)["model"].get("groupby") != groupby or why_stale(tissue, key):
            continue
        estimates, settings = marker_tests(tissue, key, None)
        if are_plain(estimates, settings):
            order = marker_order(estimates, tissue)
            leading = _leading(estimates, order, n_genes)
            own = pd.DataFrame({"reference": estimates["reference"]}, estimates["group"].to_numpy())
            own["name"] = [name.name for name in marker_names(estimates, tissue, order)]
            for evidence in "marker", "candidate":
                genes = leading[leading["evidence"] == evidence].groupby("group")["gene"].agg(", ".join)
                own[f"{evidence}s"] = genes.reindex(own.index, fill_value="")
            described = described.combine_first(own)[described.columns]
    return described


def are_plain(estimates: xr.Dataset, settings: Mapping[str, Any]) -> bool:
    """Whether the tests describe each group as a whole: against the rest, or else a group like it."""
    model = settings["model"]
    is_default = model["name"] == NegativeBinomialGLM.name and not (
        model.get("reference") or model.get("zones")
    )
    return "within" not in estimates.coords and (is_default or bool((estimates["reference"] == "rest").all()))


def contrast_columns(tests: pd.DataFrame) -> list[str]:
    """The columns that tell a table's comparisons apart."""
    return [name for name in ("within", "group", "reference") if name in tests]


def chosen_types(estimates: xr.Dataset, within: str | None) -> list[str]:
    """The cell types within which genes were tested, or the one that is asked for."""
    names = list(pd.unique(estimates["within"].to_numpy())) if "within" in estimates.coords else []
    if within is not None and str(within) not in names:
        raise InputError(
            f"No test was made within {within!r}. The types that were tested: {listing(names, 30)}."
        )
    return names if within is None else [str(within)]


def with_gene_ids(estimates: xr.Dataset, tissue: Tissue) -> xr.Dataset:
    """Add the table's ids, which tell repeated symbols apart."""
    if "gene_ids" not in tissue.table.var:
        return estimates
    return estimates.assign(gene_ids=("gene", tissue.table.var["gene_ids"].to_numpy(dtype=object)))


def rank_genes_groups(data: Any, *, key: str = "markers", table_key: str | None = None) -> dict[str, Any]:
    """Lay the tests out as scanpy's `rank_genes_groups` does.

    Returns
    -------
    A dictionary to store as `adata.uns["rank_genes_groups"]`, for `scanpy.pl.rank_genes_groups*`.
    A gene without a test comes last, with a score of 0 and a p-value of 1. `["params"]["stale"]` is what
    `attrs["stale"]` is for a table.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 120, n_domains=3)
    >>> fit = sm.tl.markers(data, "true_domain")
    >>> data.uns["rank_genes_groups"] = sm.get.rank_genes_groups(data)
    """
    estimates, settings = marker_tests(data, key, table_key)
    order = _ranking(estimates)
    names = estimates["contrast"].to_numpy().tolist()
    references = pd.unique(estimates["reference"].to_numpy())
    parameters = {
        "groupby": settings["model"]["groupby"],
        "reference": str(references[0]) if len(references) == 1 else "rest",
        "method": settings["model"]["name"],
        "use_raw": False,
        "corr_method": "benjamini-hochberg",
        "stale": estimates.attrs["stale"],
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
    return result_of(Tissue.of(data, table_key=table_key), key, "markers", "pseudobulk")


def _ranking(estimates: xr.Dataset) -> np.ndarray:
    """Contrasts × genes: positions by falling statistic, with untested genes last."""
    return np.argsort(-estimates["statistic"].to_numpy().T, axis=1, kind="stable")

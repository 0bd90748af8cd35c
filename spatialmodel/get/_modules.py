from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import false_discovery_control, hypergeom, rankdata

from ..core.errors import InputError, listing, require_choice, require_integer
from ..core.fit import Fit
from ..data.gene_matching import match_genes
from ..data.tissue import Tissue
from ..models.modules.kind import MEMBER, Modules
from ..results.inheritance import inherited
from ..results.slots import kind_in
from ..spatial.layout import Layout
from ..spatial.units import UNKNOWN_UNIT, length_factors
from ._naming import module_names, module_order
from ._results import result_of, says_if_stale


@says_if_stale
def modules(data: Any, *, key: str = "modules", table_key: str | None = None) -> pd.DataFrame:
    """One row for each module. `data` is a table with results, or a `Fit`.

    Returns
    -------
    `module`; `name`, as in `get.names`; `variance_explained`; `length_scale` and its `length_unit`,
    which is µm where the table shows its scale;
    `spatial_share`, the part of the map's variance that is smooth; `pvalue`, of its Moran's I; `n_genes`;
    `top_genes`, those that change most where the map is high, among the genes that are often detected there;
    `reproducibility`, the cosine between the loadings in two halves of the tissue; and `status`: `"ok"`,
    `"technical: "` and the class of its leading genes, `"one donor"`, `"one section"`, `"similar sections"`,
    `"no baseline"`, `"not reproducible"` or, after a transfer, `"too few genes"`.

    Examples
    --------
    >>> data = sm.datasets.planted_modules(144, 120, n_modules=1, fold_change=4)
    >>> fit = sm.tl.modules(data, 1)
    >>> sm.get.modules(data)["status"].tolist()
    ['ok']
    """
    estimates = _estimates(data, key, table_key)
    tissue = _genes_of(data, estimates) if isinstance(data, Fit) else Tissue.of(data, table_key=table_key)
    orders = module_order(estimates, tissue)
    table = estimates[["variance_explained", "length_scale", "spatial_share", "pvalue"]].to_dataframe()
    table.insert(0, "name", [name.name for name in module_names(estimates, tissue, orders)])
    factor, unit = (1.0, UNKNOWN_UNIT) if isinstance(data, Fit) else _length_factor(tissue, key)
    table["length_scale"] *= factor
    table.insert(3, "length_unit", unit)
    table["n_genes"] = [len(order) for order in orders]
    table["top_genes"] = [", ".join(estimates["gene"].to_numpy()[order[:5]]) for order in orders]
    # Results in format 1 have neither of these.
    for name, missing in ("reproducibility", np.nan), ("status", "not assessed"):
        table[name] = estimates[name] if Modules().has(estimates, name) else missing
    return table.reset_index()


@says_if_stale
def module_genes(
    data: Any,
    module: str | None = None,
    *,
    direction: str | None = None,
    n_genes: int | None = None,
    key: str = "modules",
    table_key: str | None = None,
) -> pd.DataFrame:
    """Each module's members, those with an inclusion probability above 0.5, largest absolute loading first.

    Parameters
    ----------
    module
        One module's name; all by default.
    direction
        `"positive"` for the genes that rise with the map, `"negative"` for those that fall.
    n_genes
        The most genes to list for each module.

    Returns
    -------
    `module`, `gene`, `loading` and `pip`.

    Examples
    --------
    >>> data = sm.datasets.planted_modules(144, 120, n_modules=1, fold_change=4)
    >>> fit = sm.tl.modules(data, 1)
    >>> len(sm.get.module_genes(data, "module_1", n_genes=5))
    5
    """
    require_choice("direction", direction, (None, "positive", "negative"))
    estimates = _estimates(data, key, table_key)
    names, loading, pip = (estimates[name].to_numpy() for name in ("module", "loading", "pip"))
    wanted = pip > MEMBER
    if module is not None:
        require_choice("module", module, names)
        wanted &= names == module
    if direction is not None:
        wanted &= (loading > 0) == (direction == "positive")
    gene, column = np.nonzero(wanted)
    order = np.lexsort((-np.abs(loading[gene, column]), column))
    gene = gene[order]
    column = column[order]
    table = pd.DataFrame(
        {
            "module": names.astype(str)[column],
            "gene": estimates["gene"].to_numpy()[gene],
            "loading": loading[gene, column],
            "pip": pip[gene, column],
        }
    )
    if n_genes is None:
        return table
    require_integer("n_genes", n_genes, 1)
    return table.groupby("module").head(n_genes).reset_index(drop=True)


@says_if_stale
def module_maps(
    data: Any, transform: str | None = None, *, key: str = "modules", table_key: str | None = None
) -> pd.DataFrame:
    """The maps, as locations × modules.

    Parameters
    ----------
    transform
        `"scaled"` gives each map mean 0 and variance 1. `"signed_log"` is sign(x) · log(1 + \\|x\\|), which
        shows the faint parts of a map with a few high peaks.

    Examples
    --------
    >>> data = sm.datasets.planted_modules(144, 120, n_modules=1, fold_change=4)
    >>> fit = sm.tl.modules(data, 1)
    >>> sm.get.module_maps(data, "signed_log").shape
    (144, 1)
    """
    require_choice("transform", transform, (None, "scaled", "signed_log"))
    maps = pd.DataFrame(_estimates(data, key, table_key)["value"].to_pandas(), copy=True)
    if transform == "scaled":
        return (maps - maps.mean()) / maps.std(ddof=0)
    return maps if transform is None else np.sign(maps) * np.log1p(maps.abs())


@says_if_stale
def spatial_genes(data: Any, *, key: str = "modules", table_key: str | None = None) -> pd.DataFrame:
    """The fitted genes, from the most spatially variable to the least.

    Returns
    -------
    `gene`; `score`, the root of the variance that the smooth parts of the modules give it; `pip`, the
    probability that it belongs to any module; and `module`, its strongest, if it is a member.

    Examples
    --------
    >>> data = sm.datasets.planted_modules(144, 120, n_modules=1, fold_change=4)
    >>> fit = sm.tl.modules(data, 1)
    >>> sm.get.spatial_genes(data)["module"][0]
    'module_1'
    """
    estimates = _estimates(data, key, table_key)
    loading = estimates["loading"].to_numpy()
    pip = estimates["pip"].to_numpy()
    score = np.sqrt((pip * loading**2) @ estimates["spatial_share"].fillna(0).to_numpy())
    strength = np.column_stack([np.zeros(len(pip)), np.where(pip > MEMBER, np.abs(loading), 0)])
    table = pd.DataFrame(
        {
            "gene": estimates["gene"].to_numpy(),
            "score": score,
            "pip": 1 - np.prod(1 - pip, axis=1),
            "module": pd.Categorical.from_codes(strength.argmax(axis=1) - 1, estimates["module"].to_numpy()),
        }
    )
    return table.dropna(subset="score").sort_values(
        "score", ascending=False, kind="stable", ignore_index=True
    )


@says_if_stale
def module_domains(
    data: Any, groupby: str = "domain", *, key: str = "modules", table_key: str | None = None
) -> pd.DataFrame:
    """How active each module is in each domain, or in each group of any `obs` column.

    Returns
    -------
    `module`; `domain`; `mean`, of the map there; `auroc`, the chance that the map is higher at a location
    inside the domain than at one outside; and `n_locations`.

    Examples
    --------
    >>> data = sm.datasets.planted_modules(144, 120, n_modules=1, fold_change=4)
    >>> fit = sm.tl.modules(data, 1)
    >>> data.obs["inside"] = data.obsm["true_modules"][:, 0] > 0
    >>> sm.get.module_domains(data, "inside")["auroc"].round(1).tolist()
    [0.0, 1.0]
    """
    labels = pd.Categorical(Tissue.of(data, table_key=table_key).obs(groupby))
    rows = []
    for name, values in module_maps(data, key=key, table_key=table_key).items():
        known = values.notna().to_numpy() & labels.notna()
        frame = pd.DataFrame({"value": values.to_numpy()[known], "domain": labels[known]})
        frame["rank"] = rankdata(frame["value"])
        for domain, inside in frame.groupby("domain", observed=True):
            n = len(inside)
            outside = len(frame) - n
            auroc = (inside["rank"].mean() - (n + 1) / 2) / outside if outside else np.nan
            rows.append((name, domain, inside["value"].mean(), auroc, n))
    return pd.DataFrame(rows, columns=["module", "domain", "mean", "auroc", "n_locations"])


def module_overlap(
    first: Any,
    second: Any,
    n_genes: int = 50,
    *,
    keys: tuple[str, str] = ("modules", "modules"),
    table_key: str | None = None,
) -> pd.DataFrame:
    """Compare two fits' modules by a hypergeometric test on the genes at their positive ends.

    Parameters
    ----------
    first, second
        Each a `Fit`, or data with results under its entry in `keys`.
    n_genes
        The most genes of each module to compare. The background is the genes that both fits used.

    Returns
    -------
    `first` and `second`, the modules; `overlap`; `pvalue`; `padj` (Benjamini-Hochberg); and `genes`.

    Examples
    --------
    >>> data = sm.datasets.planted_modules(144, 120, n_modules=1, fold_change=4)
    >>> fit = sm.tl.modules(data, 1)
    >>> sm.get.module_overlap(fit, data, n_genes=20)["overlap"].tolist()
    [20]
    """
    require_integer("n_genes", n_genes, 1)
    one, other = (
        _fitted_genes(data, key, table_key) for data, key in zip((first, second), keys, strict=True)
    )
    position = match_genes(one["gene"], other["gene"])
    if (position < 0).all():
        raise InputError(f"The two fits share no genes. The first has {listing(one['gene'].to_numpy())}.")
    one = one.isel(gene=position >= 0)
    other = other.isel(gene=position[position >= 0])
    genes = one["gene"].to_numpy()
    rows = []
    for left, these in _positive_ends(one, n_genes).items():
        for right, those in _positive_ends(other, n_genes).items():
            both = these[np.isin(these, those)]
            pvalue = hypergeom.sf(len(both) - 1, len(genes), len(these), len(those))
            rows.append((left, right, len(both), pvalue, ", ".join(genes[both])))
    table = pd.DataFrame(rows, columns=["first", "second", "overlap", "pvalue", "genes"])
    table.insert(4, "padj", false_discovery_control(table["pvalue"].to_numpy(dtype=float)))
    table.attrs["stale"] = any(estimates.attrs.get("stale", False) for estimates in (one, other))
    return table


def _length_factor(tissue: Tissue, key: str) -> tuple[float, str]:
    """The fit's lengths are by the median pitch of its sections, whose pixels may differ in size."""
    tissue = inherited(tissue, [key])
    if not tissue.in_tissue.all():
        tissue = tissue.subset(tissue.in_tissue)
    factors, unit = length_factors(tissue)
    if np.allclose(factors, factors[0], rtol=0.01):
        return float(factors.mean()), unit
    pitch = Layout.of(tissue.coordinates, tissue.named_sections.codes).pitch
    return float(np.median(pitch * factors) / np.median(pitch)), unit


def _genes_of(fit: Fit, estimates: xr.Dataset) -> Tissue:
    """A table of no locations, which has the fit's genes and their symbols."""
    from anndata import AnnData

    var = pd.DataFrame(index=pd.Index(estimates["gene"].to_numpy(), object))
    labels = fit.learnt("expression")
    if labels is not None and "gene_symbol" in labels.coords:
        var["gene_symbol"] = labels["gene_symbol"].to_series()
    table = AnnData(var=var)
    return Tissue(table, table)


def _fitted_genes(data: Any, key: str, table_key: str | None) -> xr.Dataset:
    """The loadings and inclusion probabilities of the genes that were used, with their ids and symbols."""
    estimates = _estimates(data, key, table_key)[["loading", "pip"]]
    labels = (
        data.learnt("expression")
        if isinstance(data, Fit)
        else Tissue.of(data, table_key=table_key).gene_labels
    )
    if labels is not None:
        estimates = estimates.assign_coords(labels.drop_vars("gene").coords)
    return estimates.dropna("gene")


def _positive_ends(estimates: xr.Dataset, n_genes: int) -> dict[str, np.ndarray]:
    loadings = np.where(estimates["pip"] > MEMBER, estimates["loading"], 0).T
    return {
        name: np.argsort(-row, kind="stable")[: min(n_genes, np.count_nonzero(row > 0))]
        for name, row in zip(estimates["module"].to_numpy(), loadings, strict=True)
    }


def _estimates(data: Any, key: str, table_key: str | None) -> xr.Dataset:
    if not isinstance(data, Fit):
        return result_of(Tissue.of(data, table_key=table_key), key, "modules").estimates
    if (kind := kind_in(data.settings)) != Modules.name:
        raise InputError(f"This fit holds no modules, but {kind}. Run sm.tl.modules.")
    return data.estimates

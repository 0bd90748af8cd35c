from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import xlogy

from ..core.errors import InputError
from ..data.tissue import Tissue
from ..models.domains import Defaults
from ..models.domains.edits import as_labelled
from ..models.domains.tree import with_present_names
from ..results import slots
from ._domains import composition
from ._markers import gene_lists
from ._results import says_if_stale


def stored_domains(
    data: Any, key: str, table_key: str | None, needed: str = "trace", otherwise: str = "are not domains"
) -> slots.Stored:
    """Read stored domains that have the estimate `needed`."""
    stored = slots.stored(Tissue.of(data, table_key=table_key).table, key)
    for name, fault in (("trace", "are not domains"), (needed, otherwise)):
        if name not in stored.estimates:
            raise InputError(f"The results {key!r} {fault}.")
    return stored


def _long(estimates: xr.Dataset, prefix: str, names: list[str]) -> pd.DataFrame:
    return estimates[[prefix + name for name in names]].to_dataframe().set_axis(names, axis=1).reset_index()


@says_if_stale
def domains(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """Describe each domain as the table now has it.

    Returns
    -------
    `domain`, `n_locations`, mean `confidence`, `zone_share`, and:

    `reproducibility`
        Its mean overlap (Jaccard index) with its match in fits to other embeddings and halves of the genes.
    `markers`, `candidates`
        After `sm.tl.markers`: its leading significant genes. Where those are few, other raised ones.
    `name`
        A suggestion from its markers, or else from its composition.
    `status`
        "ok", or the first that applies of "absent", "too small" (under 5 locations), "follows depth",
        "follows mitochondrial share", "follows a field of view", "one section", "one batch", "gradient"
        (a slice of a smooth change), "unstable" (reproducibility under 0.5) and "uncertain"
        (mostly in zones).

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 60, n_domains=3, n_modules=0)
    >>> fit = sm.tl.domains(data, 3)
    >>> sm.get.domains(data)["status"].tolist()
    ['ok', 'ok', 'ok']
    """
    tissue = Tissue.of(data, table_key=table_key)
    stored = stored_domains(tissue, key, None, "value", "have lost their column of obs")
    estimates = as_labelled(stored.estimates)
    rows = pd.DataFrame({name: estimates[name].to_numpy() for name in ("confidence", "zone")})
    groups = rows.groupby(slots.as_categorical(estimates["value"]), observed=False)
    table = groups.agg(
        n_locations=("zone", "size"), confidence=("confidence", "mean"), zone_share=("zone", "mean")
    )
    table.index = table.index.astype(str).rename("domain")
    table["reproducibility"] = _by_domain(estimates, "reproducibility", table.index, np.nan)
    table[["markers", "candidates"]] = gene_lists(tissue, key).reindex(table.index, fill_value="")
    table["name"] = _suggested_names(tissue, stored, key, table)

    cause = _by_domain(estimates, "status", table.index, "ok")
    # Format 1 has one stability for all domains.
    reproducibility = (
        table["reproducibility"] if "status" in estimates else estimates.attrs.get("stability", 1)
    )
    least = estimates.attrs.get("least_reproducibility", Defaults.least_reproducibility)
    faults = {
        "absent": table["n_locations"] == 0,
        "too small": table["n_locations"] < 5,
        "": cause != "ok",
        "unstable": np.broadcast_to(reproducibility < least, len(table)),
        "uncertain": table["zone_share"] > 0.5,
    }
    table["status"] = np.select(list(faults.values()), [name or cause for name in faults], "ok")
    return table.reset_index()


def _by_domain(estimates: xr.Dataset, name: str, domains: pd.Index, missing: Any) -> np.ndarray:
    if name not in estimates:
        return np.full(len(domains), missing)
    return estimates[name].to_series().reindex(domains, fill_value=missing).to_numpy()


def _suggested_names(tissue: Tissue, stored: slots.Stored, key: str, table: pd.DataFrame) -> pd.Series:
    """Two leading markers, or else the cell type that most surely exceeds its share of the tissue."""
    names = table["markers"].map(lambda genes: " ".join(f"{gene}+" for gene in genes.split(", ")[:2] if gene))
    cell_types = stored.settings["model"].get("composition")
    cell_types = "composition" if cell_types == "auto" else cell_types
    is_unnamed = (names == "") & (table["n_locations"] > 0)
    if not is_unnamed.any() or not (cell_types in tissue.table.obsm or cell_types in tissue.table.obs):
        return names
    shares = composition(tissue, key=key).pivot(index="domain", columns="cell_type").dropna()
    overall = np.average(shares["mean"], axis=0, weights=table["n_locations"][shares.index])
    excess = xlogy(shares["mean"], shares["mean"] / np.maximum(overall, 1e-12)).where(
        shares["lower"] > overall, 0
    )
    by_type = (excess.idxmax(axis=1).astype(str) + "-rich").where(excess.max(axis=1) > 0.02, "mixed")
    return names.where(names != "", by_type.reindex(names.index, fill_value=""))


@says_if_stale
def domain_tree(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """The tree of the fitted domains and their parts, by Ward's criterion, from the last merge down.

    Returns
    -------
    A row for each merge: `left` and `right` join into `parent`, which leaves `n_domains`. `height` is the
    share of the variation that has been lost by then.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 60, n_domains=2)
    >>> fit = sm.tl.domains(data, 2)
    >>> sm.get.domain_tree(data).iloc[0, 1:4].tolist()
    ['1', '2', '1+2']
    """
    estimates = stored_domains(data, key, table_key, "tree_left", "have no tree of domains").estimates
    table = _long(with_present_names(estimates), "tree_", ["left", "right", "parent", "height"])
    return table.rename(columns={"tree_n_domains": "n_domains"}).sort_values("n_domains", ignore_index=True)


@says_if_stale
def domain_candidates(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """The numbers of domains that were tried, best first.

    Returns
    -------
    `n_domains`, `rank`, `score` (the highest was chosen), the paper's `icl` (lower is better) and
    `stability`, the adjusted Rand index between independent searches.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 60, n_domains=3, n_modules=0)
    >>> fit = sm.tl.domains(data, [2, 3, 4])
    >>> int(sm.get.domain_candidates(data)["n_domains"][0])
    3
    """
    estimates = stored_domains(data, key, table_key, "candidate_score", "had a given n_domains").estimates
    table = _long(estimates, "candidate_", ["score", "icl", "stability"]).rename(
        columns={"candidate": "n_domains"}
    )
    table = table.sort_values("score", ascending=False, kind="stable", ignore_index=True)
    table.insert(1, "rank", table.index + 1)
    return table


@says_if_stale
def domain_diagnostics(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """Each `parameter`'s largest `r_hat` and smallest `ess`; missing for one that does not vary.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 60, n_domains=3)
    >>> fit = sm.tl.domains(data, 3)
    >>> list(sm.get.domain_diagnostics(data))
    ['parameter', 'r_hat', 'ess']
    """
    return _long(stored_domains(data, key, table_key).estimates, "", ["r_hat", "ess"])

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import xlogy

from ..data.tissue import Tissue
from ..models.domains import Defaults
from ..models.domains.edits import as_labelled
from ..models.domains.tally import OF_COHORT, described, tally
from ..models.domains.tree import with_present_names
from ..results import slots
from ..results.inheritance import tissue_of
from ..results.kinds import kind_at
from ._domains import composition
from ._markers import gene_lists
from ._results import result_of, result_with, says_if_stale

#: Labels that a fit gave, also to parts and merged domains. Any other label is the user's name.
_NUMBERED = r"(?i)(domain|cluster)?[ _]?[\d,+]+"


def _long(estimates: xr.Dataset, prefix: str, names: list[str]) -> pd.DataFrame:
    """The estimates called `prefix` and each name, as columns. Those that the model left out are missing."""
    table = estimates[[name for name in estimates if name in [prefix + own for own in names]]].to_dataframe()
    return table.rename(columns=lambda name: name.removeprefix(prefix)).reindex(columns=names).reset_index()


@says_if_stale
def domains(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """Describe each domain as the table now has it.

    Returns
    -------
    `domain`, `n_locations`, mean `confidence`, `zone_share`, and:

    `reproducibility`
        Its mean overlap (Jaccard index) with its match in fits from other starts and at nearby scales. Where
        the fit read counts, those also have other embeddings and halves of the genes.
    `markers`, `candidates`
        After `sm.tl.markers`: its leading significant genes. Where those are few, other raised ones.
    `reference`
        What those were tested against: "rest" or, if that gave no marker, a domain like it.
    `name`
        Your own, once you have given one. Until then, that of `get.names` or, if its genes were not tested,
        one from its composition.
    `status`
        "ok", or the first that applies of "absent", "too small" (under 5 locations), "follows depth",
        "follows mitochondrial share", "follows a field of view", "follows the edge" (a strip with no genes
        of its own), "one section", "one batch", "gradient" (a slice of a smooth change), "unstable"
        (reproducibility under 0.5) and "uncertain" (mostly in zones).
        A merged domain has its own reproducibility, and keeps a part's other cause, as in "partly gradient".

    What a model does not give is missing. So is the status of a domain that is large enough, if the model
    gives neither statuses, zones nor reproducibility.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 60, n_domains=3, n_modules=0)
    >>> fit = sm.tl.domains(data, 3)
    >>> sm.get.domains(data)["status"].tolist()
    ['ok', 'ok', 'ok']
    """
    tissue = tissue_of(data, key, table_key, None)
    stored = result_of(tissue, key, "domains")
    estimates = as_labelled(stored.estimates)
    has = partial(kind_at(tissue.table, key).has, estimates)
    if tissue.is_part and OF_COHORT in estimates.attrs:
        table = pd.DataFrame.from_dict(estimates.attrs[OF_COHORT], "index").rename_axis("domain")
    else:
        table = described(tally(tissue, estimates), estimates["value"].attrs["categories"])
    table["reproducibility"] = estimates["reproducibility"].to_series() if has("reproducibility") else np.nan
    table = table.join(gene_lists(tissue, key).reindex(table.index, fill_value=""))
    is_numbered = table.index.str.fullmatch(_NUMBERED)
    table["name"] = _suggested_names(tissue, stored, key, table).where(is_numbered, table.index.to_series())

    cause = estimates["status"].to_series() if has("status") else pd.Series(dtype=object)
    cause = cause.reindex(table.index, fill_value="ok").to_numpy()
    # Format 1 has one stability for all domains.
    is_judged = has("status") or has("reproducibility")
    reproducibility = table["reproducibility"] if is_judged else estimates.attrs.get("stability", 1)
    least = estimates.attrs.get("least_reproducibility", Defaults.least_reproducibility)
    faults = {
        "absent": table["n_locations"] == 0,
        "too small": table["n_locations"] < 5,
        "": cause != "ok",
        "unstable": np.broadcast_to(reproducibility < least, len(table)),
        "uncertain": table["zone_share"] > 0.5,
    }
    status = pd.Series(
        np.select(list(faults.values()), [name or cause for name in faults], "ok"), table.index
    )
    table["status"] = status if is_judged or has("zones") else status.mask(status == "ok")
    return table.reset_index()


def _suggested_names(tissue: Tissue, stored: slots.Stored, key: str, table: pd.DataFrame) -> pd.Series:
    """The name from the markers, or else the cell type that most surely exceeds its share of the tissue.

    A domain whose genes were tested and show nothing gets none: a classifier's error would go unchecked.
    """
    names = table["name"]
    cell_types = stored.settings["model"].get("composition")
    cell_types = "composition" if cell_types == "auto" else cell_types
    is_unnamed = (table["reference"] == "") & (table["n_locations"] > 0)
    if not is_unnamed.any() or not (cell_types in tissue.table.obsm or cell_types in tissue.table.obs):
        return names
    shares = composition(tissue, key=key).pivot(index="domain", columns="cell_type").dropna()
    overall = np.average(shares["mean"], axis=0, weights=table["n_locations"][shares.index])
    excess = xlogy(shares["mean"], shares["mean"] / np.maximum(overall, 1e-12)).where(
        shares["lower"] > overall, 0
    )
    by_type = (excess.idxmax(axis=1).astype(str) + "-rich").where(excess.max(axis=1) > 0.02, "mixed")
    return names.mask(is_unnamed, by_type.reindex(names.index, fill_value=""))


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
    estimates = result_with(Tissue.of(data, table_key=table_key), key, "tree").estimates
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
    >>> fit = sm.tl.domains(data, [2, 3, 4], inference="icm")
    >>> int(sm.get.domain_candidates(data)["n_domains"][0])
    3
    """
    advice = "Only a fit that chose its number of domains has them, as with n_domains='auto'."
    estimates = result_with(Tissue.of(data, table_key=table_key), key, "candidates", advice).estimates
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
    >>> data = sm.datasets.tissue(225, 40, n_domains=3)
    >>> fit = sm.tl.domains(data, 3)
    >>> list(sm.get.domain_diagnostics(data))
    ['parameter', 'r_hat', 'ess']
    """
    estimates = result_with(Tissue.of(data, table_key=table_key), key, "diagnostics").estimates
    return _long(estimates, "", ["r_hat", "ess"])

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core import slots
from ..core.errors import InputError
from ..core.tissue import Tissue
from ..models.domains.selection import LEAST_STABILITY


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


def domains(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """Describe each domain as the table now has it.

    Returns
    -------
    `domain`, `n_locations`, mean `confidence`, `zone_share`, a `name` suggested by the composition (or
    empty), and a `status`: "ok", "too small" (under 5 locations), "uncertain" (mostly in zones), "absent",
    or "unstable" (other embeddings of the same data give quite different domains).
    """
    estimates = stored_domains(data, key, table_key, "value", "have lost their column of obs").estimates
    rows = pd.DataFrame({name: estimates[name].to_numpy() for name in ("confidence", "zone")})
    groups = rows.groupby(slots.as_categorical(estimates["value"]), observed=False)
    table = groups.agg(
        n_locations=("zone", "size"), confidence=("confidence", "mean"), zone_share=("zone", "mean")
    )
    table.index = table.index.astype(str).rename("domain")
    as_fitted = list(table.index) == list(estimates["domain"].to_numpy())  # Users rename and merge labels.
    table["name"] = _suggested_names(estimates).reindex(table.index, fill_value="") if as_fitted else ""
    faults = [table["n_locations"] == 0, table["n_locations"] < 5, table["zone_share"] > 0.5]
    otherwise = "unstable" if estimates.attrs.get("stability", 1) < LEAST_STABILITY else "ok"
    table["status"] = np.select(faults, ["absent", "too small", "uncertain"], otherwise)
    return table.reset_index()


def _suggested_names(estimates: xr.Dataset) -> pd.Series:
    """Name a domain for the type that most exceeds its share of the tissue, if one surely does."""
    if "composition_mean" not in estimates:
        return pd.Series(dtype=object)
    mean, lower = (pd.DataFrame(estimates[f"composition_{name}"].to_pandas()) for name in ("mean", "lower"))
    overall = np.average(mean, axis=0, weights=estimates["sizes"].sum("section"))
    excess = (mean * np.log(mean / overall)).where(lower > overall, 0)
    return (excess.idxmax(axis=1).astype(str) + "-rich").where(excess.max(axis=1) > 0.02, "mixed")


def domain_candidates(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """The numbers of domains that were tried, best first.

    Returns
    -------
    `n_domains`, `rank`, `score` (the highest was chosen), the paper's `icl` (lower is better) and
    `stability`, the adjusted Rand index between independent searches.
    """
    estimates = stored_domains(data, key, table_key, "candidate_score", "had a given n_domains").estimates
    table = _long(estimates, "candidate_", ["score", "icl", "stability"]).rename(
        columns={"candidate": "n_domains"}
    )
    table = table.sort_values("score", ascending=False, kind="stable", ignore_index=True)
    table.insert(1, "rank", table.index + 1)
    return table


def domain_diagnostics(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """Each `parameter`'s largest `r_hat` and smallest `ess`; missing for one that does not vary."""
    return _long(stored_domains(data, key, table_key).estimates, "", ["r_hat", "ess"])

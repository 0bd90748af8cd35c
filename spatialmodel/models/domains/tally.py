"""What a large cohort's sample cannot say of its domains: how large they are, and where they lie."""

import numpy as np
import pandas as pd
import xarray as xr

from ...data.tissue import Tissue
from ...results import slots
from ...results.inheritance import fitted_batch_key
from .defaults import SummaryDefaults
from .status import lies_in_one

#: The estimates by location whose means describe a domain, under their names in its table.
AVERAGED = {"confidence": "confidence", "zone_share": "zone"}
#: In the `attrs` of a cohort's estimates: the `described` domains of all its parts.
OF_COHORT = "cohort_tally"


def tally(tissue: Tissue, estimates: xr.Dataset) -> pd.DataFrame:
    """By section and domain: the number of locations, and the sums of `AVERAGED`."""
    own = {column: estimates[name].data if name in estimates else np.nan for column, name in AVERAGED.items()}
    values = pd.DataFrame({"n_locations": 1, **own}, pd.RangeIndex(len(tissue)), dtype=float)
    groups = [tissue.named_sections, slots.as_categorical(estimates["value"])]
    sums = values.groupby(groups, observed=True).sum(min_count=1)
    return sums.rename(index=str).rename_axis(["section", "domain"])


def described(sums: pd.DataFrame, domains: list[str]) -> pd.DataFrame:
    """From a `tally`: each domain's size, and its means."""
    totals = sums.groupby("domain", observed=True).sum(min_count=1).reindex(pd.Index(domains, name="domain"))
    table = totals.div(totals["n_locations"], axis=0)
    return table.assign(n_locations=totals["n_locations"].fillna(0).astype(int))


def with_tally(tissue: Tissue, key: str, sums: pd.DataFrame) -> xr.Dataset:
    """The estimates of a cohort's sample, with the sizes and statuses that all its locations give."""
    estimates = slots.stored(tissue.table, key).estimates
    table = described(sums, estimates["value"].attrs["categories"])
    estimates = estimates.assign_attrs({OF_COHORT: table.to_dict("index")})
    if "status" not in estimates:
        return estimates
    sizes = sums["n_locations"].unstack(fill_value=0).reindex(columns=estimates["domain"].data, fill_value=0)
    batch_key = fitted_batch_key(tissue.table, key)
    batches = np.asarray(tissue.named_sections if batch_key is None else tissue.labels(batch_key))
    batch_of = pd.Series(batches).groupby(np.asarray(tissue.named_sections)).first()
    causes = {"one section": sizes, "one batch": sizes.groupby(batch_of).sum()}
    found = [
        lies_in_one(own.T.to_numpy(), SummaryDefaults()) & own.any().to_numpy() for own in causes.values()
    ]
    status = estimates["status"]
    is_open = status.isin(["ok", *causes])
    return estimates.assign(
        status=status.where(~is_open, np.select(found, list(causes), "ok").astype(object))
    )

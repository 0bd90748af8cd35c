"""Tables of the interactive zones, for the domains as they are now."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.runtime import Runtime
from ..data.tissue import Tissue
from ..models.domains.edits import as_labelled
from ..profiles.geospatial import Geospatial
from ..results import slots
from ._results import result_with, says_if_stale


@says_if_stale
def zones(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """List the interactive zones, the connected areas of mixed border, in the order of their numbers.

    Returns
    -------
    `zone` (as in `obs["domain_zone_id"]`), `n_locations`, and the `domains` that it joins: its two
    likeliest, and any other with a mean probability of 0.1.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 40, n_domains=2)
    >>> fit = sm.tl.domains(data, 2)
    >>> list(sm.get.zones(data))
    ['zone', 'n_locations', 'domains']
    """
    estimates = as_labelled(result_with(Tissue.of(data, table_key=table_key), key, "zones").estimates)
    probability = pd.DataFrame(estimates["probability"].to_pandas())
    groups = probability.groupby(slots.as_categorical(estimates["zone_id"]), observed=True)
    shares = groups.mean()
    joined = (shares >= 0.1) | (shares.rank(axis=1, ascending=False, method="first") <= 2)
    names = [", ".join(shares.columns[row]) for row in joined.to_numpy()]
    return pd.DataFrame(
        {"zone": shares.index.astype(str), "n_locations": groups.size().to_numpy(), "domains": names}
    )


@says_if_stale
def zone_richness(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """Compare the genes detected per location in the zones between two domains and on their plain border.

    Returns
    -------
    For each pair of domains that meet: `domain`, `other`, `n_zone`, `n_border`, the medians `genes_zone`
    and `genes_border`, and the `pvalue` of a rank-sum test. That test takes locations to be
    independent, so it only describes.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 40, n_domains=2)
    >>> fit = sm.tl.domains(data, 2)
    >>> sm.get.zone_richness(data)[["domain", "other"]]
      domain other
    0      1     2
    """
    from scipy.stats import mannwhitneyu

    estimates, settings = result_with(Tissue.of(data, table_key=table_key), key, "zones")
    tissue = Tissue.of(
        data, table_key=table_key, layer=settings["layer"], section_key=settings["section_key"]
    )
    columns = ["domain", "other", "n_zone", "n_border", "genes_zone", "genes_border", "pvalue"]
    fitted = estimates["confidence"].notnull().to_numpy()
    if not fitted.any():
        return pd.DataFrame(columns=columns)
    tissue = tissue.subset(fitted)
    estimates = as_labelled(estimates).isel(location=fitted)
    in_zone = estimates["zone"].to_numpy()
    names = estimates["domain"].to_numpy()
    genes = tissue.counts.margins.location_detections

    members = _between(tissue, estimates["probability"].to_numpy(), in_zone)
    table = []
    for (first, second), rows in members.groupby(["domain", "other"])["row"]:
        parts = [genes[rows[in_zone[rows] == inside]] for inside in (True, False)]
        medians = [np.median(part) if len(part) else np.nan for part in parts]
        pvalue = mannwhitneyu(*parts).pvalue if all(map(len, parts)) else np.nan
        table.append((names[first], names[second], *map(len, parts), *medians, pvalue))
    return pd.DataFrame(table, columns=columns)


def _between(tissue: Tissue, probability: np.ndarray, in_zone: np.ndarray) -> pd.DataFrame:
    """Each `row` in a zone or on a plain border, and the `domain` and `other` that it lies between."""
    ranked = np.argsort(-probability, axis=1)
    likeliest = ranked[:, 0]
    source, target = Geospatial().extract(tissue, Runtime.current()).value.graph.nonzero()
    border = (likeliest[source] != likeliest[target]) & ~in_zone[source]
    rows = np.r_[np.flatnonzero(in_zone), source[border]]
    across = np.r_[ranked[in_zone, 1:2].ravel(), likeliest[target[border]]]
    sides = np.sort([likeliest[rows], across], axis=0)
    return pd.DataFrame({"row": rows, "domain": sides[0], "other": sides[1]}).drop_duplicates()

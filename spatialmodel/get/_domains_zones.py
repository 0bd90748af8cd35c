from typing import Any

import numpy as np
import pandas as pd

from ..core import slots
from ..core.tissue import Tissue
from ..spatial.layout import Layout
from ._domain_fit import stored_domains

_LOST = "have lost their columns of obs"


def zones(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """The interactive zones, largest first.

    Returns
    -------
    `zone` (as in `obs["domain_zone_id"]`), `n_locations`, and the `domains` that it joins: its two
    likeliest, and any other with a mean probability of 0.1.
    """
    estimates = stored_domains(data, key, table_key, "zone_id", _LOST).estimates
    probability = pd.DataFrame(estimates["probability"].to_pandas())
    groups = probability.groupby(slots.as_categorical(estimates["zone_id"]), observed=True)
    shares = groups.mean()
    joined = (shares >= 0.1) | (shares.rank(axis=1, ascending=False, method="first") <= 2)
    names = [", ".join(shares.columns[row]) for row in joined.to_numpy()]
    return pd.DataFrame(
        {"zone": shares.index.astype(str), "n_locations": groups.size().to_numpy(), "domains": names}
    )


def zone_richness(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """Compare the genes detected per location in the zones between two domains and on their plain border.

    Returns
    -------
    For each pair of domains that meet: `domain`, `other`, `n_zone`, `n_border`, the medians `genes_zone`
    and `genes_border`, and the `pvalue` of a rank-sum test. That test takes locations to be
    independent, so it only describes.
    """
    from scipy.stats import mannwhitneyu

    estimates, settings = stored_domains(data, key, table_key, "zone", _LOST)
    fitted = estimates["confidence"].notnull().to_numpy()
    tissue = Tissue.of(
        data, table_key=table_key, layer=settings["layer"], section_key=settings["section_key"]
    )
    tissue, estimates = tissue.subset(fitted), estimates.isel(location=fitted)
    in_zone, ranked = estimates["zone"].to_numpy(), np.argsort(-estimates["probability"].to_numpy(), axis=1)
    source, target = Layout.of(tissue.coordinates, tissue.sections.codes).graph.nonzero()
    border = (ranked[source, 0] != ranked[target, 0]) & ~in_zone[source]
    rows = np.r_[np.flatnonzero(in_zone), source[border]]
    sides = np.sort([ranked[rows, 0], np.r_[ranked[in_zone, 1:2].ravel(), ranked[target[border], 0]]], axis=0)
    members = pd.DataFrame({"row": rows, "domain": sides[0], "other": sides[1]}).drop_duplicates()
    genes, names, table = tissue.counts.margins.location_detections, estimates["domain"].to_numpy(), []
    for (first, second), pair in members.groupby(["domain", "other"])["row"]:
        parts = [genes[pair[in_zone[pair] == inside]] for inside in (True, False)]
        medians = [np.median(part) if len(part) else np.nan for part in parts]
        pvalue = mannwhitneyu(*parts).pvalue if all(map(len, parts)) else np.nan
        table.append((names[first], names[second], *map(len, parts), *medians, pvalue))
    columns = ["domain", "other", "n_zone", "n_border", "genes_zone", "genes_border", "pvalue"]
    return pd.DataFrame(table, columns=columns)

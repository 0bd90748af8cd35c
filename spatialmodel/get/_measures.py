"""Tables of distances, axes and signatures."""

from typing import Any

import numpy as np
import pandas as pd

from ..data.labels import MAX_LEVELS, labelled, read_labels
from ..data.tissue import Tissue
from ..results import slots
from ..results.kinds import kind_at
from ._results import result_of, says_if_stale


@says_if_stale
def axis(
    data: Any, groupby: str | None = None, *, key: str = "axis", table_key: str | None = None
) -> pd.DataFrame:
    """Put domains, or any other labels, in their order along the axis of `tl.axis`.

    Parameters
    ----------
    groupby
        An `obs` column. By default it is `"domain"`; without that, one row describes all the tissue.

    Returns
    -------
    `group`, its `order` from 1, `n_locations`, and the `median` and quartiles (`lower`, `upper`) of its
    places. `attrs["explained"]` is the share of the variation in the leading components that a curve along
    the axis explains, and `attrs["spatial_explained"]` the share of what neighbours have in common.
    `attrs["status"]` is "ok", or "mere patchiness" if the axis does not stand out from other patterns.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 60, n_domains=3, n_modules=0)
    >>> fit = sm.tl.axis(data)
    >>> sm.get.axis(data, "true_domain").loc[1, "group"]
    'domain 2'
    """
    tissue = Tissue.of(data, table_key=table_key)
    if groupby is None and "domain" in tissue.table.obs:
        groupby = "domain"
    return _ordered(tissue, result_of(tissue, key, "axis"), groupby)


@says_if_stale
def distance(
    data: Any, groupby: str | None = None, *, key: str = "distance", table_key: str | None = None
) -> pd.DataFrame:
    """Order domains or cell types by their distance from the border of `tl.distance`, the innermost first.

    Parameters
    ----------
    groupby
        An `obs` column; by default the one whose border it is.

    Returns
    -------
    The columns of `axis`. `attrs["unit"]` is the unit of length, and `attrs["stale"]` is true if a domain
    now lies on both sides, as after a merge.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 20)
    >>> fit = sm.tl.distance(data, "domain 4", "true_domain")
    >>> sm.get.distance(data)["group"].tolist()
    ['domain 4', 'domain 3', 'domain 2', 'domain 1']
    """
    tissue = Tissue.of(data, table_key=table_key)
    result = result_of(tissue, key, "distance")
    source = result.settings["model"]["groupby"]
    return _ordered(tissue, result, groupby or source)


@says_if_stale
def signatures(
    data: Any, groupby: str | None = None, *, key: str = "signature", table_key: str | None = None
) -> pd.DataFrame:
    """Describe each gene set of `tl.signature`.

    Parameters
    ----------
    groupby
        An `obs` column of labels. Each gets a row for each set.

    Returns
    -------
    `signature`, the `group` if any, the `mean` level, the shares of the locations that are `raised` and
    `lowered` by over two standard deviations, `n_genes` scored of `n_listed`, the `pooling`, and a `status`:
    `ok`, or `depth unknown` for a set without a map.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 200, n_modules=0)
    >>> fit = sm.tl.signature(data, {"first": ["gene0", "gene1"], "second": ["gene30", "GENE31"]})
    >>> sm.get.signatures(data)["n_genes"].tolist()
    [2, 2]
    """
    tissue = Tissue.of(data, table_key=table_key)
    estimates = result_of(tissue, key, "signature").estimates
    about = estimates[["n_genes", "n_listed", "pooling"]].to_dataframe()
    is_judged = kind_at(tissue.table, key).has(estimates, "status")
    about["status"] = estimates["status"].to_numpy() if is_judged else "ok"
    levels, spread = (estimates[name].to_numpy().reshape(len(tissue), -1) for name in ("value", "sd"))
    groups = _groups(tissue, groupby)
    tables = []
    for name, level, sd in zip(about.index, levels.T, spread.T, strict=True):
        columns = {"mean": level, "raised": level - 2 * sd > 1, "lowered": level + 2 * sd < 1}
        scores = pd.DataFrame(columns, dtype=float).where(pd.Series(np.isfinite(level)), axis=0)
        means = scores.assign(group=groups).groupby("group", observed=True).mean()
        tables.append(means.reset_index().astype({"group": str}))
        tables[-1].insert(0, "signature", str(name))
    table = pd.concat(tables, ignore_index=True).join(about, on="signature")
    return table.drop(columns="group") if groupby is None else table


def _groups(tissue: Tissue, groupby: str | None) -> pd.Categorical:
    if groupby is None:
        return pd.Categorical.from_codes(np.zeros(len(tissue), np.int8), pd.Index(["all"]))
    labels = read_labels(tissue, groupby, MAX_LEVELS)
    return pd.Categorical.from_codes(np.where(labelled(tissue, groupby), labels.codes, -1), labels.categories)


def _ordered(tissue: Tissue, result: slots.Stored, groupby: str | None) -> pd.DataFrame:
    places = pd.DataFrame({"group": _groups(tissue, groupby), "value": result.estimates["value"].to_numpy()})
    by_group = places.dropna().groupby("group", observed=True)["value"]
    columns = {
        "n_locations": by_group.size(),
        "median": by_group.median(),
        "lower": by_group.quantile(0.25),
        "upper": by_group.quantile(0.75),
    }
    table = pd.DataFrame(columns).sort_values("median", kind="stable").reset_index().astype({"group": str})
    table.insert(1, "order", table.index + 1)
    table.attrs.update(result.estimates.attrs, groupby=groupby)
    return table

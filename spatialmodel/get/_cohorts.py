"""Tables of the tests between donors."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..data.tissue import Tissue
from ..results import slots
from ._results import result_of, result_with, says_if_stale

#: What the values of each measure are, for an axis.
UNITS = {
    "shares": "share",
    "contacts": "share of the border",
    "levels": "mean level",
    "genes": "counts per million",
}


@says_if_stale
def abundance(data: Any, *, key: str = "abundance", table_key: str | None = None) -> pd.DataFrame:
    """List the tests of `tl.abundance`, or by their `key` those of `tl.compare_levels` or `compare_contacts`.

    Returns
    -------
    A row for each `group` and each `condition` against its `reference`, after a column `within` if
    the tests were made within domains:

    `log2_fold_change`, `lower`, `upper`
        The ratio of the mean shares, with its 95% interval. Levels have a `difference` instead. For a
        numeric condition these are slopes, and the `reference` is "per unit".
    `pvalue`, `padj`
        Whether the group itself changed; adjusted over the whole table by Benjamini-Hochberg.
    `pvalue_share`
        Whether its share changed, if only by making room for another. The interval belongs to this test.
    `status`
        "ok", or why there is no test: "absent", "too sparse", "constant", "too few donors" or "confounded".
    `n_condition`, `n_reference`
        The donors on either side. For a slope, all are in the first.

    Labels that were renamed since have their new names. `attrs["stale"]` is true after any other change to
    the columns that the test read, and when locations were dropped.

    Examples
    --------
    >>> data = sm.datasets.cohort()
    >>> fit = sm.tl.abundance(data, "condition", "donor", "true_domain")
    >>> sm.get.abundance(data)["status"].tolist()
    ['ok', 'ok', 'ok', 'ok']
    """
    estimates, settings = result_of(Tissue.of(data, table_key=table_key), key, "abundance")
    columns = ["within", "group", "condition", "reference", "effect", "lower", "upper", "pvalue", "padj"]
    columns += ["pvalue_share", "status", "n_condition", "n_reference"]
    table = pd.DataFrame({name: estimates[name].to_numpy() for name in columns if name in estimates})
    table["status"] = np.asarray(slots.as_categorical(estimates["status"]))
    effect = "difference" if settings["model"]["measure"] == "levels" else "log2_fold_change"
    return _finished(table.rename(columns={"effect": effect}), settings["model"])


@says_if_stale
def donor_values(data: Any, *, key: str = "abundance", table_key: str | None = None) -> pd.DataFrame:
    """List what tests between donors compared: one value for each donor, condition and group.

    The `key` may be that of `tl.pseudobulk`, which keeps every tested gene or, past a million values, the
    strongest of each comparison.

    Returns
    -------
    `within` (if any), `donor`, `condition`, `group`, the share or mean level as `value`, and the `size`
    that it rests on, in locations, cells or contacts. Genes have the columns `gene` and `reference` too, as
    in `get.markers`, and their `value` is in counts per million, by size factors.

    Examples
    --------
    >>> data = sm.datasets.cohort()
    >>> fit = sm.tl.abundance(data, "condition", "donor", "true_domain")
    >>> sm.get.donor_values(data).groupby("donor")["value"].sum().round(6).unique().tolist()
    [1.0]
    """
    tissue = Tissue.of(data, table_key=table_key)
    estimates, settings = result_of(tissue, key, "abundance", "pseudobulk")
    if slots.kind_in(settings) == "pseudobulk":
        return _gene_values(result_with(tissue, key, "donors", "Run sm.tl.pseudobulk again.").estimates)
    names = {f"sample_{name}": name for name in ("within", "donor", "condition")}
    names |= {"measured": "group", "by_donor": "value", "sizes": "size"}
    table = estimates[["by_donor", "sizes"]].to_dataframe().reset_index()[list(names)].rename(columns=names)
    table = _known(table, estimates)
    if settings["model"]["measure"] == "contacts":
        table = table[table["within"] != table["group"]].reset_index(drop=True)
    return _finished(table, settings["model"])


def _gene_values(estimates: xr.Dataset) -> pd.DataFrame:
    values = estimates["by_donor"].to_numpy()
    test, sample = np.nonzero(~np.isnan(values))
    contrast = estimates["shown_contrast"].to_numpy()[test]
    columns = {
        "gene": estimates["shown_gene"].to_numpy()[test],
        **{name: estimates[name].to_numpy().astype(object)[contrast] for name in ("group", "reference")},
        **{
            name: estimates[f"sample_{name}"].to_numpy().astype(object)[sample]
            for name in ("donor", "condition")
        },
        "value": values[test, sample].astype(float),
        "size": estimates["sizes"].to_numpy()[contrast, sample],
    }
    return _known(pd.DataFrame(columns), estimates)


def _known(table: pd.DataFrame, estimates: xr.Dataset) -> pd.DataFrame:
    """The rows with a value, and their conditions as numbers or in their order."""
    table = table.dropna(subset="value", ignore_index=True)
    if estimates.attrs.get("is_slope"):
        return table.assign(condition=table["condition"].astype(float))
    return table.assign(condition=pd.Categorical(table["condition"], estimates.attrs["conditions"]))


def _finished(table: pd.DataFrame, model: dict[str, Any]) -> pd.DataFrame:
    if model["within"] is None:
        table = table.drop(columns="within")
    table.attrs["measure"] = model["measure"]
    return table

from typing import Any

import pandas as pd

from ..data.tissue import Tissue
from ..results.kinds import kind_at
from ._naming import Name, marker_names, marker_order, module_names, module_order
from ._results import result_of, says_if_stale


@says_if_stale
def names(data: Any, *, key: str = "markers", table_key: str | None = None) -> pd.DataFrame:
    """Suggest a name for each group of `tl.markers`, or for each module, from its leading genes.

    A cell type is named where three or more of its built-in markers are among the 30 leading genes, further
    ahead than chance would put them. It is a type that the group is rich in, and need not be its commonest.
    `get.domains` and `get.modules` have these names too.

    Parameters
    ----------
    key
        The results of `tl.markers` or `tl.modules`.

    Returns
    -------
    `group` (or module); `name`, such as "Adipocytes (PLIN1, ADIPOQ)", or "CPD+ FASN+" where no type is
    clear, or "" without a marker; the `cell_types` in it; and the `pvalue` of the first type's markers, which
    is not adjusted.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 120, n_domains=3)
    >>> fit = sm.tl.markers(data, "true_domain")
    >>> sm.get.names(data)["name"].str.count(r"\\+").tolist()
    [2, 2, 2]
    """
    tissue = Tissue.of(data, table_key=table_key)
    estimates = result_of(tissue, key, "markers", "modules").estimates
    if kind_at(tissue.table, key).name == "modules":
        groups = estimates["module"]
        found = module_names(estimates, tissue, module_order(estimates, tissue))
    else:
        groups = estimates["contrast"]
        found = marker_names(estimates, tissue, marker_order(estimates, tissue))
    return pd.DataFrame(found, pd.Index(groups.to_numpy(), name="group"), Name._fields).reset_index()

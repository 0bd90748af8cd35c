"""Tables of the cell types' shares."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..data.tissue import Tissue
from ..models.cell_types.uncertainty import intervals
from ..results import slots
from ..results.compositions import CELL_TYPES
from ._results import result_of, says_if_stale


@says_if_stale
def cell_types(data: Any, *, key: str = "cell_types", table_key: str | None = None) -> pd.DataFrame:
    """Each cell type's share of the tissue, the commonest first. `composition` gives each domain's.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    key
        The key of `sm.tl.cell_types`.
    table_key
        As in `spatialmodel.fit`.

    Returns
    -------
    `cell_type`; `share`, its mean over the locations; `label_share`, the share of them that have its
    label; and `leading_genes`, those that count most for it.
    What the shares lack of one is in `attrs["unknown"]`.

    Examples
    --------
    >>> data = sm.datasets.tissue(300, 60, n_domains=3)
    >>> fit = sm.tl.cell_types(data, data.copy(), "true_domain")
    >>> list(sm.get.cell_types(data))
    ['cell_type', 'share', 'label_share', 'leading_genes']
    """
    estimates = result_of(Tissue.of(data, table_key=table_key), key, CELL_TYPES).estimates
    types = estimates["type"].to_numpy()
    shares = pd.DataFrame(estimates["value"].to_numpy()).dropna()
    labels = slots.as_categorical(estimates["label"])
    table = pd.DataFrame(
        {
            "cell_type": types,
            "share": shares.mean().to_numpy(np.float64),
            "label_share": labels.value_counts().reindex(types, fill_value=0).to_numpy()
            / max(len(shares), 1),
            "leading_genes": estimates["leading_genes"].to_numpy(),
        }
    ).sort_values("share", ascending=False, kind="stable", ignore_index=True)
    table.attrs["unknown"] = float(estimates["unknown"].to_series().mean())
    return table


@says_if_stale
def cell_type_shares(
    data: Any, level: float = 0.9, *, key: str = "cell_types", table_key: str | None = None
) -> pd.DataFrame:
    """Each location's share of each cell type, with an interval.

    Parameters
    ----------
    level
        The share of the true values that the intervals should hold. The others are as in `cell_types`.

    Returns
    -------
    `location`, `cell_type`, `share`, `lower` and `upper`. For a single cell, `share` is a probability, and
    the interval runs from 0 to 1 unless the type is all but sure or ruled out.

    Examples
    --------
    >>> data = sm.datasets.tissue(300, 60, n_domains=3)
    >>> fit = sm.tl.cell_types(data, data.copy(), "true_domain")
    >>> sm.get.cell_type_shares(data).shape
    (900, 5)
    """
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
    estimates = result_of(Tissue.of(data, table_key=table_key), key, CELL_TYPES).estimates
    shares = estimates["value"].to_numpy()
    precision = estimates["precision"].to_numpy() if "precision" in estimates else None
    lower, upper = intervals(shares, precision, level)
    types = estimates["type"].to_numpy()
    return pd.DataFrame(
        {
            "location": np.repeat(estimates["location"].to_numpy(), len(types)),
            "cell_type": pd.Categorical.from_codes(
                np.tile(np.arange(len(types)), len(shares)), pd.Index(types)
            ),
            "share": shares.ravel(),
            "lower": lower.ravel(),
            "upper": upper.ravel(),
        }
    )

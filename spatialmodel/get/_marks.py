"""Tables of domains that were learnt from marks."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import require_integer
from ..results import slots
from ..results.inheritance import tissue_of
from ._results import result_with, says_if_stale

_ADVICE = "Only sm.tl.learn_domains gives them."


@says_if_stale
def questions(data: Any, n: int = 10, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """The unmarked locations whose answers would help `sm.tl.learn_domains` most.

    Returns
    -------
    `n` rows, indexed by location, the most useful first. Any first few are a good batch. The columns are
    `section`, `x`, `y`, and the `domain` that the location has now, with its `confidence`.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 60, n_domains=3, n_modules=0)
    >>> data.obs["marks"] = data.obs["true_domain"].sample(20, random_state=0)
    >>> fit = sm.tl.learn_domains(data, "marks")
    >>> asked = sm.get.questions(data, 5).index
    >>> data.obs.loc[asked, "marks"] = data.obs.loc[asked, "true_domain"]
    >>> int(data.obs["marks"].count())
    25
    """
    require_integer("n", n, 0)
    tissue = tissue_of(data, key, table_key, None)
    estimates = result_with(tissue, key, "questions", _ADVICE).estimates
    rank = estimates["question"].to_numpy()
    rows = np.argsort(rank, kind="stable")[: min(n, np.isfinite(rank).sum())]
    columns = {
        "section": tissue.named_sections[rows],
        "x": tissue.coordinates[rows, 0],
        "y": tissue.coordinates[rows, 1],
        "domain": slots.as_categorical(estimates["value"])[rows],
        "confidence": estimates["confidence"].to_numpy()[rows],
    }
    return pd.DataFrame(columns, tissue.locations[rows].rename("location"))

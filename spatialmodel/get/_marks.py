"""Tables of domains that were learnt from marks."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import require_integer
from ..data.tissue import Tissue
from ..models.domains.profiles import given_labels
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
    result = result_with(tissue, key, "questions", _ADVICE)
    estimates = result.estimates
    confidence = estimates["confidence"].to_numpy()
    is_open = np.isfinite(confidence) | np.isfinite(estimates["question"].to_numpy())
    rows = np.flatnonzero(is_open & (_marks_behind(tissue, result).codes < 0))
    rows = rows[np.lexsort([confidence[rows], estimates["question"].to_numpy()[rows]])[:n]]
    columns = {"domain": slots.as_categorical(estimates["value"])[rows], "confidence": confidence[rows]}
    return _by_location(tissue, rows, columns)


@says_if_stale
def marks(data: Any, *, key: str = "domain", table_key: str | None = None) -> pd.DataFrame:
    """The marks behind domains from `sm.tl.learn_domains`, the doubted ones first.

    Returns
    -------
    A row for each mark, indexed by location, with `section`, `x`, `y`, `mark` and `doubted`. A doubted mark
    has `doubt`, the probability that it is a slip, and the `suggestion` that the other marks make.

    `attrs["accuracy"]` is the estimated share of the unmarked tissue that is labelled right. It is NaN until
    there are twenty separate marks, and three in most classes.
    `attrs["worth"]` is each source's share in what was learnt.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 60, n_domains=3, n_modules=0)
    >>> data.obs["marks"] = data.obs["true_domain"].sample(40, random_state=0)
    >>> data.obs.loc[data.obs_names[0], "marks"] = "domain 3"
    >>> fit = sm.tl.learn_domains(data, "marks")
    >>> sm.get.marks(data).query("doubted")[["mark", "suggestion"]].to_numpy().tolist()
    [['domain 3', 'domain 1']]
    """
    tissue = tissue_of(data, key, table_key, None)
    result = result_with(tissue, key, "questions", _ADVICE)
    estimates = result.estimates
    given = _marks_behind(tissue, result)
    doubt = estimates["doubt"].to_numpy()
    rows = np.flatnonzero(given.codes >= 0)
    rows = rows[np.argsort(-doubt[rows], kind="stable")]
    columns = {
        "mark": given[rows],
        "doubted": np.isfinite(doubt[rows]),
        "doubt": doubt[rows],
        "suggestion": slots.as_categorical(estimates["suggestion"])[rows],
    }
    table = _by_location(tissue, rows, columns)
    table.attrs |= {name: estimates.attrs[name] for name in ("accuracy", "worth")}
    return table


def _marks_behind(tissue: Tissue, result: slots.Stored) -> pd.Categorical:
    """The column of marks as it is now. One in a table that a fit was only carried to is another column."""
    column = result.settings["model"]["labels"]
    if result.estimates.attrs["n_marks"] and column in tissue.table.obs:
        return given_labels(tissue, column)
    return pd.Categorical.from_codes(np.full(len(tissue), -1), pd.Index([], dtype=object))


def _by_location(tissue: Tissue, rows: np.ndarray, columns: dict[str, Any]) -> pd.DataFrame:
    x, y = tissue.coordinates[rows, :2].T
    places = {"section": tissue.named_sections[rows], "x": x, "y": y}
    return pd.DataFrame(places | columns, tissue.locations[rows].rename("location"))

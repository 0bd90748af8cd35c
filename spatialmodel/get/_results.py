"""How every table finds its result, and says whether that is stale."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import pandas as pd

from ..core.errors import InputError
from ..core.fit import Fit
from ..data.tissue import Tissue
from ..results import slots
from ..results.kinds import kind_at
from ..results.notes import tell
from ..results.staleness import current, stale_note, why_stale

P = ParamSpec("P")


def result_of(tissue: Tissue, key: str, *kinds: str) -> slots.Stored:
    """Read a result of one of these kinds, under the names that its labels have now."""
    result = current(tissue, key)
    if kind_at(tissue.table, key).name not in kinds:
        raise InputError(
            f"The results called {key!r} hold no {kinds[0]}, or part was deleted. Run sm.tl.{kinds[0]}."
        )
    return result


def says_if_stale(getter: Callable[P, pd.DataFrame]) -> Callable[P, pd.DataFrame]:
    """Set `attrs["stale"]` on the table of a function that takes `data`, `key` and `table_key`."""

    @wraps(getter)
    def marked(*args: P.args, **kwargs: P.kwargs) -> pd.DataFrame:
        table = getter(*args, **kwargs)
        given = inspect.signature(getter).bind(*args, **kwargs)
        given.apply_defaults()
        data, key, table_key = (given.arguments[name] for name in ("data", "key", "table_key"))
        cause = None
        if not isinstance(data, Fit):
            tissue = Tissue.of(data, table_key=table_key)
            cause = why_stale(tissue, key) if key in slots.stored_keys(tissue.table) else None
        if cause is not None:
            tell(stale_note(key, cause), "doubt")
        table.attrs["stale"] = cause is not None
        return table

    return marked

"""How every table and plot finds its result, and learns whether that is stale."""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import pandas as pd

from ..core.errors import InputError
from ..core.fit import Fit
from ..data.reads import recorded_reads
from ..data.tissue import Tissue
from ..results import slots
from ..results.kinds import kind_at
from ..results.notes import Note, collected, tell
from ..results.staleness import current, stale_note, why_stale

P = ParamSpec("P")
T = TypeVar("T")

#: A test is called below this adjusted p-value.
ALPHA = 0.05

# A reader that another one calls leaves the check to that one.
_IS_NESTED = ContextVar("is_nested", default=False)


def result_of(tissue: Tissue, key: str, *kinds: str) -> slots.Stored:
    """Read a result of one of these kinds, under the names that its labels have now."""
    result = current(tissue, key)
    if kind_at(tissue.table, key).name not in kinds:
        raise InputError(
            f"The results called {key!r} hold no {' or '.join(kinds)}, or part was deleted. "
            f"Run sm.tl.{kinds[0]}."
        )
    return result


def result_with(tissue: Tissue, key: str, feature: str, advice: str = "") -> slots.Stored:
    """Read a result that has this one of its kind's optional features."""
    result = current(tissue, key)
    if not kind_at(tissue.table, key).has(result.estimates, feature):
        cause = advice or f"The model {result.settings['model']['name']!r} gave none, or part was deleted."
        raise InputError(f"The results called {key!r} have no {feature!r}. {cause}")
    return result


def minding_staleness(reader: Callable[P, T], mark: Callable[[T, list[str]], None]) -> Callable[P, T]:
    """Have `mark` told which stale results a function of `data` drew on.

    Those are the one under its `key`, and those behind any column that it read.
    """

    @wraps(reader)
    def marked(*args: P.args, **kwargs: P.kwargs) -> T:
        if _IS_NESTED.get():
            return reader(*args, **kwargs)
        token = _IS_NESTED.set(True)
        try:
            with collected(quiet=True) as notes, recorded_reads() as reads:
                made = reader(*args, **kwargs)
        finally:
            _IS_NESTED.reset(token)
        given = inspect.signature(reader).bind(*args, **kwargs)
        given.apply_defaults()
        causes = {}
        if not isinstance(data := given.arguments["data"], Fit):
            tissue = Tissue.of(data, table_key=kwargs.get("table_key"))  # type: ignore[arg-type]
            owners = slots.owners(tissue.table)
            causes = stale_among(tissue, {given.arguments.get("key"), *map(owners.get, reads)})
        for note in dict.fromkeys([*notes, *causes.values()]):
            tell(note)
        mark(made, list(causes))
        return made

    return marked


def stale_among(tissue: Tissue, keys: set[Any]) -> dict[str, Note]:
    """The warning for each of these that is the key of a stale result."""
    causes = {key: why_stale(tissue, key) for key in slots.stored_keys(tissue.table) if key in keys}
    return {key: Note(stale_note(key, cause), "doubt") for key, cause in causes.items() if cause}


def says_if_stale(getter: Callable[P, pd.DataFrame]) -> Callable[P, pd.DataFrame]:
    """Set `attrs["stale"]` on a function's table."""
    return minding_staleness(getter, lambda table, keys: table.attrs.update(stale=bool(keys)))

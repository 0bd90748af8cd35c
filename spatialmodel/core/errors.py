"""The error for a user's mistake, and the small checks that raise it."""

from collections.abc import Collection, Iterable
from itertools import islice
from numbers import Integral


class InputError(ValueError):
    """The data or the settings cannot be used. The message names the cause."""


class NoData(InputError):
    """A model has nothing to work on. A part of a cohort then gets missing results."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    head = [repr(str(item)) for item in islice(items, most + 1)]
    return ", ".join(head[:most]) + (", ..." if len(head) > most else "") or "none"


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a setting that is not one of `choices`."""
    if value not in list(choices):
        raise InputError(f"{name} must be one of {listing(choices, most=30)}, not {value!r}.")


def require_integer(name: str, value: object, low: int, high: int | None = None) -> None:
    """Refuse a setting that is not a whole number from `low` to `high`."""
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or int(value) < low or (high is not None and int(value) > high):  # type: ignore[call-overload]
        span = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}.")

"""The rules that hold for every component."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import joblib
import numpy as np


def require(condition: Any, rule: str) -> None:
    # A bare assert would vanish under `python -O`.
    if not condition:
        raise AssertionError(rule)


def require_instance(component: Any, interface: type) -> None:
    require(
        isinstance(component, interface), f"Expected an instance of {interface.__name__}, not {component!r}."
    )


def require_array(values: Any, shape: tuple[int, ...], what: str) -> None:
    require(isinstance(values, np.ndarray), f"{what} must be a NumPy array, not {type(values).__name__}.")
    require(values.shape == shape, f"{what} must have the shape {shape}, not {values.shape}.")
    require(np.isfinite(values).all(), f"{what} must be finite.")


def pure_call(what: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call twice, and require the same result and unchanged arguments."""
    first = deepcopy(arguments)
    second = deepcopy(arguments)
    before = fingerprint(first)
    result = function(*first)
    require(fingerprint(first) == before, f"{what} must not change its arguments.")
    require(
        fingerprint(result) == fingerprint(function(*second)), f"{what} must give the same result each time."
    )
    return result


def fingerprint(value: Any) -> str | None:
    """A hash of the numbers in `value`. Flags and caches that libraries set while reading do not count."""
    return joblib.hash(_contents(value))


def _contents(value: Any) -> Any:
    if hasattr(value, "tocoo"):
        return value.toarray()
    if isinstance(value, tuple | list):
        return [_contents(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray) and value.dtype == object else value

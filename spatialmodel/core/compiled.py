"""The one way in which hot loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba
from numba.core.caching import FunctionCache


def compiled(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile `function` without the GIL, cached on disk. Takes `numba.njit`'s options.

    Keep it and its helpers in one file: the cache does not notice changes in another.
    """
    if function is None:
        return partial(compiled, **options)
    options = {"nogil": True, "error_model": "numpy", **options}
    dispatcher = numba.njit(**options)(function)
    with suppress(RuntimeError):  # No cache folder is writable, as in a read-only container.
        dispatcher._cache = _CacheIfRoom(function)
    return dispatcher


class _CacheIfRoom(FunctionCache):
    """numba's cache, except that a full disk costs only another compilation next time."""

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)

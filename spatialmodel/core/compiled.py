"""The one way in which hot loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba
from numba.core.caching import FunctionCache


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile `function` without the GIL, cached on disk. Takes `numba.njit`'s options.

    Keep a kernel and its helpers in one file: the cache does not notice changes in another.
    """
    if function is None:
        return partial(kernel, **options)
    options = {"nogil": True, "error_model": "numpy", **options}
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # No cache folder is writable, as in a read-only container.
        compiled._cache = _CacheIfRoom(function)
    return compiled


class _CacheIfRoom(FunctionCache):
    """numba's cache, except that a full disk costs only another compilation next time."""

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)

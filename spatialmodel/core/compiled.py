"""The one way in which hot loops are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile `function` without the GIL, cached on disk. Takes `numba.njit`'s options.

    Keep a kernel and its helpers in one file: the cache does not notice changes in another.
    """
    if function is None:
        return partial(kernel, **options)
    options = {"nogil": True, "error_model": "numpy", **options}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No cache folder is writable, as in a read-only container.
        return numba.njit(**options)(function)

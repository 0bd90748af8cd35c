"""The one way in which hot loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba
from numba.extending import is_jitted


def compiled(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile `function` without the GIL, cached on disk. Takes `numba.njit`'s options.

    Keep it and its helpers in one file: the cache does not notice changes in another.
    """
    if function is None:
        return partial(compiled, **options)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
    dispatcher = numba.njit(**options)(function)
    if is_jitted(dispatcher):  # NUMBA_DISABLE_JIT leaves the function as it is.
        with suppress(RuntimeError):  # No cache folder is writable, as in a read-only container.
            dispatcher.enable_caching()
        dispatcher.compile = partial(_despite_a_full_disk, dispatcher.compile)  # type: ignore[method-assign]
    return dispatcher


def _despite_a_full_disk(compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """numba keeps what it compiled before it saves that, so a second call finds it and saves nothing."""
    with suppress(OSError):
        return compile_for(signature)
    return compile_for(signature)

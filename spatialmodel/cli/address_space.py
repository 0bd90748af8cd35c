"""Running under `ulimit -v`, where libraries that are refused memory crash or hang instead of saying so."""

import ctypes
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..core.limits import free_address_space, require_memory

#: What the libraries and their threads reserve in a run on a few hundred spots.
_LIBRARIES = 1.125 * 2**30
#: An error with less than this left is put down to the limit. No single library maps more.
_NEARLY_FULL = 2**28
_M_ARENA_MAX = -8


@contextmanager
def within_the_limit() -> Iterator[None]:
    """Refuse a limit too low to start, keep the libraries' reserves small, and name the limit's errors.

    Enter it before NumPy is imported.
    """
    if free_address_space() == math.inf:
        yield
        return
    require_memory(_LIBRARIES, "Under this shell's ulimit, loading the libraries")
    # Each of these would reserve room for every core, or a gigabyte, and use almost none of it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # glibc would reserve 64 MiB for each thread, and reads MALLOC_ARENA_MAX only as a process starts.
    with suppress(AttributeError):  # Other C libraries have no such reserve.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    try:
        yield
    except (ImportError, OSError, RuntimeError, SystemError) as error:
        if free_address_space() < _NEARLY_FULL:
            raise MemoryError from error
        raise

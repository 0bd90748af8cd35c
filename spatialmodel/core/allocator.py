"""When memory that was freed goes back to the system. Only glibc needs to be told."""

import ctypes
import gc
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
#: The numbers of `M_MMAP_THRESHOLD` and `M_TRIM_THRESHOLD`, and the values that glibc would reach by itself.
_THRESHOLDS = {-3: 2**25, -1: 2**26}


def release_memory() -> None:
    """Give back what a large task has left."""
    gc.collect()  # A table refers to itself, and would otherwise outlive its turn.
    if _GLIBC is not None:  # It keeps what each thread has freed, for that thread alone.
        _GLIBC.malloc_trim(0)


def reuse_memory() -> None:
    """Dask starts a worker so that each array is paged in anew, which can double a task's time."""
    if _GLIBC is not None:
        for option, value in _THRESHOLDS.items():
            _GLIBC.mallopt(option, value)

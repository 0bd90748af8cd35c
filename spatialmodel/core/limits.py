"""The largest jobs accepted, so that an impossible one fails before the long work."""

from contextlib import suppress
from pathlib import Path

import psutil

from .errors import InputError

MAX_LOCATIONS = 100_000_000
MAX_GENES = 500_000
MAX_DOMAINS = 200
MAX_MODULES = 200
_OWN_GROUP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def free_memory() -> int:
    """The bytes that this process can still take, within the limit of its container or cluster job."""
    free, used = psutil.virtual_memory().available, psutil.Process().memory_info().rss
    with suppress(OSError):  # Only Linux has control groups.
        own = Path(_OWN_GROUP.read_text().strip().rpartition("::/")[2])
        for group in [own, *own.parents]:
            with suppress(OSError, ValueError):  # No limit reads as "max".
                free = min(free, int((_GROUPS / group / "memory.max").read_text()) - used)
    return max(free, 0)


def require_memory(n_bytes: float, job: str) -> None:
    """Refuse a job whose working arrays exceed the memory that is free."""
    free = free_memory()
    if n_bytes > free:
        raise InputError(
            f"{job} needs about {n_bytes / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} GiB is free. "
            "Use fewer locations, genes or sections, or a larger machine."
        )

"""The largest jobs accepted, so that an impossible one fails before the long work."""

import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from .errors import InputError

MAX_LOCATIONS = 100_000_000
MAX_GENES = 500_000
MAX_DOMAINS = 200
MAX_MODULES = 200
_OWN_GROUP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
#: Where a control group states its limit, by the controller that it is listed under: versions 2 and 1.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def free_memory() -> int:
    """The bytes that this process can still take, within the limits of its container, job and shell."""
    used = psutil.Process().memory_info().rss
    in_groups = [limit - used for limit in _group_limits()]
    return int(max(min(psutil.virtual_memory().available, free_address_space(), *in_groups), 0))


def free_address_space() -> float:
    """The bytes left under `ulimit -v` and `ulimit -d`, which count reserved memory as well as used."""
    if sys.platform != "linux":
        return math.inf
    process = psutil.Process()
    taken = {psutil.RLIMIT_AS: process.memory_info().vms, psutil.RLIMIT_DATA: process.memory_info().data}
    limits = {kind: process.rlimit(kind)[0] for kind in taken}
    left = (limit - taken[kind] for kind, limit in limits.items() if limit != psutil.RLIM_INFINITY)
    return min(left, default=math.inf)


def _group_limits() -> Iterator[int]:
    """The limit of each control group that this process is in, and of the groups around those."""
    lines = _OWN_GROUP.read_text().splitlines() if _OWN_GROUP.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        for controller in set(controllers.split(",")) & set(_LIMIT_FILES):
            own = Path(path.lstrip("/"))
            for group in [own, *own.parents]:
                with suppress(OSError, ValueError):  # No limit reads as "max".
                    yield int((_GROUPS / controller / group / _LIMIT_FILES[controller]).read_text())


def require_memory(n_bytes: float, job: str) -> None:
    """Refuse a job whose working arrays exceed the memory that is free."""
    free = free_memory()
    if n_bytes > free:
        raise InputError(
            f"{job} needs about {n_bytes / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} GiB is free. "
            "Use fewer locations, genes or sections, or a larger machine."
        )

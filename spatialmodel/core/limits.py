"""The largest jobs accepted, so that an impossible one fails before the long work."""

import psutil

from .errors import InputError

MAX_LOCATIONS = 100_000_000
MAX_GENES = 500_000
MAX_DOMAINS = 200
MAX_MODULES = 200


def require_memory(n_bytes: float, job: str) -> None:
    """Refuse a job whose working arrays exceed the memory that is free."""
    free = psutil.virtual_memory().available
    if n_bytes > free:
        raise InputError(
            f"{job} needs about {n_bytes / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} GiB is free. "
            "Use fewer locations, genes or sections, or a larger machine."
        )

"""Connects a run to a dask scheduler, and says in one line what goes wrong with it."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from ..core.errors import InputError


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """Yield a client for a scheduler's address. A client or None is yielded as it is."""
    if not isinstance(scheduler, str):
        yield scheduler
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("--scheduler needs the package `distributed`: pip install distributed") from None
    try:
        client = Client(scheduler, timeout=5, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"The dask scheduler at {scheduler} cannot be reached: {error}") from None
    with client:
        try:
            yield client
        except KilledWorker:
            raise InputError(
                "Several dask workers died on the same task. They may need more memory."
            ) from None
        except Exception as error:
            if isinstance(error, CancelledError) or client.status != "running":
                raise InputError(
                    f"The dask scheduler at {scheduler} went away or cancelled the work."
                ) from None
            raise

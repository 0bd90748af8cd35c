"""What touches dask: loading lazy arrays, and handing a list of tasks to a client."""

import sys
import uuid
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cloudpickle

from ..results.notes import tell
from .allocator import reuse_memory

# In seconds.
_POLL = 1


def computed(part: Any) -> Any:
    """Load a piece of a dask array on this thread: the caller spreads the pieces. Others pass through."""
    if not hasattr(part, "compute"):
        return part
    # What was persisted on a cluster can only be fetched by that cluster's client.
    held = sys.modules["distributed"].futures_of(part) if "distributed.client" in sys.modules else []
    return part.compute(scheduler=held[0].client if held else "synchronous")


def _run(function: Callable[[Any, Any], Any], item: bytes, shared: Any) -> Any:
    reuse_memory()
    # A task that is run again must find its item's random stream as it was.
    return function(cloudpickle.loads(item), shared)


def map_on_cluster(
    client: Any,
    function: Callable[[Any, Any], Any],
    items: list[Any],
    shared: Any,
    advance: Callable[[], Any],
) -> list[Any]:
    """Return `function(item, shared)` for each item, in order."""
    # Scattered data dies with its worker; the result of a task is computed again.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        common = client.submit(cloudpickle.loads, cloudpickle.dumps(shared), key=_key())
        futures = [
            client.submit(_run, function, cloudpickle.dumps(item), common, key=_key()) for item in items
        ]
    try:
        results = []
        for future in futures:
            _wait_for(future, client)
            results.append(future.result())
            advance()
        return results
    finally:
        client.cancel([*futures, common])


def _wait_for(future: Any, client: Any) -> None:
    """Wait on the future itself: dask's `wait` and `as_completed` use the default client, not its own.

    There is no limit: an adaptive cluster starts workers only for waiting tasks, and a batch queue may
    take hours to grant them.
    """
    had_workers = True
    while not future.done():
        with suppress(TimeoutError):
            future.exception(timeout=_POLL)
        has_workers = future.done() or bool(client.nthreads())
        if had_workers and not has_workers:
            message = "The dask cluster has no workers. The tasks are submitted, and wait for one."
            tell(message, "waiting")
        had_workers = has_workers


def _key() -> str:
    return f"spatialmodel-{uuid.uuid4().hex}"

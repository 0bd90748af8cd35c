"""Hands a list of tasks to a dask.distributed client."""

import uuid
import warnings
from collections.abc import Callable
from typing import Any

import cloudpickle
from distributed import as_completed


def _run(function: Callable[[Any, Any], Any], item: bytes, shared: Any) -> Any:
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
        results = {}
        # Without `loop` it waits on the default client's, which may be missing or another's.
        for future in as_completed(futures, loop=client.loop):
            results[future.key] = future.result()
            advance()
        return [results[future.key] for future in futures]
    finally:
        client.cancel([*futures, common])


def _key() -> str:
    return f"spatialmodel-{uuid.uuid4().hex}"

"""Notes which columns a fit reads through its `Tissue`, so that no model has to list its own inputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

#: For each slot and name: whether it was only ever read as labels, so that its numbers are just names.
Reads = dict[tuple[str, str], bool]

_READS: ContextVar[Reads | None] = ContextVar("reads", default=None)


@contextmanager
def recorded_reads() -> Iterator[Reads]:
    """Yield what is read inside the block. An outer block does not see it, so this also serves to peek."""
    reads: Reads = {}
    token = _READS.set(reads)
    try:
        yield reads
    finally:
        _READS.reset(token)


def record_read(slot: str, name: str, *, as_labels: bool = False) -> None:
    if (reads := _READS.get()) is not None:
        reads[slot, name] = reads.get((slot, name), True) and as_labels

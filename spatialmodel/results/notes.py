"""Keeps for the report what the user is told along the way, such as the genes lost in a merge."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

LOGGER = logging.getLogger("spatialmodel")
# A worker may analyse several sections at once, each with notes of its own.
_NOTES: ContextVar[list[str] | None] = ContextVar("notes", default=None)


@contextmanager
def collected(*, quiet: bool = False) -> Iterator[list[str]]:
    """Yield a list that receives the notes. With `quiet`, it is for the caller to show them."""
    notes: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        if _NOTES.get() is not notes or getattr(record, "is_progress", False):
            return True
        notes.append(record.getMessage())
        return not quiet

    token = _NOTES.set(notes)
    LOGGER.addFilter(keep)
    try:
        yield notes
    finally:
        LOGGER.removeFilter(keep)
        _NOTES.reset(token)

"""The one channel for what the user must hear. The log, the verdict and the report all read it."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

#: Progress, and what a run is waiting for, are only logged. Notes and doubts are kept for the report.
Severity = Literal["progress", "waiting", "note", "doubt"]

LOG = logging.getLogger("spatialmodel")
# A worker may analyse several sections at once, each with notes of its own.
_COLLECTOR: ContextVar[tuple[list[str], bool] | None] = ContextVar("collector", default=None)


class Note(str):
    """A message that knows its severity."""

    severity: Severity

    def __new__(cls, message: str, severity: Severity | None = None) -> "Note":
        note = super().__new__(cls, message)
        note.severity = severity or (message.severity if isinstance(message, Note) else "note")
        return note


def tell(message: str, severity: Severity | None = None) -> None:
    """Say something to the user, in plain words. A `Note` that is passed on keeps its severity."""
    notes, quiet = _COLLECTOR.get() or ([], False)
    if severity == "waiting":
        LOG.warning(message)
    elif severity == "progress":
        if not quiet:
            LOG.info(message)
    elif message not in notes:
        notes.append(Note(message, severity))
        if not quiet:
            LOG.warning(message)


@contextmanager
def collected(*, quiet: bool = False) -> Iterator[list[str]]:
    """Yield a list that receives each note once. With `quiet`, it is for the caller to tell them."""
    notes: list[str] = []
    token = _COLLECTOR.set((notes, quiet))
    try:
        yield notes
    finally:
        _COLLECTOR.reset(token)


def is_doubt(note: str) -> bool:
    return isinstance(note, Note) and note.severity == "doubt"


def as_record(notes: Iterable[str]) -> dict[str, list[str]]:
    """Notes as they are stored: all of them, and again those that are doubts."""
    notes = list(notes)
    return {"notes": list(map(str, notes)), "doubts": [str(note) for note in notes if is_doubt(note)]}


def from_record(record: Mapping[str, Any]) -> list[str]:
    doubts = record.get("doubts", ())
    return [Note(note, "doubt" if note in doubts else "note") for note in record.get("notes", ())]

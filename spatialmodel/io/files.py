"""Open users' files, compressed or not, and turn a failure into one line."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from xopen import xopen

from ..core.errors import InputError
from ..core.limits import require_memory

PathLike = str | os.PathLike[str]

MAX_JSON_BYTES = 256 * 2**20
# What Python needs for a list, an object and a value: parsed JSON takes 5 to 60 times its text.
_PARSED_BYTES = {b"[": 80, b"{": 200, b",": 32}


@contextmanager
def reading(path: PathLike, what: str) -> Iterator[Path]:
    """Yield `path`, which must exist, and report any failure to read it as an `InputError`.

    `what` completes "Cannot read PATH as ...".
    """
    found = Path(path).expanduser()
    try:
        if not found.exists():
            raise InputError(f"{path} does not exist.")
        yield found
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"There is too little memory to read {path} as {what}.") from None
    except Exception as error:  # Parsers of damaged files raise almost any type.
        raise InputError(f"Cannot read {path} as {what}: {one_line(error)}") from error


def one_line(error: Exception) -> str:
    """A library's message, with the notes that say where it arose."""
    text = " ".join(
        [f"no {error}" if isinstance(error, KeyError) else str(error), *getattr(error, "__notes__", ())]
    )
    return " ".join(text.split())[:400] or type(error).__name__


def read_head(path: PathLike, size: int = 4096) -> bytes:
    """Return the first `size` bytes of a file, after decompression."""
    with reading(path, "a file") as found, xopen(found, "rb", threads=0) as stream:
        return bytes(stream.read(size))


def read_json(path: PathLike, *, max_bytes: int = MAX_JSON_BYTES) -> Any:
    """Parse a JSON file, refusing one that is nested too deeply or expands past `max_bytes`."""
    with reading(path, "JSON") as found, xopen(found, "rb", threads=0) as stream:
        text, size = bytearray(), found.stat().st_size
        while size <= max_bytes and (piece := stream.read(2**20)):
            text += piece
            size = len(text)
        if size > max_bytes:
            raise InputError(f"{path} is past the limit for JSON, {max_bytes / 2**20:g} MiB.")
        parsed = sum(text.count(mark) * n_bytes for mark, n_bytes in _PARSED_BYTES.items())
        require_memory(2 * size + parsed, f"Reading {path}")
        try:
            return json.loads(text)
        except RecursionError:
            raise InputError(f"{path} is nested too deeply to be read as JSON.") from None

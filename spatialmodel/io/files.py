"""Open users' files, compressed or not, and turn a failure into one line."""

import io
import json
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

from tqdm.auto import tqdm
from xopen import xopen

from ..core.errors import InputError, listing
from ..core.limits import require_memory

PathLike = str | os.PathLike[str]
T = TypeVar("T")

MAX_JSON_BYTES = 16 * 2**30  # a whole slide of five million outlined nuclei
SMALL_JSON_BYTES = 2**22  # an instrument's description of a run
# What Python needs for a list, an object and a value: parsed JSON takes 5 to 60 times its text.
_PARSED_BYTES = {b"[": 80, b"{": 200, b",": 32}
_REDUCED_OBJECT_BYTES = 400
_PIECE = 2**24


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


def with_progress(parts: Iterable[T], path: Path, unit: str) -> Iterable[T]:
    """Count the parts of a file on a terminal, if reading it takes long."""
    return tqdm(parts, f"Reading {path.name}", unit=f" {unit}", delay=2, leave=False, disable=None)


def is_zarr(path: Path) -> bool:
    """Whether `path` is a zarr group of either version."""
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that may be compressed, or be the only one in a ZIP archive."""
    with path.open("rb") as stream:
        is_archive = stream.read(4) == b"PK\x03\x04"
    if not is_archive:
        with xopen(path, "rb", threads=0) as stream:
            yield stream
        return
    with zipfile.ZipFile(path) as archive:
        # macOS adds a hidden twin of each file.
        names = [name for name in archive.namelist() if name[-1] != "/" and Path(name).name[0] != "."]
        if "[Content_Types].xml" in names:
            raise InputError(f"{path} is a workbook. Save its sheet as CSV.")
        if len(names) != 1:
            raise InputError(f"{path} holds {listing(names)}, not one file. Unpack it first.")
        with archive.open(names[0]) as stream:
            yield stream


def read_head(path: PathLike, size: int = 4096) -> bytes:
    """Return the first `size` bytes of a file, after decompression."""
    with reading(path, "a file") as found, open_bytes(found) as stream:
        return bytes(stream.read(size))


def is_json(path: PathLike) -> bool:
    """Whether a file begins as JSON does, and not as a table."""
    head = read_head(path)
    return head.decode(json.detect_encoding(head), "ignore").lstrip().startswith(("{", "["))


def unpacked(path: Path) -> Path | io.BytesIO:
    """A file as a library that seeks in it needs it. GEO packs even images and HDF5 files with gzip."""
    return _contents(path, MAX_JSON_BYTES, "a packed file") if path.suffix == ".gz" else path


def _contents(path: Path, max_bytes: int, what: str) -> io.BytesIO:
    contents = io.BytesIO()
    size = path.stat().st_size
    with open_bytes(path) as stream:
        while size <= max_bytes and (piece := stream.read(_PIECE)):
            contents.write(piece)
            size = contents.tell()
            require_memory(size, f"Reading {path}")
    if size > max_bytes:
        raise InputError(f"{path} is past the limit for {what}, {max_bytes / 2**20:,g} MiB.")
    contents.seek(0)
    return contents


def read_json(
    path: PathLike, *, max_bytes: int = MAX_JSON_BYTES, reduce: Callable[[dict[str, Any]], Any] | None = None
) -> Any:
    """Parse a JSON file, refusing one that is nested too deeply or expands past `max_bytes`.

    `reduce` replaces each object as soon as it is parsed, so that a slide's outlines are never all held.
    """
    with reading(path, "JSON") as found:
        stored = _contents(found, max_bytes, "JSON").getvalue()
        parsed = sum(stored.count(mark) * n_bytes for mark, n_bytes in _PARSED_BYTES.items())
        if reduce is not None and (n_objects := stored.count(b"{")):
            parsed = parsed // n_objects + n_objects * _REDUCED_OBJECT_BYTES
        require_memory(len(stored) + parsed, f"Reading {path}")
        text = stored.decode(json.detect_encoding(stored))
        del stored
        try:
            return json.loads(text, object_hook=reduce)
        except RecursionError:
            raise InputError(f"{path} is nested too deeply to be read as JSON.") from None

"""Replace a file or folder in one step, so that a failed write loses nothing."""

import ctypes
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

_AT_FDCWD = -100
_SWAP = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS


@contextmanager
def staged(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a free path to build a file or folder at, then swap it in for `path`.

    A file replaces any file at `path` and a folder any folder: the caller decides whether it may. An
    error, Ctrl-C or a kill leaves the earlier or the new one there, whole. Only a kill leaves the work
    folder behind.

    Parameters
    ----------
    path
        What to create or replace. Missing parent folders are made, and a link is followed.

    Raises
    ------
    InputError
        If the place cannot be written, which is found on entry, or if the disk fills up.
    """
    target = Path(path).expanduser().resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        work = Path(tempfile.mkdtemp(prefix=f"{target.name[:50]}.partial-", dir=target.parent))
        new = work / f"new{target.suffix}"
        earlier = work / "earlier"
        try:
            yield new
            _swap_in(new, target, earlier)
        finally:
            # If putting the earlier one back fails too, the work folder holds its only copy.
            if earlier.exists() and not target.exists():
                earlier.rename(target)
            shutil.rmtree(work, ignore_errors=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _swap_in(new: Path, target: Path, earlier: Path) -> None:
    if target.exists():
        if new.is_dir() != target.is_dir():
            raise InputError(
                f"{target} is a {'folder' if target.is_dir() else 'file'}, so it was not replaced."
            )
        shutil.copymode(target, new)
        if new.is_dir():
            if _exchange(new, target):
                return
            target.rename(earlier)
    new.replace(target)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two paths atomically. False where the system cannot, as on Windows and NFS."""
    if sys.platform == "win32":
        return False
    system = ctypes.CDLL(None)
    names = os.fsencode(one), os.fsencode(other)
    if hasattr(system, "renameat2"):
        return bool(system.renameat2(_AT_FDCWD, names[0], _AT_FDCWD, names[1], _SWAP) == 0)
    return hasattr(system, "renamex_np") and bool(system.renamex_np(*names, _SWAP) == 0)

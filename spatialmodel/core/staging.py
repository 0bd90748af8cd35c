"""Replace a file or folder in one step, so that a failed write loses nothing."""

import ctypes
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from .errors import InputError

ZARR_METADATA = ("zarr.json", ".zgroup", ".zattrs", ".zmetadata", "zmetadata")
_AT_FDCWD = -100
_SWAP = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS
_WORK_FOLDERS: ContextVar[tuple[Path, ...]] = ContextVar("work_folders", default=())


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
    # Inside other staged work nothing can be lost, and a second work folder would only lengthen the paths.
    is_aside = any(map(target.is_relative_to, _WORK_FOLDERS.get())) and not target.exists()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with (_in_place if is_aside else _beside)(target) as new:
            yield new
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def _in_place(target: Path) -> Iterator[Path]:
    try:
        yield target
    except BaseException:
        if target.is_dir():
            shutil.rmtree(target, ignore_errors=True)
        else:
            target.unlink(missing_ok=True)
        raise


@contextmanager
def _beside(target: Path) -> Iterator[Path]:
    work = target.with_name(f"{target.name[:50]}.partial-{secrets.token_hex(3)}")
    # On Windows, what is made in an owner-only folder, such as mkdtemp's, keeps those rights when moved.
    is_private = target.exists() and not target.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)
    work.mkdir(0o700 if is_private else 0o777)
    new = work / f"new{target.suffix}"
    earlier = work / "earlier"
    outer = _WORK_FOLDERS.get()
    try:
        _WORK_FOLDERS.set((*outer, work))
        yield new
        _swap_in(new, target, earlier)
    finally:
        _WORK_FOLDERS.set(outer)
        # If putting the earlier one back fails too, the work folder holds its only copy.
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        shutil.rmtree(work, ignore_errors=True)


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


@contextmanager
def gathered(folder: Path) -> Iterator[Any]:
    """Yield a zarr store in memory, whose files go to `folder` at the end.

    On disk, zarr takes twice as long over hundreds of small arrays.
    """
    from zarr.storage import MemoryStore

    files: dict[str, Any] = {}
    yield MemoryStore(files)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.to_bytes())


def duplicate(source: Path, copy: Path) -> None:
    """Repeat a file, link or folder elsewhere, through hard links where that is safe. Folders merge."""
    if source.is_symlink():
        copy.symlink_to(source.readlink())
    elif source.is_dir():
        shutil.copytree(source, copy, symlinks=True, copy_function=_link_or_copy, dirs_exist_ok=True)
    else:
        _link_or_copy(source, copy)


def _link_or_copy(source: str | Path, copy: str | Path) -> None:
    # zarr may rewrite its metadata in place, which a link would pass on to the earlier store.
    if Path(source).name not in ZARR_METADATA:
        with suppress(OSError):  # Some file systems have no hard links.
            os.link(source, copy)
            return
    shutil.copy2(source, copy)

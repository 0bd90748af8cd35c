"""An output folder that is replaced whole, and only if this package wrote it."""

import errno
import glob
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ...core.errors import InputError, listing
from ...core.staging import ZARR_METADATA, duplicate, staged
from ..files import PathLike, is_zarr, read_json
from .opening import SPATIAL_KINDS

MANIFEST = ".spatialmodel.json"
_SYSTEM_FILES = (".DS_Store", "Thumbs.db", "lost+found")
# What NFS, Lustre and FUSE mounts answer. The last is the kernel's own ENOTSUPP, from Cray's DVS.
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL, 524)


@contextmanager
def output_folder(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yield an empty folder to fill, which takes the place of `path` if the block ends well.

    Enter it before the long work: that is when `path` is checked. `path` may be new, empty or an
    earlier output. Files that the user added to an earlier output are kept. The working directory
    and a mount point cannot be swapped whole, so there each file is swapped by itself. While the block
    lasts, another run into `path` is refused.

    Parameters
    ----------
    path
        The output folder.
    inputs
        The files being read, none of which may be replaced.

    Examples
    --------
    >>> import os, tempfile
    >>> with tempfile.TemporaryDirectory() as place:
    ...     with sm.io.output_folder(f"{place}/results") as folder:
    ...         (folder / "notes.txt").touch()
    ...     os.path.exists(f"{place}/results/notes.txt")
    True
    """
    target = Path(path).expanduser().resolve()
    sources = [Path(source).expanduser().resolve() for source in inputs if source is not None]
    try:
        earlier = written_earlier(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    for source in sources:
        if any(source.is_relative_to(target / name) for name in earlier):
            raise InputError(f"The output would replace the input {source}. Choose another folder.")
    replaced = _replaced_whole if _can_be_swapped(target) else _replaced_by_parts
    with _locked(target):
        with replaced(target) as folder:
            yield folder
        shutil.rmtree(unfinished(target), ignore_errors=True)


def unfinished(path: Path) -> Path:
    """Where a run into the folder `path` keeps what a second try can use. Success deletes it."""
    return _companion(path.resolve(), "unfinished")


def _companion(target: Path, suffix: str) -> Path:
    """A hidden path that belongs to an output folder and outlasts its replacement: beside it, if possible."""
    if target.exists() and (os.path.ismount(target) or not os.access(target.parent, os.W_OK)):
        return target / f"{MANIFEST}.{suffix}"
    return target.with_name(f".{target.name}.{suffix}")


@contextmanager
def _locked(target: Path) -> Iterator[None]:
    """Keep other runs out, where the file system has locks. It drops the lock of a process that is killed."""
    path = _companion(target, "lock")
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing {target}. Wait for it, or choose another folder.") from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise InputError(f"Cannot write {target}: {error.strerror}.") from error
    try:
        if lock.is_locked:  # Otherwise a work folder may be that of a run that is still going.
            _remove_abandoned(target)
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()


def _remove_abandoned(target: Path) -> None:
    """Delete what killed runs left, unless it holds the only copy of an earlier output."""
    for work in target.parent.glob(f"{glob.escape(target.name)}.partial-*"):
        if (work / f"new{target.suffix}").is_dir() and not (work / "earlier").exists():
            shutil.rmtree(work, ignore_errors=True)


def _can_be_swapped(target: Path) -> bool:
    """A mount point cannot be renamed, and a shell in the folder would be left in a deleted one."""
    if not target.exists():
        return True
    is_fixed = os.path.ismount(target) or Path.cwd().is_relative_to(target)
    return not is_fixed and os.access(target.parent, os.W_OK) and os.access(target, os.W_OK)


@contextmanager
def _replaced_whole(target: Path) -> Iterator[Path]:
    with staged(target) as folder:
        folder.mkdir()
        yield folder
        in_stores = _keep_additions_to_stores(target, folder)
        written, theirs = _sort_out(target, folder)
        (folder / MANIFEST).write_text(_manifest(written, in_stores))
        for name in theirs:  # They are not moved, so that a failure loses none.
            (folder / name).parent.mkdir(exist_ok=True)
            duplicate(target / name, folder / name)


@contextmanager
def _replaced_by_parts(target: Path) -> Iterator[Path]:
    with staged(target / MANIFEST) as manifest:
        folder = manifest.with_name("output")
        folder.mkdir()
        yield folder
        in_stores = _keep_additions_to_stores(target, folder)
        written, _ = _sort_out(target, folder)
        earlier = written_earlier(target)
        with staged(target / MANIFEST) as both:
            both.write_text(_manifest(earlier | written, in_stores | _in_stores(target)))
        for name in written:
            with staged(target / name) as part:
                (folder / name).rename(part)
        for number, name in enumerate((earlier - written) & _entries(target, earlier)):
            (target / name).rename(manifest.with_name(f"stale{number}"))
        manifest.write_text(_manifest(written, in_stores))


def _manifest(written: set[str], in_stores: set[str]) -> str:
    return json.dumps({"format_version": 1, "written": sorted(written), "in_stores": sorted(in_stores)})


def _in_stores(target: Path) -> set[str]:
    """What an earlier run wrote at the top of the stores in `target`."""
    manifest = _read_manifest(target)
    if "in_stores" in manifest:
        return set(manifest["in_stores"])
    return {name for name in _store_entries(target, written_earlier(target)) if is_zarr(target / name)}


def _store_entries(folder: Path, names: Iterable[str]) -> set[str]:
    """What lies at the top of the stores among `names`, but for what belongs to any SpatialData."""
    stores = (name for name in names if name.endswith(".zarr") and (folder / name).is_dir())
    usual = {*ZARR_METADATA, *SPATIAL_KINDS, "tables"}
    return {f"{store}/{entry}" for store in stores for entry in _entries(folder / store) - usual}


def _keep_additions_to_stores(target: Path, folder: Path) -> set[str]:
    """Repeat in `folder` the user's files at the top of earlier stores, and return the run's own."""
    theirs = _store_entries(target, written_earlier(target)) - _in_stores(target)
    for name in theirs:
        if not os.path.lexists(folder / name):  # A store that was only updated has them already.
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            duplicate(target / name, folder / name)
    return _store_entries(folder, _written(folder)) - theirs


def _entries(folder: Path, ours: Iterable[str] = ()) -> set[str]:
    """The names in `folder`. A subfolder that holds one of `ours` is listed by its own entries."""
    names = {entry.name for entry in folder.iterdir()} - {MANIFEST} if folder.exists() else set()
    inner = {name.partition("/")[0] for name in ours if "/" in name} & names
    inner = {name for name in inner if (folder / name).is_dir() and not (folder / name).is_symlink()}
    return names - inner | {f"{name}/{entry}" for name in inner for entry in _entries(folder / name)}


def written_earlier(target: Path) -> set[str]:
    """The names that an earlier run wrote into `target`. A folder of other files is refused."""
    if target.exists() and not target.is_dir():
        raise InputError(f"{target} is a file, not a folder. Choose another output folder.")
    if "written" in (manifest := _read_manifest(target)):
        return set(manifest["written"])
    if any(name not in _SYSTEM_FILES and not name.startswith(MANIFEST) for name in _entries(target)):
        raise InputError(
            f"{target} holds files that spatialmodel did not write. Choose a new or empty folder."
        )
    return set()


def _read_manifest(target: Path) -> dict[str, Any]:
    manifest = read_json(target / MANIFEST) if (target / MANIFEST).is_file() else None
    return manifest if isinstance(manifest, dict) else {}


def _written(folder: Path) -> set[str]:
    """The names in a filled folder. A store is one name, but users may add to a plain subfolder."""
    inner = (path for path in folder.glob("*/*") if path.parent.suffix != ".zarr")
    return _entries(folder, (path.relative_to(folder).as_posix() for path in inner))


def _sort_out(target: Path, folder: Path) -> tuple[set[str], set[str]]:
    """Return the names just written, and those of the user's own files, which must differ from them."""
    written = _written(folder)
    earlier = written_earlier(target)
    theirs = _entries(target, written | earlier) - earlier
    if clashes := theirs & (written | _entries(folder)):
        raise InputError(f"{listing(clashes)} in {target} was not written by spatialmodel. Move it.")
    return written, theirs

"""An output folder that is replaced whole, and only if this package wrote it."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..core.errors import InputError
from ..core.staging import staged
from .files import PathLike, read_json

MANIFEST = ".spatialmodel.json"
ZARR_METADATA = ("zarr.json", ".zgroup", ".zattrs", ".zmetadata", "zmetadata")


@contextmanager
def output_folder(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Yield an empty folder to fill, which takes the place of `path` if the block ends well.

    Enter it before the long work: that is when `path` is checked. `path` may be new, empty or an
    earlier output. Files that the user added to an earlier output are kept.

    Parameters
    ----------
    path
        The output folder.
    inputs
        The files being read, none of which may be replaced.
    """
    target = Path(path).expanduser().resolve()
    sources = [Path(source).expanduser().resolve() for source in inputs if source is not None]
    with staged(target) as folder:
        _check_inputs(target, _written_earlier(target), sources)
        folder.mkdir()
        yield folder
        written = sorted(entry.name for entry in folder.iterdir())
        (folder / MANIFEST).write_text(json.dumps({"format_version": 1, "written": written}))
        _carry_over(target, _written_earlier(target), folder)


def _written_earlier(target: Path) -> set[str]:
    if not target.exists():
        return set()
    if not target.is_dir():
        raise InputError(f"{target} is a file, not a folder. Choose another output folder.")
    if Path.cwd().is_relative_to(target):
        raise InputError(f"{target} holds the working directory. Choose a folder inside it.")
    if os.path.ismount(target) or not os.access(target, os.W_OK):
        raise InputError(f"{target} is read-only or a mount point. Choose another output folder.")
    if not any(target.iterdir()):
        return set()
    manifest = read_json(target / MANIFEST) if (target / MANIFEST).is_file() else None
    if not isinstance(manifest, dict) or "written" not in manifest:
        raise InputError(
            f"{target} holds files that spatialmodel did not write. Choose a new or empty folder."
        )
    return {MANIFEST, *manifest["written"]}


def _check_inputs(target: Path, ours: set[str], sources: list[Path]) -> None:
    for source in sources:
        if any(source.is_relative_to(target / name) for name in ours):
            raise InputError(f"The output would replace the input {source}. Choose another folder.")


def _carry_over(target: Path, ours: set[str], folder: Path) -> None:
    """Give the new folder the user's own files. They are not moved, so a failure loses none."""
    for entry in target.iterdir() if target.exists() else ():
        if entry.name in ours:
            continue
        copy = folder / entry.name
        if copy.exists():
            raise InputError(f"{entry} was not written by spatialmodel. Move it, and run again.")
        duplicate(entry, copy)


def duplicate(source: Path, copy: Path) -> None:
    """Repeat a file, link or folder elsewhere, through hard links where that is safe."""
    if source.is_symlink():
        copy.symlink_to(source.readlink())
    elif source.is_dir():
        shutil.copytree(source, copy, symlinks=True, copy_function=_link_or_copy)
    else:
        _link_or_copy(source, copy)


def _link_or_copy(source: PathLike, copy: PathLike) -> None:
    # zarr may rewrite its metadata in place, which a link would pass on to the earlier store.
    if Path(source).name not in ZARR_METADATA:
        with suppress(OSError):  # Some file systems have no hard links.
            os.link(source, copy)
            return
    shutil.copy2(source, copy)

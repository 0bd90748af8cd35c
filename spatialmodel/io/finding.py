"""Decide which reader reads a path, and which samples lie there."""

import dataclasses
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import InputError, listing
from ..core.registry import components, resolve
from .files import PathLike, is_zarr, reading
from .reader import Reader
from .samples import archives_in

# As in patient/outs/binned_outputs, or experiment/region_0.
_DEEPEST = 2


class Found(NamedTuple):
    """One sample's file, and the reader for it."""

    reader: Reader
    path: Path


def find_samples(path: PathLike, *, reader: Any = None, bin_size: float | None = None) -> dict[str, Path]:
    """List the samples at a path without reading them, by asking every registered `sm.Reader`.

    Each file can be given to `sm.read` by itself. Nothing is written.

    Parameters
    ----------
    path
        A file or a folder, such as a GEO series.
    reader, bin_size
        As for `sm.read`.

    Returns
    -------
    Each sample's name and main file. The name of a sample that is alone may be empty.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for sample in ("GSM1", "GSM2"):
    ...         pathlib.Path(folder, f"{sample}_cell_by_gene.csv").touch()
    ...     list(sm.io.find_samples(folder))
    ['GSM1', 'GSM2']
    """
    return {name: found.path for name, found in find(path, reader, {"bin_size": bin_size}).items()}


def find(path: PathLike, reader: Any, settings: Mapping[str, Any]) -> dict[str, Found]:
    """Ask one reader, or all. Each gets those of `settings` that it has a field for."""
    if reader is None:
        readers = [entry.cls() for entry in components() if entry.kind == Reader.kind]
    else:
        readers = [resolve(reader, Reader)]
    given = {name: value for name, value in settings.items() if value is not None}
    configured = [_with_settings(each, given) for each in readers]
    with reading(path, "spatial data") as place:
        # Lazy arrays outlive a change of folder, after which zarr would read zeros.
        place = place.absolute()
        found = _search(place, configured, "locations" in given, _DEEPEST)
    if found:
        return found
    if reader is not None and place.is_file():
        return {"": Found(configured[0], place)}
    names = listing((each.name for each in configured), most=30)
    archives = archives_in(place)
    hint = f"Unpack {listing(archives, 2)} first" if archives else "For a table of counts, give its own path"
    raise InputError(f"{path} is not a zarr store, and holds no sample for the readers {names}. {hint}.")


def takes(reader: Any, setting: str) -> bool:
    """Whether a reader has a field of this name."""
    return dataclasses.is_dataclass(reader) and setting in {
        field.name for field in dataclasses.fields(reader)
    }


def _with_settings(reader: Any, settings: Mapping[str, Any]) -> Reader:
    own = {name: value for name, value in settings.items() if takes(reader, name)}
    return dataclasses.replace(reader, **own) if own else reader


def _search(path: Path, readers: list[Reader], has_locations: bool, depth: int) -> dict[str, Found]:
    if found := _ask(path, readers, has_locations):
        return found
    if depth == 0 or not path.is_dir():
        return {}
    if (path / "outs").is_dir():
        return _search(path / "outs", readers, has_locations, depth)
    for folder in sorted(path.glob("[!.]*")):
        # A store beside a platform's files is someone's result, not one more sample.
        if folder.is_dir() and not is_zarr(folder):
            inner = _search(folder, readers, has_locations, depth - 1)
            found |= {
                folder.name if len(inner) == 1 else f"{folder.name}-{name}": inner[name] for name in inner
            }
    return found


def _ask(path: Path, readers: list[Reader], has_locations: bool) -> dict[str, Found]:
    def turn(reader: Reader) -> tuple[bool, bool]:
        return has_locations and not takes(reader, "locations"), reader.is_fallback

    found: dict[str, Found] = {}
    for _, equals in groupby(sorted(readers, key=turn), turn):
        for reader in equals:
            for name, file in reader.find(path).items():
                if name in found:
                    raise InputError(
                        f"The readers {found[name].reader.name!r} and {reader.name!r} both recognise {path}. "
                        "Choose one with reader (--reader)."
                    )
                found[name] = Found(reader, Path(file))
        if found:
            break
    return dict(sorted(found.items()))

"""Names that a store accepts. Each becomes a path in it, so a bad one fails only when it is saved."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..core.errors import listing
from ..data.genes import unique_names
from ..results.notes import tell

if TYPE_CHECKING:
    from anndata import AnnData

Renaming = Callable[[Iterable[Any]], list[str]]
_MAPPINGS = ("obsm", "varm", "obsp", "varp", "layers", "uns")


def element_names(names: Iterable[Any]) -> list[str]:
    """Names that a SpatialData accepts and keeps apart, even on a disk that ignores case."""
    from spatialdata import sanitize_name

    valid = [sanitize_name(str(name)) for name in names]
    lower = unique_names([name.lower() for name in valid])
    return [name + unique[len(name) :].replace("#", "_") for name, unique in zip(valid, lower, strict=True)]


def without_slashes(names: Iterable[Any]) -> list[str]:
    """Names that an h5ad file accepts."""
    return list(unique_names([str(name).replace("/", "_") or "unnamed" for name in names]))


def shallow_copy(table: AnnData) -> AnnData:
    """A table that shares the matrices of `table`, since the libraries' writers change what they write."""
    from anndata import AnnData

    table = table.to_memory() if table.isbacked else table.copy() if table.is_view else table
    parts = {slot: {k: v for k, v in getattr(table, slot).items() if k is not None} for slot in _MAPPINGS}
    raw = (
        None if table.raw is None else {"X": table.raw.X, "var": table.raw.var.copy(), "varm": table.raw.varm}
    )
    return AnnData(table.X, table.obs.copy(), table.var.copy(), raw=raw, **parts)


def storable(table: AnnData, rename: Renaming = element_names) -> AnnData:
    """A shallow copy whose columns and keys can be saved. Any new names are reported."""
    copy = shallow_copy(table)
    renamed: dict[Any, str] = {}
    for frame in (copy.obs, copy.var):
        changes = _changes(frame.columns, rename)
        frame.columns = frame.rename(columns=changes).columns
        renamed |= changes
    for slot in _MAPPINGS:
        mapping = getattr(copy, slot)
        changes = _changes([key for key in mapping if key is not None], rename)
        mapping.update({new: mapping.pop(old) for old, new in changes.items()})
        renamed |= changes
    for mapping in (copy.obsm, copy.varm):
        for key, value in list(mapping.items()):
            if isinstance(value, pd.DataFrame) and (changes := _changes(value.columns, without_slashes)):
                mapping[key] = value.rename(columns=changes)
                renamed |= changes
    if renamed:
        tell(f"A store cannot hold the names {listing(renamed)}. They became {listing(renamed.values())}.")
    return copy


def _changes(names: Iterable[Any], rename: Renaming) -> dict[Any, str]:
    # Names that are valid already come first, and so keep their spelling.
    ordered = sorted(names, key=lambda name: rename([name]) != [name])
    return {old: new for old, new in zip(ordered, rename(ordered), strict=True) if old != new}

"""Replace a SpatialData store as a whole, so that its elements and its index of them change together."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import zarr
from anndata import AnnData
from anndata.io import read_elem, write_elem

from ...core.errors import InputError
from ...core.staging import ZARR_METADATA, duplicate, gathered, staged
from ...results.slots import stored_keys
from ..files import one_line, reading
from ..names import shallow_copy
from . import opening
from .chunks import record_chunks
from .origin import came_from

_KINDS = (*opening.SPATIAL_KINDS, "tables")


def write_mode(data: Any, target: Path) -> Literal["create", "update", "replace"]:
    """Say what writing `data` does to `target`, and refuse to touch what is neither ours nor its source."""
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return "create"
    with reading(target, "a store to replace"):
        if opening.is_spatialdata(target):
            if getattr(data, "path", None) and Path(data.path).resolve() == target:
                return "update"
            if _root(target).attrs.get("spatialdata_attrs", {}).get("written_by") == "spatialmodel":
                return "replace"
            if not isinstance(data, AnnData) and _has_same_tables(data, target):
                return "update"
    raise not_ours(target)


def not_ours(target: Path) -> InputError:
    return InputError(
        f"{target} exists, and neither did spatialmodel write it nor do these data come from it. "
        "Choose another path, or delete it."
    )


def replace_store(sdata: Any, target: Path, *, update: bool) -> None:
    """Write `sdata` as the store at `target`. An update keeps the stored elements that `sdata` lacks.

    Its tables must be shallow copies, since they lose their results.
    """
    formats = _formats_of(target) if update else None
    with staged(target) as new, refusals(target):
        results = {name: _take_results(table) for name, table in sdata.tables.items()}
        sdata.write(new, consolidate_metadata=False, update_sdata_path=False, sdata_formats=formats)
        if lost := set(sdata.tables) - set(opening.lazy_spatialdata(new).tables):
            raise ValueError(f"the tables {sorted(lost)} could not be read back")
        for name, slots in results.items():
            _add_results(slots, new / "tables" / name)
        for group in [*opening.stored_tables(new, "r+").values(), *opening.stored_rasters(new, "r+")]:
            record_chunks(new, group)
        attributes = _root(new).attrs.asdict()
        if update:
            earlier = _root(target).attrs.asdict()
            attributes = earlier | attributes
            attributes["spatialdata_attrs"] = earlier.get(
                "spatialdata_attrs", attributes["spatialdata_attrs"]
            )
        else:
            attributes["spatialdata_attrs"]["written_by"] = "spatialmodel"
        _root(new, "r+").attrs.put(attributes)
        if target.exists():
            _carry_over(target, new, elements=update)
        zarr.consolidate_metadata(new)


def _take_results(table: AnnData) -> dict[str, dict[str, Any]]:
    """Take out the entries that make hundreds of small arrays: one for each column."""
    slots = {}
    for slot in ("obsm", "varm"):
        entries = getattr(table, slot)
        frames = [key for key, value in entries.items() if isinstance(value, pd.DataFrame)]
        slots[slot] = {key: entries.pop(key) for key in frames}
    return slots | {"uns": {key: table.uns.pop(key) for key in stored_keys(table)}}


def _add_results(slots: dict[str, dict[str, Any]], table: Path) -> None:
    for slot, entries in slots.items():
        stored = _root(table / slot)
        with gathered(table / slot) as store:
            group = zarr.create_group(
                store, zarr_format=stored.metadata.zarr_format, attributes=stored.attrs.asdict()
            )
            for key, value in entries.items():
                write_elem(group, key, value)
                read_elem(group[key])  # What cannot be read must not replace the earlier store.


@contextmanager
def refusals(target: Path) -> Iterator[None]:
    """Report in one line what the libraries cannot save."""
    try:
        yield
    except (InputError, OSError):
        raise
    except Exception as error:
        raise InputError(f"Cannot write {target}: {one_line(error)}") from error


def reopen_counts(table: AnnData, stored: Any) -> None:
    """Point lazy matrices at what was just written, since the file that they read may be the one replaced."""
    if hasattr(table.X, "dask"):
        table.X = opening.lazy_matrix(stored["X"])
    for name, layer in list(table.layers.items()):
        if hasattr(layer, "dask") and name in list(stored["layers"]):
            table.layers[name] = opening.lazy_matrix(stored["layers"][name])
    if table.raw is not None and hasattr(table.raw.X, "dask"):
        table.raw = AnnData(
            opening.lazy_matrix(stored["raw/X"]), var=table.raw.var, varm=dict(table.raw.varm)
        )


def reopen_elements(sdata: Any, target: Path) -> None:
    """Do the same for images, labels and points, which are always lazy."""
    from spatialdata import read_zarr

    kinds = ("images", "labels", "points")
    stored = read_zarr(target, selection=kinds)
    for kind in kinds:
        for name in list(getattr(sdata, kind)):
            getattr(sdata, kind)[name] = stored[name]


def _root(store: Path, mode: Literal["r", "r+"] = "r") -> Any:
    return zarr.open_group(store, mode=mode, use_consolidated=False)


def _has_same_tables(sdata: Any, target: Path) -> bool:
    pairs = [
        (sdata.tables[name], opening.lazy_table(group))
        for name, group in opening.stored_tables(target).items()
        if name in sdata.tables
    ]
    return bool(pairs) and all(
        table.shape == stored.shape and came_from(shallow_copy(table), stored) for table, stored in pairs
    )


def _formats_of(store: Path) -> list[Any] | None:
    """A zarr 3 element inside a zarr 2 store would vanish without an error."""
    from spatialdata._io.format import SpatialDataContainerFormatV01

    return [SpatialDataContainerFormatV01()] if _root(store).metadata.zarr_format == 2 else None


def _carry_over(earlier: Path, new: Path, *, elements: bool) -> None:
    """Keep the user's own files, and with `elements` those that the new store lacks."""
    for entry in earlier.iterdir():
        copy = new / entry.name
        if entry.name in ZARR_METADATA or (entry.name in _KINDS and not elements):
            continue
        if not copy.exists():
            duplicate(entry, copy)
            continue
        for element in entry.iterdir():
            if not (copy / element.name).exists():
                duplicate(element, copy / element.name)

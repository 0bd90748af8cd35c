"""Write one store from many parts, each of which any process can write by itself.

`lay_out` makes the store with empty arrays. `write_rows` writes the chunks that lie wholly within one part,
into a folder of its own. `close` gathers those, and writes the chunks that parts share.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import zarr
from anndata import AnnData
from anndata.io import write_elem

from ...core.staging import duplicate
from . import opening
from .chunks import record_chunks
from .writing import write

_CHUNK_VALUES = 2**18
#: Far fewer than a large section has, so that few of its rows lie in shared chunks.
_CHUNK_ROWS = 2**15


class Extent(NamedTuple):
    """What a part takes up in the store. Places are paths in its table."""

    n_rows: int
    n_entries: dict[str, int]
    categories: dict[str, pd.Index]

    @classmethod
    def of(cls, table: AnnData) -> "Extent":
        places = _by_location(table)
        n_entries = {
            place: int(value.nnz if sp.issparse(value) else np.count_nonzero(value))
            for place, value in places.items()
            if value.ndim == 2
        }
        labels = {place: value for place, value in places.items() if value.dtype == "category"}
        return cls(
            table.n_obs, n_entries, {place: pd.Categorical(own).categories for place, own in labels.items()}
        )


class Stack(NamedTuple):
    """Where each part goes in a store."""

    #: The table's name, and AnnData's encoding of each of its places by location.
    name: str
    encodings: dict[str, str]
    #: The length of each of their arrays, and of its chunks.
    lengths: dict[str, tuple[int, int]]
    categories: dict[str, pd.Index]
    #: Each part's first row, and its first entry in each sparse matrix.
    first_rows: np.ndarray
    first_entries: dict[str, np.ndarray]


class Piece(NamedTuple):
    """Some rows of one array."""

    array: str
    start: int
    values: np.ndarray


def lay_out(
    template: AnnData,
    name: str,
    attrs: Mapping[str, Any],
    extents: Sequence[Extent],
    elements: Iterable[Path],
    path: Path,
) -> Stack:
    """Write a SpatialData store whose table has room for the rows of all parts, in order.

    Parameters
    ----------
    template
        A row of each region. It gives the table's layout, and all that is not by location.
    name, attrs
        The table's name, and the `attrs` of the SpatialData.
    extents
        Those of the parts. A part that lacks a place has no entries there, and the template's categories.
    elements
        The folders of other stores' elements, which go in as they are. The first of each name counts.
    path
        The new store.
    """
    from spatialdata import SpatialData

    template = _with_sparse_counts(template)
    if annotated := template.uns.get("spatialdata_attrs"):
        annotated["region"] = template.obs[annotated["region_key"]].unique().tolist()
    with opening.quiet_libraries():
        write(SpatialData(tables={name: template}, attrs=dict(attrs)), path)
        _link(elements, path)
        table: Any = zarr.open_group(path / "tables" / name, mode="r+", use_consolidated=False)
        stack = Stack(name, {}, {}, {}, np.cumsum([0, *(extent.n_rows for extent in extents)]), {})
        for place, value in _by_location(template).items():
            _make_room(stack, table, place, value, extents)
        if annotated:  # The template may lack some.
            table.attrs["region"] = stack.categories[f"obs/{annotated['region_key']}"].tolist()
            write_elem(table["uns/spatialdata_attrs"], "region", table.attrs["region"])
    return stack


def write_rows(stack: Stack, store: Path, part: int, table: AnnData, folder: Path) -> list[Piece]:
    """Write a part's own chunks of the store that was laid out to `folder`, and return the rest."""
    rest = []
    for piece in _pieces(stack, part, table):
        (folder / piece.array).mkdir(parents=True)
        duplicate(
            store / "tables" / stack.name / piece.array / "zarr.json", folder / piece.array / "zarr.json"
        )
        rest += _write_whole_chunks(stack, folder, piece)
    return rest


def close(stack: Stack, store: Path, folders: Iterable[Path], rest: Iterable[Piece]) -> None:
    """Complete a store that was laid out, from what `write_rows` wrote and returned for each part in turn."""
    table = store / "tables" / stack.name
    for folder in folders:
        duplicate(folder, table)
    waiting: dict[str, Piece] = {}
    for piece in rest:
        if (earlier := waiting.pop(piece.array, None)) is not None:
            piece = earlier._replace(values=np.concatenate([earlier.values, piece.values]))
        waiting |= {own.array: own for own in _write_whole_chunks(stack, table, piece)}
    if waiting:
        raise ValueError(f"The parts do not fill {sorted(waiting)}.")
    with opening.quiet_libraries():
        record_chunks(table, zarr.open_group(table, mode="r+", use_consolidated=False))
        zarr.consolidate_metadata(store)


def link_elements(stores: Mapping[str, Path], path: Path) -> None:
    """Give the store at `path` each named element of another store."""
    if stores:
        _link([own for name, store in stores.items() for own in elements_in(store) if own.name == name], path)
        zarr.consolidate_metadata(path)


def elements_in(store: Path, kinds: Iterable[str] = opening.SPATIAL_KINDS) -> list[Path]:
    """The folders of a store's elements. One that does not exist has none."""
    return [entry for kind in kinds for entry in sorted((store / kind).glob("*")) if entry.is_dir()]


def _link(elements: Iterable[Path], path: Path) -> None:
    for entry in (entry for element in elements for entry in (element.with_name("zarr.json"), element)):
        if not (copy := path / entry.parent.name / entry.name).exists():
            copy.parent.mkdir(exist_ok=True)
            duplicate(entry, copy)


def _with_sparse_counts(template: AnnData) -> AnnData:
    template = template.copy()
    template.X = None if template.X is None else sp.csr_matrix(template.X)
    for layer in filter(None, list(template.layers)):  # Newer versions of anndata list X under None.
        template.layers[layer] = sp.csr_matrix(template.layers[layer])
    if template.raw is not None:
        template.raw = AnnData(sp.csr_matrix(template.raw.X), var=template.raw.var)
    return template


def _by_location(table: AnnData) -> dict[str, Any]:
    """Every array of a table that has a row for each location, by its path in a store."""
    slots = {"obs": table.obs} | ({} if table.X is None else {"X": table.X})
    slots |= {} if table.raw is None else {"raw/X": table.raw.X}
    for slot in ("layers", "obsm", "obsp"):
        slots |= {f"{slot}/{key}": value for key, value in getattr(table, slot).items() if key is not None}
    parts = {}
    for name, value in slots.items():
        if isinstance(value, pd.DataFrame):
            parts[f"{name}/{value.index.name or '_index'}"] = value.index
            parts |= {f"{name}/{column}": values for column, values in value.items()}
        else:
            parts[name] = value
    return parts


def _make_room(stack: Stack, table: Any, place: str, value: Any, extents: Sequence[Extent]) -> None:
    """Replace the template's arrays at one place by empty ones of full length."""
    group = table[place]
    encoding = stack.encodings[place] = group.attrs["encoding-type"]
    n_rows = int(stack.first_rows[-1])

    def empty(array: str, length: int, dtype: Any = None, most_rows: int = _CHUNK_ROWS) -> None:
        earlier = table[array]
        row = earlier.shape[1:]
        step = int(np.clip(_CHUNK_VALUES // max(math.prod(row), 1), 1, most_rows))
        stack.lengths[array] = length, step
        table.create_array(
            array,
            shape=(length, *row),
            chunks=(step, *(max(size, 1) for size in row)),
            dtype=str if earlier.dtype.kind in "OTU" else dtype or earlier.dtype,
            compressors=earlier.compressors,
            attributes=earlier.attrs.asdict(),
            overwrite=True,
        )

    if encoding == "csr_matrix":
        stack.first_entries[place] = np.cumsum([0, *(extent.n_entries.get(place, 0) for extent in extents)])
        n_entries = int(stack.first_entries[place][-1])
        empty(f"{place}/data", n_entries, None, _CHUNK_VALUES)
        empty(f"{place}/indices", n_entries, np.int32, _CHUNK_VALUES)
        # SciPy needs both indices of one type.
        empty(f"{place}/indptr", n_rows + 1, np.int32 if n_entries <= np.iinfo(np.int32).max else np.int64)
        group.attrs["shape"] = [n_rows, n_rows if place.startswith("obsp/") else group.attrs["shape"][1]]
    elif encoding == "categorical":
        listed = [extent.categories.get(place, pd.Categorical(value).categories) for extent in extents]
        categories = pd.Index(np.concatenate([own.to_numpy(object) for own in listed]), object).unique()
        stack.categories[place] = categories
        write_elem(group, "categories", categories.infer_objects().to_numpy())
        empty(f"{place}/codes", n_rows, np.int32)
    elif encoding.startswith("nullable"):
        empty(f"{place}/values", n_rows)
        empty(f"{place}/mask", n_rows)
    else:
        empty(place, n_rows)


def _pieces(stack: Stack, part: int, table: AnnData) -> Iterator[Piece]:
    """A part's rows of each array, in AnnData's own encoding."""
    row = int(stack.first_rows[part])
    values = _by_location(table)
    for place, encoding in stack.encodings.items():
        value = values[place]
        if encoding == "csr_matrix":
            matrix = sp.csr_array(value)
            entry = int(stack.first_entries[place][part])
            shift = row if place.startswith("obsp/") else 0
            # The part before has written where this one's first row begins.
            first = int(part > 0)
            yield Piece(f"{place}/data", entry, matrix.data)
            yield Piece(f"{place}/indices", entry, matrix.indices + shift if shift else matrix.indices)
            yield Piece(f"{place}/indptr", row + first, matrix.indptr[first:].astype(np.int64) + entry)
        elif encoding == "categorical":
            labels = pd.Categorical(value)
            codes = np.r_[stack.categories[place].get_indexer(labels.categories), -1]
            yield Piece(f"{place}/codes", row, codes[labels.codes])
        elif encoding.startswith("nullable") or "string" in encoding:
            missing = np.asarray(pd.isna(value))
            filled = np.where(missing, "" if "string" in encoding else 0, np.asarray(value, object))
            if encoding.startswith("nullable"):
                yield Piece(f"{place}/mask", row, missing)
            yield Piece(f"{place}/values" if encoding.startswith("nullable") else place, row, filled)
        else:
            yield Piece(place, row, np.asarray(value))


def _write_whole_chunks(stack: Stack, table: Path, piece: Piece) -> list[Piece]:
    """Return the ends of a piece that fill no chunk."""
    length, step = stack.lengths[piece.array]
    stop = piece.start + len(piece.values)
    first = min(-(-piece.start // step) * step, stop)
    last = stop if stop == length else max(stop // step * step, first)
    before, whole, after = np.split(piece.values, [first - piece.start, last - piece.start])
    if len(whole):
        array = zarr.open_array(table / piece.array, mode="r+")
        array[first:last] = whole.astype(array.dtype, copy=False)
    ends = piece._replace(values=before), piece._replace(start=last, values=after)
    return [end for end in ends if len(end.values)]

"""Write one store from many sections, holding only one of them at a time."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import zarr
from anndata import AnnData
from anndata.io import write_elem

from ...core.staging import duplicate
from ...data.counts import Counts
from ...data.tissue import PART_KEY
from ..gene_union import locate
from ..merging import raw_of, with_columns
from . import opening
from .chunks import record_chunks
from .writing import write

_CHUNK_VALUES = 2**18
_CHUNK_TEXTS = 2**16


def conform(table: AnnData, template: AnnData) -> AnnData:
    """Give a section the genes, columns and unstructured entries of the cohort's `template`."""
    positions = locate(table.var, template.var)
    obsm = {}
    for key, model in template.obsm.items():
        obsm[key] = table.obsm[key] if key in table.obsm else blank_like(model, table.obs_names)
        if isinstance(model, pd.DataFrame):
            obsm[key] = obsm[key].reindex(columns=model.columns, fill_value=0)
    layers = {
        name: _moved(table.layers[name], positions, template.n_vars)
        for name in template.layers
        if name is not None
    }
    raw = None
    if template.raw is not None:
        own = raw_of(table)
        raw = {
            "X": _moved(own.X, locate(own.var, template.raw.var), template.raw.n_vars),
            "var": template.raw.var,
        }
    return AnnData(
        None if template.X is None else _moved(table.X, positions, template.n_vars),
        with_columns(table.obs, template.obs.dtypes),
        template.var.copy(),
        {**template.uns, **{key: table.uns[key] for key in ("spatialdata_attrs", PART_KEY)}},
        obsm=obsm,
        varm=dict(template.varm),
        layers=layers,
        raw=raw,
    )


def blank_like(entry: Any, ids: pd.Index) -> Any:
    """An entry of `obsm` with the columns of `entry`, and no value for any of `ids`."""
    values = np.full((len(ids), entry.shape[1]), np.nan, np.float32)
    return pd.DataFrame(values, ids, entry.columns) if isinstance(entry, pd.DataFrame) else values


def _moved(matrix: Any, positions: np.ndarray, n_columns: int) -> Any:
    """Put each column at its position among `n_columns`. The others are zeros."""
    if np.array_equal(positions, np.arange(n_columns)):
        return matrix
    present = np.flatnonzero(positions >= 0)
    ones = np.ones(len(present), np.float32)
    move = sp.csr_array((ones, (present, positions[present])), shape=(len(positions), n_columns))
    return sp.csr_matrix(sp.vstack([block @ move for _, block in Counts.of(matrix).blocks()]))


def write_stacked(
    template: AnnData,
    name: str,
    attrs: Mapping[str, Any],
    tables: Iterable[AnnData],
    elements: Iterable[Path],
    path: Path,
) -> None:
    """Write a SpatialData store whose table has the rows of all `tables`, in order.

    Parameters
    ----------
    template
        A row of each region. It gives the table's layout, and all that is not by location.
    name, attrs
        The table's name, and the `attrs` of the SpatialData.
    tables
        The sections, each with every slot of `template`.
    elements
        The folders of other stores' elements, which go in as they are. The first of each name counts.
    path
        The new store.
    """
    from spatialdata import SpatialData

    template = template.copy()
    if annotated := template.uns.get("spatialdata_attrs"):
        annotated["region"] = template.obs[annotated["region_key"]].unique().tolist()
    template.X = None if template.X is None else sp.csr_matrix(template.X)
    for layer in filter(None, list(template.layers)):  # Newer versions of anndata list X under None.
        template.layers[layer] = sp.csr_matrix(template.layers[layer])
    if template.raw is not None:
        template.raw = AnnData(sp.csr_matrix(template.raw.X), var=template.raw.var)
    with opening.quiet_libraries():
        write(SpatialData(tables={name: template}, attrs=dict(attrs)), path)
        _link(elements, path)
        group: Any = zarr.open_group(path / "tables" / name, mode="r+", use_consolidated=False)
        stacks = {place: _Stack(group, place) for place in _by_location(template)}
        for table in tables:
            parts = _by_location(table)
            for place, stack in stacks.items():
                stack.append(parts[place])
            del table, parts  # The next section is read before the loop lets go of this one.
        for stack in stacks.values():
            stack.finish()
        if annotated:  # The template may lack some.
            group.attrs["region"] = stacks[f"obs/{annotated['region_key']}"].categories.tolist()
            write_elem(group["uns/spatialdata_attrs"], "region", group.attrs["region"])
        zarr.consolidate_metadata(path)
        record_chunks(path, opening.stored_tables(path, "r+")[name])
        zarr.consolidate_metadata(path)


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


class _Stack:
    """One stored element, emptied of the template's rows, which grows in AnnData's own encoding."""

    def __init__(self, table: Any, name: str) -> None:
        self.name = name
        self.group = table[name]
        self.encoding = self.group.attrs["encoding-type"]
        self.n_rows = 0
        self.categories = pd.Index([], dtype=object)
        self.arrays: Mapping[str, _Rows]
        if self.encoding == "csr_matrix":
            types = {"data": None, "indices": np.int32, "indptr": np.int64}
            self.arrays = {part: _Rows(self.group, part, dtype) for part, dtype in types.items()}
            self.arrays["indptr"].append(np.zeros(1, np.int64))
        elif self.encoding == "categorical":
            self.arrays = {"codes": _Rows(self.group, "codes", np.int32)}
        elif self.encoding.startswith("nullable"):
            self.arrays = {part: _Rows(self.group, part) for part in ("values", "mask")}
        else:
            self.arrays = {"values": _Rows(table, name)}

    def append(self, value: Any) -> None:
        if self.encoding == "csr_matrix":
            matrix = sp.csr_array(value)
            shift = self.n_rows if self.name.startswith("obsp/") else 0
            ends = matrix.indptr[1:].astype(np.int64) + len(self.arrays["data"])
            parts = {"data": matrix.data, "indices": matrix.indices + shift if shift else matrix.indices}
            parts["indptr"] = ends
        elif self.encoding == "categorical":
            labels = pd.Categorical(value)
            self.categories = self.categories.append(labels.categories.astype(object)).unique()
            parts = {"codes": np.r_[self.categories.get_indexer(labels.categories), -1][labels.codes]}
        elif "mask" in self.arrays or "string" in self.encoding:
            missing = np.asarray(pd.isna(value))
            filled = np.where(missing, "" if "string" in self.encoding else 0, np.asarray(value, object))
            parts = {"values": filled, "mask": missing}
        else:
            parts = {"values": np.asarray(value)}
        for part, array in self.arrays.items():
            array.append(parts[part])
        self.n_rows += value.shape[0]

    def finish(self) -> None:
        for array in self.arrays.values():
            array.finish()
        if self.encoding == "csr_matrix":
            n_columns = self.n_rows if self.name.startswith("obsp/") else self.group.attrs["shape"][1]
            self.group.attrs["shape"] = [self.n_rows, n_columns]
            if len(self.arrays["data"]) <= np.iinfo(np.int32).max:  # SciPy needs both indices of one type.
                ends = self.group["indptr"][:]
                narrow = _Rows(self.group, "indptr", np.int32)
                narrow.append(ends)
                narrow.finish()
        elif self.encoding == "categorical":
            write_elem(self.group, "categories", self.categories.infer_objects().to_numpy())


class _Rows:
    """Takes the place of a stored array, with none of its rows. It writes whole chunks only, each once."""

    def __init__(self, group: Any, name: str, dtype: Any = None) -> None:
        earlier = group[name]
        row = earlier.shape[1:]
        is_text = earlier.dtype.kind in "OTU"
        self.step = max((_CHUNK_TEXTS if is_text else _CHUNK_VALUES) // max(math.prod(row), 1), 1)
        self.array = group.create_array(
            name,
            shape=(0, *row),
            chunks=(self.step, *(max(size, 1) for size in row)),
            dtype=str if is_text else dtype or earlier.dtype,
            compressors=earlier.compressors,
            attributes=earlier.attrs.asdict(),
            overwrite=True,
        )
        self.waiting = np.empty((0, *row), self.array.dtype)

    def __len__(self) -> int:
        return int(self.array.shape[0]) + len(self.waiting)

    def append(self, values: np.ndarray) -> None:
        values = np.concatenate([self.waiting, values.astype(self.waiting.dtype, copy=False)])
        n_whole = len(values) // self.step * self.step
        if n_whole:
            self.array.append(values[:n_whole])
        self.waiting = values[n_whole:].copy()

    def finish(self) -> None:
        if len(self.waiting):
            self.array.append(self.waiting)

"""Notice a zarr table or image that was copied in part: zarr reads a missing chunk file as zeros.

Zarr also leaves out a chunk that holds only zeros. So a missing file is a loss only where the array's
record of its chunks says so, or where zeros are impossible.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ...core.errors import InputError

_RECORD = "spatialmodel_stored_chunks"
_COUNTS = re.compile(r"(X|raw/X|layers/[^/]+)/(data|indices|indptr)")


def record_chunks(store: Path, table: Any) -> None:
    """Note in each array of a group just written how many chunk files it has."""
    for _, array in _arrays(table):
        array.attrs[_RECORD] = int(_present(store, array).sum())


def require_chunks(store: Path, table: Any) -> None:
    """Refuse a stored table, or group of rasters, that has lost chunk files."""
    for name, array in _arrays(table):
        present = _present(store, array)
        if present.all():
            continue
        recorded = array.attrs.get(_RECORD)
        if _cannot_be_zeros(table, name, array, present) if recorded is None else present.sum() < recorded:
            raise InputError(f"{store} is incomplete: {array.path} lacks chunk files. Copy the store again.")


def _arrays(table: Any) -> Iterator[tuple[str, Any]]:
    return ((name, item) for name, item in table.members(max_depth=None) if isinstance(item, zarr.Array))


def _file_shape(array: Any) -> np.ndarray:
    return np.maximum(array.shards or array.chunks, 1).astype(int)


def _present(store: Path, array: Any) -> np.ndarray:
    """Whether each chunk, or shard of chunks, has its file."""
    present = np.zeros(-(-np.array(array.shape, int) // _file_shape(array)), bool)
    for index in np.ndindex(present.shape):
        present[index] = (store / array.path / array.metadata.encode_chunk_key(index)).is_file()
    return present


def _cannot_be_zeros(table: Any, name: str, array: Any, present: np.ndarray) -> bool:
    if name == "obsm/spatial" and array.ndim == 2:
        # A third coordinate may be zero throughout, and x or y along one row of a lattice.
        height, width = _file_shape(array)
        rows = np.minimum(height, array.shape[0] - height * np.arange(len(present)))
        most_at_zero = 1 if width > 1 else 2 * np.sqrt(array.shape[0])
        return bool((~present[rows > most_at_zero, : -(-2 // width)]).any())
    if not (match := _COUNTS.fullmatch(name)):
        axis = name.partition("/")[0]
        index = f"{axis}/{table[axis].attrs.get('_index')}"
        return axis in ("obs", "var") and name in (index, f"{index}/values") and array.dtype.kind not in "iu"
    if match[2] == "data":
        return True
    matrix = table[match[1]]
    ends = matrix["indptr"][:].astype(np.int64)
    if match[2] == "indptr":
        width = matrix.attrs["shape"][matrix.attrs["encoding-type"] == "csr_matrix"]
        sizes = np.diff(ends)
        return bool(ends[-1] != matrix["data"].shape[0] or sizes.min() < 0 or sizes.max() > width)
    # Only the first entry of a row can be in column zero.
    firsts = np.bincount(np.unique(ends[ends < ends[-1]]) // _file_shape(array)[0], minlength=len(present))
    entries = np.diff(np.minimum(np.arange(len(present) + 1) * _file_shape(array)[0], array.shape[0]))
    return bool((firsts < entries)[~present].any())

"""Read h5ad files and zarr stores, leaving counts that are too large for memory on disk."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import anndata
import h5py
import zarr
from anndata import AnnData

from ...core.limits import free_memory
from ...data.counts import BLOCK_ROWS, DENSE_CELLS, sparse_step
from ..files import is_zarr, unpacked
from .chunks import require_chunks

SPATIAL_KINDS = ("images", "labels", "points", "shapes")


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Allow what we do on purpose: keep repeated names, text columns and a store's zarr version."""
    logging.getLogger("ome_zarr.reader").addFilter(_is_news)
    with warnings.catch_warnings(), anndata.settings.override(allow_write_nullable_strings=True):
        for message in (
            "(Variable|Observation) names are not unique",
            "SpatialData is not stored in the most current format",
            "The table is annotating",
            "Call to deprecated class Scaler",  # by spatialdata, in ome-zarr
            "Consolidated metadata is currently not part",
            "Object at .* is not recognized as a component of a Zarr hierarchy",
            "Writing zarr v2 data will no longer be the default",
            "Writing to zarr v2 format is currently deprecated",
            "zarr v3 autosharding will be the default",
        ):
            warnings.filterwarnings("ignore", message)
        yield


def _is_news(record: logging.LogRecord) -> bool:
    """ome-zarr misses a parent image for all labels of a SpatialData, which stand beside the images."""
    return not record.getMessage().startswith("no parent found")


def is_spatialdata(path: Path) -> bool:
    """Whether `path` is a SpatialData store. Early ones have elements and no attribute to say so."""
    if not is_zarr(path):
        return False
    root = zarr.open_group(path, mode="r")
    return "spatialdata_attrs" in root.attrs or "tables" in root or "shapes" in root


def is_table(group: Any) -> bool:
    """Whether an HDF5 or zarr group is an AnnData."""
    return "obs" in group and "var" in group


def read_h5ad(path: Path, backed: bool | None) -> AnnData:
    """Read an h5ad file. `backed` None leaves the counts on disk only if they are too large."""
    with h5py.File(unpacked(path)) as file:
        if not is_table(file):
            raise ValueError("it holds neither an AnnData nor a 10x matrix")
        if path.suffix == ".gz":
            return anndata.io.read_elem(file)
        return lazy_table(file) if _stays_on_disk([file], backed) else anndata.read_h5ad(path)


def read_zarr(path: Path, backed: bool | None) -> Any:
    """Read a SpatialData or an AnnData store."""
    import spatialdata

    root = zarr.open_group(path, mode="r")
    if is_table(root):
        require_chunks(path, root)
        return lazy_table(root) if _stays_on_disk([root], backed) else anndata.read_zarr(path)
    if not is_spatialdata(path):
        raise ValueError("the store holds neither a SpatialData nor an AnnData")
    tables = stored_tables(path)
    for group in [*tables.values(), *stored_rasters(path)]:
        require_chunks(path, group)
    if not _stays_on_disk(list(tables.values()), backed):
        return spatialdata.read_zarr(path)
    return lazy_spatialdata(path)


def lazy_spatialdata(path: Path) -> Any:
    """Read a SpatialData store with its counts left on disk. Missing chunks go unnoticed here."""
    import spatialdata

    sdata = spatialdata.read_zarr(path, selection=SPATIAL_KINDS)
    for name, group in stored_tables(path).items():
        table = lazy_table(group)
        if "spatialdata_attrs" in table.uns:
            table.uns["spatialdata_attrs"]["region"] = group.attrs["region"]
        sdata.tables[name] = table
    return sdata


def stored_tables(path: Path, mode: Literal["r", "r+"] = "r") -> dict[str, Any]:
    """The groups of a SpatialData store's tables, by name."""
    root: Any = zarr.open_group(path, mode=mode)
    return dict(root["tables"].groups()) if "tables" in root else {}


def stored_rasters(path: Path, mode: Literal["r", "r+"] = "r") -> list[Any]:
    """The groups of a SpatialData store's images and labels."""
    root: Any = zarr.open_group(path, mode=mode)
    return [root[kind] for kind in ("images", "labels") if kind in root]


def lazy_table(group: Any) -> AnnData:
    """Read a table whose X, layers and raw are dask arrays."""
    eager = ("obs", "var", "obsm", "varm", "obsp", "varp", "uns")
    parts = {name: anndata.io.read_elem(group[name]) for name in eager if name in group}
    if "raw/X" in group:
        parts["raw"] = {"X": lazy_matrix(group["raw/X"]), "var": anndata.io.read_elem(group["raw/var"])}
    layers = {name: lazy_matrix(group["layers"][name]) for name in group.get("layers", ())}
    return AnnData(lazy_matrix(group["X"]) if "X" in group else None, layers=layers, **parts)


def lazy_matrix(matrix: Any) -> Any:
    """A stored matrix as a dask array, in the blocks of rows that the fits read."""
    is_dense = hasattr(matrix, "shape")
    n_rows, n_columns = map(int, matrix.shape if is_dense else matrix.attrs["shape"])
    if matrix.attrs.get("encoding-type") == "csc_matrix":
        chunks = n_rows, max(1, min(sparse_step(n_rows), n_columns))
    else:
        rows = DENSE_CELLS // max(n_columns, 1) if is_dense else BLOCK_ROWS
        chunks = max(1, min(rows, n_rows)), n_columns
    return anndata.experimental.read_elem_lazy(matrix, chunks=chunks)


def _stays_on_disk(tables: list[Any], backed: bool | None) -> bool:
    if backed is not None:
        return backed
    n_bytes = 0
    for table in tables:
        for name in ["X", "raw/X", *(f"layers/{layer}" for layer in table.get("layers", ()))]:
            if name in table:
                matrix = table[name]
                arrays = [matrix] if hasattr(matrix, "shape") else [matrix["data"], matrix["indices"]]
                n_bytes += sum(math.prod(array.shape or ()) * array.dtype.itemsize for array in arrays)
    # The fits need room for their own arrays too.
    return n_bytes > free_memory() / 4

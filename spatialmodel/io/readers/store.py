"""AnnData and SpatialData, in h5ad files and zarr stores."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import h5py

from ...core.errors import InputError
from ..files import PathLike, is_zarr
from ..matrices import is_matrix
from ..reader import Reader
from ..samples import samples_at
from ..text.locations import relocate

if TYPE_CHECKING:
    from anndata import AnnData
    from spatialdata import SpatialData


@dataclass(frozen=True)
class Store(Reader):
    """An h5ad file, or an AnnData or SpatialData zarr store, as it is.

    Parameters
    ----------
    locations
        A table of coordinates for an AnnData.
    backed
        Leave the counts on disk. By default they stay there if they would take a quarter of the free memory.
    """

    name: ClassVar[str] = "store"
    is_fallback: ClassVar[bool] = True
    locations: PathLike | None = None
    backed: bool | None = None

    def find(self, path: Path) -> Mapping[str, Path]:
        if is_zarr(path) or is_h5ad(path):
            return {"": path}
        return {name: file for name, file in samples_at(path, [r"\.h5ad"]).items() if name.startswith("GSM")}

    def read(self, path: Path) -> AnnData | SpatialData:
        from anndata import AnnData

        from ..stores.opening import read_h5ad, read_zarr

        data = read_zarr(path, self.backed) if path.is_dir() else read_h5ad(path, self.backed)
        if self.locations is not None:
            if not isinstance(data, AnnData):
                raise InputError(f"{path} is a SpatialData store, which has its own locations.")
            relocate(data, self.locations)
        return data


def is_h5ad(path: Path) -> bool:
    """Whether `path` is an HDF5 file that is no feature-barcode matrix, or is named like one."""
    is_named = path.name.endswith((".h5ad", ".h5", ".h5ad.gz"))
    return path.is_file() and (is_named or h5py.is_hdf5(path)) and not is_matrix(path)

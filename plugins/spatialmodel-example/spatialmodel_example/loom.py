"""A reader for loom files, in which osmFISH and EEL FISH are published."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import scipy.sparse as sp

import spatialmodel as sm


@dataclass(frozen=True)
class Loom(sm.Reader):
    """Cells from a loom file whose column attributes X and Y are their positions.

    Parameters
    ----------
    microns_per_unit
        The unit of X and Y, which the format does not record.
    """

    name: ClassVar[str] = "loom"
    microns_per_unit: float | None = None

    def find(self, path: Path) -> dict[str, Path]:
        files = sorted(path.glob("*.loom")) if path.is_dir() else [path]
        return {file.stem: file for file in files if file.suffix == ".loom"}

    def read(self, path: Path) -> Any:
        import anndata
        import h5py

        with h5py.File(path) as file:
            counts = sp.csr_matrix(file["matrix"][:].T)
            genes = file["row_attrs/Gene"].asstr()[:]
            cells = pd.DataFrame(
                {
                    name: column[:] if column.dtype.kind in "biuf" else column.asstr()[:]
                    for name, column in file["col_attrs"].items()
                    if column.ndim == 1
                }
            )
        if not {"CellID", "X", "Y"} <= set(cells.columns):
            raise sm.InputError(f"{path} needs the column attributes CellID, X and Y.")
        cells.index = pd.Index(cells.pop("CellID").astype(str).to_numpy())
        table = anndata.AnnData(counts, cells.drop(columns=["X", "Y"]), pd.DataFrame(index=genes))
        table.obsm["spatial"] = cells[["X", "Y"]].to_numpy(float)
        if self.microns_per_unit is not None:
            table.uns["microns_per_unit"] = self.microns_per_unit
        return table

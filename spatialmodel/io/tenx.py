"""Output folders of 10x Genomics: Space Ranger (Visium, Visium HD) and Xenium."""

import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp
from anndata import AnnData

from ..core.errors import InputError, listing
from ..core.tissue_elements import Picture
from .files import read_json, reading
from .images import read_image
from .locations import POSITIONS_HEADER
from .text import read_table

_MATRICES = ("filtered_feature_bc_matrix", "raw_feature_bc_matrix", "cell_feature_matrix")
_VISIUM_PITCH = 100.0  # micrometres
_USUAL_BIN = 8.0
_SMALL_JSON = 2**22


def is_matrix(path: Path) -> bool:
    """Whether `path` is a feature-barcode matrix: an HDF5 file or a folder in Matrix Market format."""
    if path.is_dir():
        return _find(path, "*matrix.mtx*") is not None
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return "matrix/barcodes" in file


def read_matrix(path: Path) -> AnnData:
    """Read the gene expression features of a feature-barcode matrix."""
    with reading(path, "a feature-barcode matrix"):
        counts, barcodes, features = _read_mtx(path) if path.is_dir() else _read_h5(path)
        counts.check_format(full_check=True)
        var = features.set_index("name").rename_axis(None)
        table = AnnData(counts, pd.DataFrame(index=pd.Index(barcodes, dtype=object)), var)
    # Antibodies and Xenium's control probes are not genes.
    is_gene = (features["feature_types"] == "Gene Expression").to_numpy()
    return table if is_gene.all() else table[:, is_gene].copy()


def choose_folder(folder: Path, bin_size: float | None) -> Path:
    """Go down to the folder that holds the matrix: `outs`, and for Visium HD that of one bin size."""
    for inner in ("outs", "binned_outputs"):
        folder = folder / inner if (folder / inner).is_dir() else folder
    candidates = [folder, *folder.glob("square_*um")]
    found = ((re.fullmatch(r"square_(\d+)um", path.name), path) for path in candidates)
    bins = {float(match[1]): path for match, path in found if match}
    if not bins:
        if bin_size is not None:
            raise InputError(f"bin_size is for Visium HD, and {folder} has no binned_outputs.")
        return folder
    if bin_size is None:
        bin_size = next(iter(bins)) if len(bins) == 1 else _USUAL_BIN
    if bin_size not in bins:
        sizes = ", ".join(f"{size:g}" for size in sorted(bins))
        raise InputError(f"{folder} has no bins of {bin_size} µm. Choose a bin_size from {sizes}.")
    return bins[bin_size]


def read_folder(folder: Path, matrix: Path | None = None) -> tuple[AnnData, list[Picture]]:
    """Read a Space Ranger or Xenium folder, with its first matrix unless another is given."""
    matrix = matrix or _find(folder, *(f"*{name}{suffix}" for name in _MATRICES for suffix in (".h5", "")))
    if matrix is None:
        raise InputError(
            f"{folder} is not a zarr store, nor a Space Ranger or Xenium folder: "
            f"it has none of {listing(_MATRICES)}."
        )
    if cells := _find(folder, "cells.parquet", "cells.csv*"):
        return _read_xenium(folder, matrix, cells)
    return _read_visium(folder, matrix), []


def _find(folder: Path, *patterns: str) -> Path | None:
    for pattern in patterns:
        paths = sorted(path for path in folder.glob(pattern) if path.exists() and path.name[0] != ".")
        if len({path.name.removesuffix(".gz") for path in paths}) > 1:
            raise InputError(f"{folder} has several {pattern}: {listing(path.name for path in paths)}.")
        if paths:
            return paths[0]
    return None


def _require(folder: Path, *patterns: str) -> Path:
    if (path := _find(folder, *patterns)) is None:
        raise InputError(f"{folder} has no {patterns[0].replace('*', '')}.")
    return path


def _read_h5(path: Path) -> tuple[sp.csr_matrix, Any, pd.DataFrame]:
    with h5py.File(path) as file:
        matrix = file["matrix"]
        # Genes × barcodes by columns is barcodes × genes by rows.
        parts = matrix["data"].astype(np.float32)[:], matrix["indices"][:], matrix["indptr"][:]
        counts = sp.csr_matrix(parts, shape=tuple(matrix["shape"][:][::-1]))
        names = {"gene_ids": "id", "name": "name", "feature_types": "feature_type"}
        features = {name: matrix["features"][stored].asstr("utf-8")[:] for name, stored in names.items()}
        return counts, matrix["barcodes"].asstr("utf-8")[:], pd.DataFrame(features)


def _read_mtx(folder: Path) -> tuple[sp.csr_matrix, Any, pd.DataFrame]:
    def text(*patterns: str) -> pd.DataFrame:
        return pd.read_csv(_require(folder, *patterns), sep="\t", header=None, dtype=object, na_filter=False)

    features = text("*features.tsv*", "*genes.tsv*").reindex(columns=range(3), fill_value="Gene Expression")
    features.columns = pd.Index(["gene_ids", "name", "feature_types"])
    counts = sp.csr_matrix(
        scipy.io.mmread(_require(folder, "*matrix.mtx*"), spmatrix=False).T, dtype=np.float32
    )
    return counts, text("*barcodes.tsv*")[0].to_numpy(), features


def _per_barcode(path: Path, table: AnnData, id_column: str, columns: list[str]) -> pd.DataFrame:
    """Read some numeric columns of a CSV or Parquet file, in the order of `table`."""
    with reading(path, "a table of positions"):
        if path.suffix == ".parquet":
            frame = pd.read_parquet(path, columns=[id_column, *columns])
            ids = frame.pop(id_column).map(
                lambda name: name.decode() if isinstance(name, bytes) else str(name)
            )
        else:
            text = read_table(path, default_header=POSITIONS_HEADER)
            frame, ids = pd.DataFrame(text.numbers(*columns), columns=columns), text.frame[id_column]
        rows = pd.Index(ids).get_indexer(table.obs_names)
    if (rows < 0).any():
        raise InputError(f"{path} has no coordinates for {listing(table.obs_names[rows < 0])}.")
    return frame.iloc[rows].set_axis(table.obs_names)


def _read_visium(folder: Path, matrix: Path) -> AnnData:
    spatial = folder / "spatial" if (folder / "spatial").is_dir() else folder
    path = _require(
        spatial, "*tissue_positions.csv*", "*tissue_positions_list.csv*", "*tissue_positions.parquet"
    )
    scales_path = _require(spatial, "*scalefactors_json.json*")
    with reading(scales_path, "scale factors"):
        scales = {name: float(value) for name, value in read_json(scales_path, max_bytes=_SMALL_JSON).items()}
        diameter = scales["spot_diameter_fullres"]
    table = read_matrix(matrix)
    positions = _per_barcode(path, table, "barcode", list(POSITIONS_HEADER[1:]))
    table.obs = positions[["in_tissue", "array_row", "array_col"]].apply(pd.to_numeric, downcast="integer")
    table.obsm["spatial"] = positions[["pxl_col_in_fullres", "pxl_row_in_fullres"]].to_numpy(np.float64)
    # Visium HD keeps one copy of the images, above binned_outputs.
    places = [spatial, folder.parent.parent / "spatial"] if "bin_size_um" in scales else [spatial]
    images = {}
    for name in ("hires", "lowres"):
        if found := next(filter(None, (_find(place, f"*tissue_{name}_image.png") for place in places)), None):
            images[name] = np.moveaxis(read_image(found), 0, -1)
    table.uns["spatial"] = {"library": {"images": images, "scalefactors": scales}}
    table.uns["spot_diameter"] = diameter
    if microns := scales.get("microns_per_pixel") or _microns_from_pitch(table):
        table.uns["microns_per_unit"] = microns
    return table


def _microns_from_pitch(table: AnnData) -> float | None:
    """Neighbours in a row of the Visium array are two columns and 100 µm apart."""
    design = np.column_stack([table.obs["array_col"], table.obs["array_row"], np.ones(table.n_obs)])
    if not np.isfinite(table.obsm["spatial"]).all() or np.linalg.matrix_rank(design) < 3:
        return None
    step = np.linalg.lstsq(design, table.obsm["spatial"])[0][0]
    return float(_VISIUM_PITCH / (2 * np.linalg.norm(step)))


def _read_xenium(folder: Path, matrix: Path, cells: Path) -> tuple[AnnData, list[Picture]]:
    table = read_matrix(matrix)
    centres = _per_barcode(cells, table, "cell_id", ["x_centroid", "y_centroid"])
    table.obsm["spatial"] = centres.to_numpy(np.float64)
    table.uns["microns_per_unit"] = 1.0
    image, alignment = _find(folder, "*he_image.ome.tif"), _find(folder, "*he_imagealignment.csv")
    if image is None or alignment is None:
        return table, []
    # The alignment takes H&E pixels to those of the morphology image, whose size the run's file gives.
    with reading(alignment, "an alignment with experiment.xenium"):
        pixel = float(read_json(folder / "experiment.xenium", max_bytes=_SMALL_JSON)["pixel_size"])
        affine = np.diag([pixel, pixel, 1]) @ np.loadtxt(alignment, delimiter=",")
    return table, [Picture("image", read_image(image), affine)]

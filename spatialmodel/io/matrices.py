"""Feature-barcode matrices, in the HDF5 layout of 10x Genomics or in Matrix Market files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import pandas as pd
import scipy.sparse as sp

from ..core.errors import InputError
from ..data.genes import GENE_EXPRESSION
from .files import open_bytes, reading, unpacked
from .samples import Sample, samples_at
from .tables import new_table

if TYPE_CHECKING:
    from anndata import AnnData

_KINDS = ("filtered_feature_bc_matrix", "cell_feature_matrix", "raw_feature_bc_matrix")
_MARKET = [r"(filtered_(feature_bc_)?|raw_(feature_bc_)?)?matrix\.mtx"]
#: The names of a sample's matrix, best first: the filtered one, and then the quicker format.
MATRIX_NAMES = [
    *(kind + suffix for kind in _KINDS[:2] for suffix in (r"\.h5", "", r"[_.]matrix\.mtx")),
    r"(filtered_)?(?<!bc_)(?<!cell_)matrix\.(h5|mtx)",
    r"raw_matrix\.(h5|mtx)",
    *(_KINDS[2] + suffix for suffix in (r"\.h5", "", r"[_.]matrix\.mtx")),
]


def is_matrix(path: Path) -> bool:
    """Whether `path` is a feature-barcode matrix: HDF5, Matrix Market, or a folder with one of the latter."""
    if path.is_dir():
        return len(samples_at(path, _MARKET)) == 1
    if path.name.removesuffix(".gz").endswith(".mtx") or path.name.endswith(".h5.gz"):
        return True
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return "matrix/barcodes" in file


def matrices_at(path: Path) -> dict[str, Path]:
    """Each sample's matrix in a folder, or the matrix at `path` whatever its name."""
    found = {name: file for name, file in samples_at(path, MATRIX_NAMES).items() if _may_be_matrix(file)}
    is_named_matrix = path.is_dir() and any(path.name.endswith(kind) for kind in _KINDS)
    if (is_named_matrix or not found) and is_matrix(path):
        # A folder of its own has its positions beside it, unless GEO put them inside.
        is_flat = path.is_dir() and any(path.glob("**/*tissue_positions*"))
        return found if is_flat else {"": path}
    return found


def _may_be_matrix(path: Path) -> bool:
    """A damaged file is left for `read_matrix` to report."""
    return is_matrix(path) if path.is_dir() else ".h5" in path.suffixes or ".mtx" in path.suffixes


def read_matrix(path: Path) -> AnnData:
    """Read every feature of a matrix, controls and antibodies included."""
    with reading(path, "a feature-barcode matrix"):
        file = next(iter(samples_at(path, _MARKET).values())) if path.is_dir() else path
        if ".mtx" not in file.suffixes:
            return _read_h5(file)
        return read_market(file, Sample.of(file, [r"(matrix)?\.mtx"]))


def read_market(path: Path, sample: Sample) -> AnnData:
    """Read a Matrix Market file of features × barcodes, with the sample's lists of both."""
    from scipy.io import mmread

    features = _read_list(sample.require("features.tsv", r"features\.tsv", r"genes\.tsv"))
    barcodes = _read_list(sample.require("barcodes.tsv", r"barcodes\.tsv"))[0]
    with reading(path, "a Matrix Market file"), open_bytes(path) as stream:
        counts = mmread(stream, spmatrix=False)
    if counts.shape != (len(features), len(barcodes)):
        raise InputError(
            f"{path} is {counts.shape[0]:,} × {counts.shape[1]:,}, but its lists have {len(features):,} "
            f"features and {len(barcodes):,} barcodes."
        )
    var = {"gene_ids": features[0], "feature_types": features.get(2, GENE_EXPRESSION)}
    return new_table(counts.T, barcodes, pd.DataFrame(var).set_axis(features.get(1, features[0])))


def _read_list(path: Path) -> pd.DataFrame:
    with reading(path, "a list of names"), open_bytes(path) as stream:
        return pd.read_csv(stream, sep="\t", header=None, dtype=object, na_filter=False)


def _read_h5(path: Path) -> AnnData:
    with h5py.File(unpacked(path)) as file:
        matrix = file["matrix"]
        # Genes × barcodes by columns is barcodes × genes by rows.
        parts = matrix["data"].astype("float32")[:], matrix["indices"][:], matrix["indptr"][:]
        counts = sp.csr_matrix(parts, shape=tuple(matrix["shape"][:][::-1]))
        counts.check_format(full_check=True)
        names = {"gene_ids": "id", "name": "name", "feature_types": "feature_type"}
        features = {name: matrix["features"][stored].asstr("utf-8")[:] for name, stored in names.items()}
        barcodes = matrix["barcodes"].asstr("utf-8")[:]
    return new_table(counts, barcodes, pd.DataFrame(features).set_index("name"))

import gzip
import json

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from PIL import Image

PIXELS = np.random.default_rng(0).integers(0, 255, (40, 50, 3), np.uint8)
SCALES = {"spot_diameter_fullres": 6.0, "tissue_hires_scalef": 0.5, "tissue_lowres_scalef": 0.1}


def _write_matrix(table, path, kinds="Gene Expression"):
    kinds = np.broadcast_to(kinds, table.n_vars)
    if path.suffix != ".h5":
        path.mkdir(parents=True)
        with gzip.open(path / "matrix.mtx.gz", "wb") as stream:
            scipy.io.mmwrite(stream, table.X.T.astype(int))
        features = pd.DataFrame({"id": range(table.n_vars), "name": table.var_names, "kind": kinds})
        features.to_csv(path / "features.tsv.gz", sep="\t", header=False, index=False)
        table.obs[[]].to_csv(path / "barcodes.tsv.gz", header=False)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"matrix/{name}"] = getattr(table.X, name).astype(np.uint32)
        file["matrix/shape"] = table.shape[::-1]
        texts = {"barcodes": table.obs_names, "features/feature_type": kinds}
        for name, text in (
            texts | {"features/id": table.var_names, "features/name": table.var_names}
        ).items():
            file[f"matrix/{name}"] = np.array(list(text), "S")


def _write_visium(table, folder, positions="tissue_positions.csv", matrix="filtered_feature_bc_matrix.h5"):
    _write_matrix(table, folder / matrix)
    (folder / "spatial").mkdir()
    x, y = table.obsm["spatial"].T
    columns = {"barcode": table.obs_names, "in_tissue": 1, "array_row": y // 10, "array_col": x // 10 * 2}
    frame = pd.DataFrame(columns | {"pxl_row_in_fullres": y, "pxl_col_in_fullres": x})[::-1]
    if positions.endswith("parquet"):
        frame.to_parquet(folder / "spatial" / positions)
    else:
        frame.to_csv(folder / "spatial" / positions, index=False, header="list" not in positions)
    (folder / "spatial/scalefactors_json.json").write_text(json.dumps(SCALES))
    Image.fromarray(PIXELS).save(folder / "spatial/tissue_hires_image.png")


@pytest.fixture
def write_matrix():
    """Write a table as a feature-barcode matrix: HDF5, or a folder of Matrix Market files."""
    return _write_matrix


@pytest.fixture
def write_visium():
    """Write a table as a Space Ranger folder."""
    return _write_visium

"""The real data and the scoring rule that the benchmarks share."""

import os
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

SHARED = Path(os.environ.get("SPATIALMODEL_SHARED", Path(__file__).parents[2] / "shared"))
SECTIONS = SHARED / "data" / "sections"


def section(name: str) -> anndata.AnnData:
    return anndata.read_h5ad(SECTIONS / f"{name}.h5ad")


def ari(truth: pd.Series, labels: pd.Series | np.ndarray) -> float:
    """The adjusted Rand index on the annotated locations."""
    annotated = truth.notna().to_numpy()
    return adjusted_rand_score(pd.factorize(truth)[0][annotated], pd.factorize(labels)[0][annotated])

"""Build the table that a reader returns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..data.genes import find_genes

if TYPE_CHECKING:
    from anndata import AnnData


def new_table(counts: Any, ids: Any, features: pd.Index | pd.DataFrame) -> AnnData:
    """Wrap locations × features counts. If some features are not genes, `var["is_gene"]` says which."""
    from anndata import AnnData

    var = features.copy() if isinstance(features, pd.DataFrame) else pd.DataFrame(index=features)
    var.index = pd.Index(var.index, dtype=object).rename(None)
    if not (is_gene := find_genes(var)).all():
        var["is_gene"] = is_gene
    obs = pd.DataFrame(index=pd.Index(ids, dtype=object).rename(None))
    return AnnData(sp.csr_matrix(counts, dtype=np.float32), obs, var)

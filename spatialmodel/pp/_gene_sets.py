import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ..data.tissue import Tissue
from ..get._enrichment import GENE_SETS_KEY, membership


def gene_sets(
    data: Any,
    sets: str | os.PathLike[str] | Mapping[str, Iterable[str]] | pd.DataFrame,
    *,
    table_key: str | None = None,
) -> None:
    """Keep gene sets with the table, so that the report shows each domain's and module's enriched ones.

    They replace any earlier ones, and `get.enrichment` takes them by default.

    Parameters
    ----------
    data
        A SpatialData or an AnnData.
    sets
        As in `get.enrichment`.
    table_key
        As in `spatialmodel.fit`.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 120, n_domains=3)
    >>> fit = sm.tl.markers(data, "true_domain")
    >>> sm.pp.gene_sets(data, {"first": sm.get.leading_genes(data)["gene"][:5]})
    >>> int(sm.get.enrichment(data)["overlap"].iloc[0])
    5
    """
    from ..io.text.gene_sets import read_gene_sets

    tissue = Tissue.of(data, table_key=table_key)
    listed = read_gene_sets(sets)
    membership(listed, tissue)  # Sets of another kind of name are refused before the long work.
    tissue.table.uns[GENE_SETS_KEY] = json.dumps(listed)

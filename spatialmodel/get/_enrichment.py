import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy import stats

from ..core.errors import InputError, listing, require_integer
from ..data.tissue import Tissue
from ..models.modules.kind import MEMBER
from ..results.kinds import kind_at
from ._results import result_of, says_if_stale

#: In `uns`: the sets of `pp.gene_sets`, as JSON.
GENE_SETS_KEY = "spatialmodel_gene_sets"
_COLUMNS = [
    "group",
    "gene_set",
    "overlap",
    "set_size",
    "n_hits",
    "fold_enrichment",
    "pvalue",
    "padj",
    "genes",
]


@says_if_stale
def enrichment(
    data: Any,
    gene_sets: str | os.PathLike[str] | Mapping[str, Iterable[str]] | pd.DataFrame | None = None,
    *,
    key: str = "markers",
    alpha: float = 0.05,
    min_size: int = 3,
    table_key: str | None = None,
) -> pd.DataFrame:
    """Find the gene sets that are over-represented among each group's markers or each module's genes.

    The test is Fisher's, one-sided, with the tested genes as the background. Sets list symbols, in any
    letter case, or ids. A symbol that the table repeats counts once. A set with only one of those genes has
    a p-value of 1, since it says no more than that gene.

    Parameters
    ----------
    gene_sets
        A GMT file; each set's genes by its name; or decoupler's table, with the columns `source` and
        `target`, also as a text file. Its genes with a negative `weight` are left out. By default, the sets
        of `pp.gene_sets`.
    key
        The results of `tl.markers`, `tl.pseudobulk` or `tl.modules`.
    alpha
        Markers are the raised genes with `padj` below this. A module's genes are those with a positive
        loading and an inclusion probability above 0.5.
    min_size
        Leave out the sets with fewer tested genes.

    Returns
    -------
    `group` (or module), `gene_set`, `overlap`, `set_size`, `n_hits`, `fold_enrichment`, `pvalue`, `padj`
    (Benjamini-Hochberg within the group) and the overlap's `genes`, by group and rising p-value.

    Examples
    --------
    >>> data = sm.datasets.tissue(400, 120, n_domains=3)
    >>> fit = sm.tl.markers(data, "true_domain")
    >>> first = sm.get.leading_genes(data)["gene"][:5]
    >>> int(sm.get.enrichment(data, {"first": first})["overlap"].iloc[0])
    5
    """
    from ..io.text.gene_sets import read_gene_sets

    require_integer("min_size", min_size, 1)
    if not 0 < alpha <= 1:
        raise InputError(f"alpha must be above 0 and at most 1, not {alpha!r}.")
    tissue = Tissue.of(data, table_key=table_key)
    if gene_sets is None and GENE_SETS_KEY not in tissue.table.uns:
        raise InputError("Give gene_sets: a GMT file, {name: genes} or decoupler's table.")
    sets = json.loads(tissue.table.uns[GENE_SETS_KEY]) if gene_sets is None else read_gene_sets(gene_sets)
    symbols = tissue.symbols.str.casefold().to_numpy()
    tested, hits = (frame.groupby(symbols).any() for frame in _hits(tissue, key, alpha))
    members, genes = membership(sets, tissue)
    names = np.array(list(sets), object)

    tables = []
    for group in tested:
        background = tested[group].to_numpy()
        hit = hits[group].to_numpy()
        kept = np.flatnonzero(members @ background >= min_size)
        size = (members @ background)[kept]
        overlap = (members @ hit)[kept]
        pvalue = stats.hypergeom.sf(overlap - 1, background.sum(), size, hit.sum())
        pvalue[overlap < 2] = 1
        found = members[kept][:, hit].tolil().rows
        table = {
            "group": group,
            "gene_set": names[kept],
            "overlap": overlap,
            "set_size": size,
            "n_hits": hit.sum(),
            "fold_enrichment": overlap * background.sum() / (size * max(hit.sum(), 1)),
            "pvalue": pvalue,
            "padj": stats.false_discovery_control(pvalue),
            "genes": [", ".join(genes.to_numpy()[hit][row]) for row in found],
        }
        tables.append(pd.DataFrame(table).sort_values("pvalue", kind="stable"))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=_COLUMNS)


def _hits(tissue: Tissue, key: str, alpha: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Genes × groups: which were tested, and which were found."""
    estimates = result_of(tissue, key, "markers", "pseudobulk", "modules").estimates
    if kind_at(tissue.table, key).name == "modules":
        evidence = estimates["pip"]
        hits = (estimates["pip"] > MEMBER) & (estimates["loading"] > 0)
    else:
        evidence = estimates["padj"]
        hits = (estimates["padj"] < alpha) & (estimates["log2_fold_change"] > 0)
    return evidence.notnull().to_pandas(), hits.to_pandas()


def membership(sets: Mapping[str, list[str]], tissue: Tissue) -> tuple[sp.csr_array, pd.Series]:
    """Sets × genes, 0 or 1; and a name for each of those genes, by its sorted and folded symbol."""
    genes = pd.Series(tissue.table.var_names.to_numpy(object), tissue.symbols.str.casefold())
    genes = genes.groupby(level=0).first()
    lists = list(sets.values())
    listed = [gene for each in lists for gene in each]
    row = np.repeat(np.arange(len(sets)), list(map(len, lists)) or 0)
    codes, distinct = pd.factorize(np.array(listed, object))
    found = tissue.locate_genes(distinct)
    symbols = pd.Index(np.where(found >= 0, tissue.symbols[found], distinct), object)
    column = genes.index.get_indexer(symbols.str.casefold())[codes]
    if not (known := column >= 0).any():
        raise InputError(
            f"No gene of the gene sets ({listing(listed, 3)}) is in the table ({listing(genes, 3)}). "
            "Do they use the same kind of name?"
        )
    entries = np.ones(known.sum(), np.int64), (row[known], column[known])
    return sp.csr_array(entries, shape=(len(sets), len(genes))).sign(), genes

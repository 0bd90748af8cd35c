"""The gene sets that are enriched in each domain or module."""

from dataclasses import dataclass

import pandas as pd

from .. import get
from ..get._enrichment import GENE_SETS_KEY
from ..get._results import ALPHA
from .results import Results
from .tables import Column, Style, Table

#: How many of a group's sets its card names, and how many the table has.
_N_LEADING = 3
_MOST_SETS = 100


@dataclass(frozen=True)
class Enriched:
    """The significant sets of one result's groups."""

    table: Table
    leading: dict[str, list[str]]

    @classmethod
    def of(cls, results: Results, key: str, heading: str, style: Style) -> "Enriched | None":
        """None if the table has no gene sets. `heading` and `style` are those of the groups' column."""
        if GENE_SETS_KEY not in results.tissue.table.uns:
            return None
        found = get.enrichment(results.tissue, key=key).query(f"padj < {ALPHA}")
        shown = found.groupby("group").head(_MOST_SETS)
        columns = [
            Column("group", heading, style),
            Column("gene_set", "Gene set"),
            Column("padj", "Adjusted p", "pvalue"),
            Column("fold_enrichment", "Fold enrichment", "number"),
            Column("overlap", "Genes found", "count"),
            Column("set_size", "of", "count"),
        ]
        frame = shown.assign(group=pd.Categorical(shown["group"], shown["group"].unique()))
        menus = {"group": f"All {heading.lower()}s"}
        table = Table(f"sets-{key}", frame, columns, menus)
        leading = {str(group): own.tolist()[:_N_LEADING] for group, own in shown.groupby("group")["gene_set"]}
        return cls(table, leading)

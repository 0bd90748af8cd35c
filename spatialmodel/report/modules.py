"""The report's part on gene modules."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..get._naming import module_order
from .gene_sets import Enriched
from .layers import module_layer_id
from .results import Results
from .tables import Column, Table

#: How many of a module's genes its card lists, and how many more get a map if there is room.
N_LEADING = 10
_N_FURTHER = 100


@dataclass(frozen=True)
class Modules:
    """A card for each module, and every member gene."""

    key: str
    cards: list[dict[str, Any]]
    summary: Table
    members: Table
    leading: pd.Series
    further: pd.Series
    sets: Enriched | None
    #: The genes that the fit read. Of any other, it is not known whether it follows a module.
    fitted: list[str]

    @classmethod
    def of(cls, results: Results, key: str) -> "Modules":
        members = results.module_genes
        rank = members.groupby("module").cumcount()
        estimates = results.stored[key].estimates
        orders = zip(estimates["module"].to_numpy(), module_order(estimates, results.tissue), strict=True)
        genes = results.tissue.genes
        first = [(name, gene) for name, order in orders for gene in genes[order[:N_LEADING]]]
        leading = pd.DataFrame(first, columns=["module", "gene"]).merge(members)
        largest = leading["loading"].abs().groupby(leading["module"]).transform("max")
        leading = leading.assign(size=leading["loading"].abs() / largest)
        cards = [
            module
            | {
                "layer": module_layer_id(key, module["module"]),
                "is_mapped": pd.notna(module["variance_explained"]),
                "leading": leading[leading["module"] == module["module"]].to_dict("records"),
            }
            for module in results.modules.to_dict("records")
        ]
        columns = [
            Column("gene", "Gene", "gene"),
            Column("module", "Module", "module"),
            Column("direction", "With the map", "change"),
            Column("loading", "Loading", "number"),
            Column("pip", "Probability of membership", "percent"),
        ]
        in_order = pd.Categorical(members["module"], results.modules["module"])
        directed = members.assign(
            module=in_order, direction=np.where(members["loading"] > 0, "rises", "falls")
        )
        table = Table("module-genes", directed, columns, {"module": "All modules", "direction": "Either way"})
        summary = Table.plain("modules", results.modules, module="module", variance_explained="percent")
        further = members["gene"][rank[rank < _N_FURTHER].sort_values(kind="stable").index]
        sets = Enriched.of(results, key, "Module", "module")
        fitted = genes[estimates["loading"].notnull().any("module").to_numpy()].tolist()
        return cls(key, cards, summary, table, leading["gene"], further, sets, fitted)

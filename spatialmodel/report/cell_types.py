"""The report's part on cell types: their shares of the tissue, and each domain's make-up."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from .. import get
from ..display.colours import MISSING
from ..display.labels import labels_of
from .layers import cell_type_group
from .results import Results
from .tables import Column, Table


@dataclass(frozen=True)
class CellTypes:
    """Its maps are the layers of its `group`."""

    key: str
    group: str
    lead: str
    table: Table
    colours: dict[str, str]
    #: For each domain: each type's name and share, in the order of the table.
    bars: dict[str, list[tuple[str, float]]]

    @classmethod
    def of(cls, results: Results, key: str) -> "CellTypes":
        tissue = results.tissue
        types = get.cell_types(tissue, key=key)
        columns = [
            Column("cell_type", "Cell type"),
            Column("share", "Share", "percent"),
            Column("leading_genes", "Leading genes"),
        ]
        lead = f"Found from {source(results.stored[key].settings['model'])}."
        if not results.stored[key].settings["model"].get("labels") and results.has(key, "mixtures"):
            lead += (
                " Without a reference, the shares say where a type lies better than how much of it there is."
            )
        if (unknown := types.attrs["unknown"]) >= 0.005:
            lead += f" {unknown:.0%} of the cells fit none of the types."
        if tissue.is_sample:
            lead += " The shares here are those of a sample of every section."
        _, names, colours = labels_of(tissue, f"{key}_label")
        order = types["cell_type"].tolist()
        by_name = dict(zip(names, colours, strict=True))
        legend = {name: by_name.get(name, MISSING) for name in order}
        table = Table(f"{key}-types", types, columns)
        return cls(key, cell_type_group(results, key), lead, table, legend, _bars(results, key, order))


def source(model: dict[str, Any]) -> str:
    """Where a fit's types came from, in words."""
    if model.get("labels"):
        return f"the labels “{model['labels']}” of a single-cell reference"
    if model.get("markers"):
        return "the marker genes that were given"
    return "a built-in, model-compiled list of marker genes"


def _bars(results: Results, key: str, order: list[str]) -> dict[str, list[tuple[str, float]]]:
    if results.labels is None:
        return {}
    make_up = get.composition(results.tissue, key=results.keys("domains")[0], cell_types=key).dropna()
    shares: pd.DataFrame = make_up.pivot(index="domain", columns="cell_type", values="mean")
    return {name: list(shares.loc[name, order].items()) for name in make_up["domain"].unique()}

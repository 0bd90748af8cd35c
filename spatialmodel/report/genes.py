"""The report's parts on genes: the marker table and the modules."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import get
from ..core.slots import Stored
from ..core.tissue import Tissue
from ..display.colours import DIVERGING, symmetric_limit
from ..display.panels import Panel
from .pictures import ramp, sheets_of

ALPHA = 0.05
MOST_TESTS, GENES_SHOWN = 60_000, 12
_NUMBERS = ["log2_fold_change", "lower", "upper", "padj", "share_inside", "share_outside"]


def markers_part(tissue: Tissue, result: Stored) -> dict[str, Any]:
    """The tests, or the strongest if there are too many, and each group's top genes."""
    tests = get.markers(tissue, key=result.settings["key"])
    null, stale = tests.attrs["null"], tests.attrs.get("stale", False)
    if (tests["reference"] != "rest").any():
        tests["group"] = tests["group"] + " vs " + tests["reference"]
    raised = tests[(tests["padj"] < ALPHA) & (tests["statistic"] > 0)].groupby("group", sort=False)["gene"]
    shown = tests if len(tests) <= MOST_TESTS else _strongest(tests)
    return {
        "null": null,
        "stale": stale,
        "n_tests": len(tests),
        "n_shown": len(shown),
        "n_genes": len({gene for _, genes in raised for gene in genes}),
        "groups": tests["group"].unique().tolist(),
        "top": {group: genes.head(5).tolist() for group, genes in raised},
        "table": _columns(shown.sort_values("statistic", ascending=False, kind="stable")),
    }


def _strongest(tests: pd.DataFrame) -> pd.DataFrame:
    """Spend half of the room on each gene's strongest test, so that a search finds it, and half by group."""
    ordered = tests.sort_values("statistic", key=np.abs, ascending=False, kind="stable")
    by_gene = ordered.drop_duplicates("gene").head(MOST_TESTS // 2)
    by_group = ordered.groupby("group").head(MOST_TESTS // 2 // tests["group"].nunique())
    return tests.loc[by_gene.index.union(by_group.index)]


def _columns(tests: pd.DataFrame) -> dict[str, Any]:
    """Lay the table out compactly for the page's script: text as codes, numbers to three digits."""
    columns: dict[str, Any] = {}
    for name in ("gene", "group", "status"):
        codes, names = pd.factorize(tests[name])
        columns[name] = {"codes": codes.tolist(), "names": [str(text) for text in names]}
    for name in _NUMBERS:
        # P-values keep their exponent; rounding one up to 0.05 would hide it from the filter.
        pattern = "{:.4g}" if name == "padj" else "{:.2f}"
        columns[name] = [float(pattern.format(x)) if np.isfinite(x) else None for x in tests[name].tolist()]
    return columns


def modules_part(tissue: Tissue, result: Stored, panels: Sequence[Panel]) -> dict[str, Any]:
    """A card for each module: its maps, its measures and its leading genes."""
    key = result.settings["key"]
    summary, members = get.modules(tissue, key=key), get.module_genes(tissue, key=key)
    sheets = sheets_of(panels, 560, 3.5e6 / len(summary)) if len(summary) else []
    cards = []
    for module in summary.to_dict("records"):
        values = result.estimates["value"].sel(module=module["module"]).to_numpy()
        limit, genes = symmetric_limit(values), members[members["module"] == module["module"]]
        leading = genes.head(GENES_SHOWN).assign(
            size=lambda top: top["loading"].abs() / top["loading"].abs().max()
        )
        cards.append(
            module
            | {
                "maps": [
                    (sheet.panel.title, sheet.values(values, DIVERGING, -limit, limit)) for sheet in sheets
                ],
                "leading": leading.to_dict("records"),
                "others": genes["gene"].iloc[GENES_SHOWN : GENES_SHOWN + 200].tolist(),
            }
        )
    return {"cards": cards, "ramp": ramp(DIVERGING)}

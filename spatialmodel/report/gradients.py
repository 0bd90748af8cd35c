"""The report's parts on continuous measures: an axis, distances, signatures, and genes' trends along them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .. import get
from ..display.colours import palette
from ..get._results import ALPHA
from ..get._trends import ranking, trends_by_type
from ..models.markers.origin import PATCHINESS
from ..models.measures.kinds import measured_to
from .charts import Series, chart
from .results import Results
from .sentences import Sentence, named
from .tables import Table

#: How many of the clearest trends get a curve, and how many get a map if there is room.
N_CURVES = 6
_N_FURTHER = 300


@dataclass(frozen=True)
class Measure:
    """Its maps are the layers whose group is its key."""

    key: str
    lead: str
    table: Table

    @classmethod
    def of(cls, results: Results, key: str) -> "Measure":
        estimates, settings = results.stored[key]
        groupby = results.first("domains")
        if results.kind(key) == "axis":
            frame = get.axis(results.tissue, groupby, key=key)
            is_patchy = estimates.attrs.get("status") == PATCHINESS
            what = (
                "No gradient, but one of many patchy patterns" if is_patchy else "The tissue's main gradient"
            )
            lead = (
                f"{what}, from 0 to 1. It explains {estimates.attrs['explained']:.0%} of the variation in "
                "expression. The table puts the domains in their order along it."
            )
        elif results.kind(key) == "distance":
            model = settings["model"]
            groupby = model["groupby"] if model["groupby"] in results.tissue.table.obs else groupby
            frame = get.distance(results.tissue, groupby, key=key) if groupby else pd.DataFrame()
            unit = estimates.attrs["unit"]
            lead = Sentence(
                f"The distance in {unit} to the border of ", border(results, key), ", negative inside."
            )
        else:
            frame = get.signatures(results.tissue, groupby, key=key)
            lead = "The level of each gene set, where 1 is what genes of like abundance predict."
        if frame.attrs.get("stale"):
            lead = Sentence(lead, " The domains in the table are out of date.")
        is_domain = groupby is not None and groupby == results.first("domains")
        shares: dict[str, Any] = {"raised": "percent", "lowered": "percent"}
        return cls(key, lead, Table.plain(key, frame, group="domain" if is_domain else "text", **shares))


def border(results: Results, key: str) -> Sentence:
    """The labels that a distance was measured to."""
    is_of_domains = results.stored[key].settings["model"]["groupby"] == results.first("domains")
    return named("domain" if is_of_domains else None, measured_to(results.stored[key]))


@dataclass(frozen=True)
class Trends:
    """Every gene's test, and the curves of the clearest."""

    key: str
    along: str
    table: Table
    charts: dict[str, dict[str, Any]]
    #: Positions of genes, the clearest trend first.
    further: np.ndarray

    @classmethod
    def of(cls, results: Results, key: str) -> "Trends":
        by_type = trends_by_type(results.tissue, key)
        tests = get.trends(results.tissue, key=key)
        order = np.concatenate([ranking(estimates) for estimates in by_type])
        tests["gene"] = results.tissue.genes[order]
        clearest = np.argsort(tests["pvalue"].to_numpy(), kind="stable")
        along = tests.attrs["along"]
        charts = {}
        called = tests.iloc[clearest].query(f"padj < {ALPHA}").drop_duplicates("gene")
        for test in called.head(N_CURVES).to_dict("records"):
            within = test.get("within")
            curve = get.trend_curves(results.tissue, test["gene"], within=within, key=key)
            band = [Series(curve["position"], curve[side], "#b4c4d4") for side in ("lower", "upper")]
            line = Series(curve["position"], curve["log2_fold_change"], palette(1)[0])
            label = along if within is None else f"{along}, in {within}"
            charts[test["gene"]] = chart([*band, line], label, "log₂ fold change")
        first = [name for name in ("gene", "within", "padj", "shape", "peak", "log2_range") if name in tests]
        frame = tests[[*first, *tests.columns.drop([*first, "statistic"])]].iloc[clearest]
        menus = {"shape": "Any shape"} | ({"within": "All cell types"} if "within" in tests else {})
        table = replace(Table.plain(key, frame), menus=menus)
        return cls(key, along, table, charts, pd.unique(order[clearest])[:_N_FURTHER])

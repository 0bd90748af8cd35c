"""The report's part on several sections: what each is made of, and tests between donors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .. import get
from ..display.colours import palette
from ..get._cohorts import UNITS
from .charts import Series, chart
from .results import Results
from .tables import Style, Table

#: The most groups of one comparison that get a chart.
MOST_CHARTS = 6


@dataclass(frozen=True)
class Comparison:
    """One table of tests between donors, and charts of its strongest results with a point for each donor."""

    title: str
    is_slope: bool
    table: Table
    donors: Table
    charts: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, results: Results, key: str) -> "Comparison":
        model = results.stored[key].settings["model"]
        tests = get.abundance(results.tissue, key=key)
        values = get.donor_values(results.tissue, key=key)
        styles: dict[str, Style] = {
            results.first("modules") or "": "module",
            results.first("domains") or "": "domain",
        }
        named: dict[str, Any] = {
            "group": styles.get(model["groupby"], "text"),
            "within": styles.get(model["within"], "text"),
        }
        parts = [name for name in ("within", "group") if name in tests]
        first = [*parts, "padj", *tests.columns.intersection(["log2_fold_change", "difference"])]
        best = tests.dropna(subset="pvalue").sort_values("pvalue", kind="stable").drop_duplicates(parts)
        joint = " beside " if model["measure"] == "contacts" else " in "
        is_slope = bool(results.stored[key].estimates.attrs.get("is_slope"))
        charts = {}
        for _, test in best.head(MOST_CHARTS).iterrows():
            caption = f"{joint.join(test[parts[::-1]])}: adjusted p {test['padj']:.2g}"
            own = values[(values[parts] == test[parts]).all(axis=1)]
            unit = UNITS[model["measure"]]
            charts[caption] = (
                _slope_chart(own, model["condition"], unit) if is_slope else _donor_chart(own, unit)
            )
        return cls(
            subject(model),
            is_slope,
            Table.plain(key, tests[[*first, *tests.columns.drop(first)]], **named),
            Table.plain(f"{key}-donors", values, **named),
            charts,
        )


def subject(model: Mapping[str, Any]) -> str:
    """What a test between donors compared."""
    if model["measure"] == "contacts":
        return f"Contacts between the groups of “{model['groupby']}”"
    within = f" within each group of “{model['within']}”" if model["within"] else ""
    return f"{model['measure'].capitalize()} of “{model['groupby']}”{within}"


def _slope_chart(values: pd.DataFrame, condition: str, unit: str) -> dict[str, Any]:
    (colour,) = palette(1)
    dots = Series(values["condition"], values["value"], colour, "dots", values["donor"].tolist())
    ends, heights = np.polynomial.Polynomial.fit(values["condition"], values["value"], 1).linspace(2)
    return chart([dots, Series(ends, heights, colour)], condition, unit)


def _donor_chart(values: pd.DataFrame, unit: str) -> dict[str, Any]:
    conditions = values["condition"].cat.categories
    series = []
    for position, (condition, colour) in enumerate(zip(conditions, palette(len(conditions)), strict=True)):
        own = values[values["condition"] == condition]
        spread = np.linspace(-0.25, 0.25, len(own) + 2)[1:-1]
        series.append(Series(position + spread, own["value"], colour, "dots", own["donor"].tolist()))
        series.append(Series([position - 0.3, position + 0.3], [own["value"].mean()] * 2, colour))
    return chart(series, "", unit, list(map(str, conditions)))

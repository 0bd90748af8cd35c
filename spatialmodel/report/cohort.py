"""The report's part on the tests between donors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .. import get
from ..display.colours import palette
from .charts import Series, chart
from .comparisons import Comparison
from .points import with_points
from .sentences import capitalized
from .tables import Table

#: How many of a comparison's charts are shown at once, with differences and without.
_N_OPEN = 6
_N_OPEN_IF_ALIKE = 2
#: A comparison's charts have room for so many points. A chart's frame takes as much as some of them.
_MOST_POINTS = 4_000
_POINTS_A_FRAME = 15
#: With more donors, their sizes no longer fit beside the points.
_MOST_LABELS = 10


class DonorChart(NamedTuple):
    """One test, with a point for each donor."""

    caption: str
    figures: str
    chart: dict[str, Any]


@dataclass(frozen=True)
class DonorTests:
    """The card of one comparison. The tests of genes have their table among the other genes'."""

    comparison: Comparison
    table: Table | None
    donors: Table
    #: The charts that are shown at once, and those that are folded away.
    charts: list[DonorChart]
    further: list[DonorChart]

    @classmethod
    def of(cls, comparison: Comparison) -> "DonorTests":
        tests = comparison.tests.dropna(subset="pvalue")
        strongest = tests.head(_MOST_POINTS // _POINTS_A_FRAME).iterrows()
        shown = [(test, own) for _, test in strongest if len(own := comparison.donors_of(test))]
        n_points = np.cumsum([len(own) + _POINTS_A_FRAME for _, own in shown])
        n_charts = max(_N_OPEN, int((n_points <= _MOST_POINTS).sum()))
        charts = [_donor_chart(comparison, test, own) for test, own in shown[:n_charts]]
        n_open = min(len(comparison.differing), _N_OPEN) or _N_OPEN_IF_ALIKE
        key = comparison.key
        values = comparison.listed_values.drop(columns=[] if comparison.within else ["within"])
        if comparison.measure == "genes":
            values = values.rename(columns={"group": "gene", "within": "group", "pair": "reference"})
        styles: dict[str, Any] = {"group": comparison.within_kind or "text"}
        table = None
        if comparison.measure != "genes":
            styles = {"group": comparison.group_kind or "text", "within": comparison.within_kind or "text"}
            frame = get.abundance(comparison.results.tissue, key=key)
            first = list(frame.filter(["within", "group", "padj", "log2_fold_change", "difference"]))
            table = Table.plain(key, frame[[*first, *frame.columns.drop(first)]], **styles)
            table = with_points(_headed(table, comparison), comparison)
        donors = _headed(Table.plain(f"{key}-donors", values, **styles), comparison)
        return cls(comparison, table, donors, charts[:n_open], charts[n_open:])


def _headed(table: Table, comparison: Comparison) -> Table:
    """Give the columns headings that say what they hold here."""
    is_genes = comparison.measure == "genes"
    within = (comparison.within_kind or "within").capitalize()
    group = "Touches" if comparison.measure == "contacts" else (comparison.group_kind or "group").capitalize()
    headings = {
        "within": within,
        "group": within if is_genes else group,
        "reference": "Comparison" if is_genes else "Against",
        "pvalue_share": "p of the share alone",
        "n_condition": "Donors",
        "n_reference": "Donors against",
        "value": comparison.unit.capitalize(),
        "size": comparison.size_unit.capitalize(),
    }
    columns = [own._replace(heading=headings.get(own.name, own.heading)) for own in table.columns]
    return replace(
        table, columns=[own._replace(style="count") if own.name == "size" else own for own in columns]
    )


def _donor_chart(comparison: Comparison, test: pd.Series, donors: pd.DataFrame) -> DonorChart:
    sizes = [f"{size:,.0f}" for size in donors["size"]]
    notes = [
        f"{donor}: {size} {comparison.size_unit}" for donor, size in zip(donors["donor"], sizes, strict=True)
    ]
    donors = donors.assign(note=notes, label=sizes if len(donors) <= _MOST_LABELS else "")
    if comparison.is_slope:
        drawn = chart(_slope(donors), comparison.model["condition"], comparison.unit)
        pair = ""
    else:
        donors["condition"] = donors["condition"].cat.remove_unused_categories()
        conditions = donors["condition"].cat.categories.tolist()
        drawn = chart(list(_by_condition(donors, comparison)), "", comparison.unit, conditions)
        pair = f", {test['condition']} against {test['reference']}" * (len(comparison.n_donors) > 2)
    span = " to ".join(dict.fromkeys(f"{size:,.0f}" for size in donors["size"].agg(["min", "max"])))
    figures = f"Adjusted p {test['padj']:.2g}{pair}; {span} {comparison.size_unit} a donor"
    return DonorChart(capitalized(comparison.subject(test)), figures, drawn)


def _dots(x: ArrayLike, donors: pd.DataFrame, colour: str) -> Series:
    return Series(x, donors["value"], colour, "dots", donors["note"].tolist(), donors["label"].tolist())


def _slope(donors: pd.DataFrame) -> list[Series]:
    (colour,) = palette(1)
    ends, heights = np.polynomial.Polynomial.fit(donors["condition"], donors["value"], 1).linspace(2)
    return [_dots(donors["condition"], donors, colour), Series(ends, heights, colour)]


def _by_condition(donors: pd.DataFrame, comparison: Comparison) -> Iterator[Series]:
    """A condition has one colour in all of a comparison's charts."""
    conditions = comparison.values["condition"].cat.categories
    colours = dict(zip(conditions, palette(len(conditions)), strict=True))
    for position, (condition, own) in enumerate(donors.groupby("condition", observed=True)):
        spread = np.linspace(-0.45, 0.45, len(own) + 2)[1:-1]
        yield Series([position - 0.35, position + 0.35], [own["value"].mean()] * 2, colours[condition])
        yield _dots(position + spread, own, colours[condition])

"""Tables that the page sorts, searches and saves. `scripts/columns.js` reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from .packing import deflated, planes

#: How cells are shown. A "share" has a bar. "domains" lists several, with commas. "points" are positions in
#: the table's `Points`. The last five are buttons that show something on the map.
Style = Literal[
    "text",
    "number",
    "count",
    "percent",
    "share",
    "pvalue",
    "change",
    "domains",
    "points",
    "gene",
    "domain",
    "module",
    "zone",
    "piece",
]
#: Longer tables keep three digits of each number.
_MOST_EXACT_ROWS = 20_000
#: The bytes that hold those digits.
_SHORT = 3


class Column(NamedTuple):
    """A column of a frame, as the page shows it."""

    name: str
    heading: str
    style: Style = "text"


class Points(NamedTuple):
    """Tests × donors, and what `scripts/points.js` needs to draw them."""

    values: np.ndarray
    description: dict[str, Any]


@dataclass(frozen=True)
class Table:
    """A frame and the `columns` that are shown. The saved CSV file has the frame's other columns too."""

    id: str
    frame: pd.DataFrame
    columns: Sequence[Column]
    #: Columns that get a menu, and the text for no choice.
    menus: Mapping[str, str] = field(default_factory=dict)
    #: How many rows were left out for lack of room.
    n_omitted: int = 0
    #: Columns that only the page needs.
    unsaved: Sequence[str] = ()
    #: The function of `scripts/summaries.js` that makes the rows for each merge or cut, and its arguments.
    made_by: Sequence[str] = ()
    points: Points | None = None

    @classmethod
    def plain(cls, id: str, frame: pd.DataFrame, **styles: Style) -> "Table":
        """Show every column, by its name and type unless `styles` says otherwise."""
        columns = [
            Column(name, _heading(name), styles.get(name, _style(frame[name]))) for name in frame.columns
        ]
        return cls(id, frame, columns)

    def shows(self, name: str) -> bool:
        return any(column.name == name for column in self.columns)

    def packed(self) -> tuple[dict[str, Any], bytes]:
        """The table's description, and its columns' bytes: codes for text, and float64 for numbers."""
        kept = 8 if len(self.frame) <= _MOST_EXACT_ROWS else _SHORT
        stored = []
        parts = []
        for name, values in self.frame.items():
            if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
                width = 8 if pd.api.types.is_integer_dtype(values) else kept
                numbers = values.to_numpy(np.float64, na_value=np.nan)
                stored.append({"name": name, "width": width})
                parts.append(planes(_rounded(numbers, width), "<f8", width))
            else:
                labels = pd.Categorical(values)
                stored.append({"name": name, "width": 4, "names": ["", *map(str, labels.categories)]})
                parts.append(planes(labels.codes.astype(np.int64) + 1, "<u4"))
        if self.points is not None:
            parts.append(planes(_rounded(self.points.values, _SHORT), "<f8", _SHORT))
        # In a file, a heading must make sense without its neighbour.
        headings = {column.name: column.heading for column in self.columns if column.heading != "to"}
        description = {
            "rows": len(self.frame),
            "omitted": self.n_omitted,
            "stored": [own | {"heading": headings.get(own["name"], _heading(own["name"]))} for own in stored],
            "points": self.points and self.points.description | {"width": _SHORT},
            "madeBy": self.made_by,
            "unsaved": self.unsaved,
            "shown": [{"name": column.name, "style": column.style} for column in self.columns],
        }
        return description, deflated(*parts)


_HEADINGS = {
    "n_locations": "Locations",
    "log2_fold_change": "Log₂ fold change",
    "pvalue": "p",
    "padj": "Adjusted p",
    "lower": "95% from",
    "upper": "95% to",
    "log2_range": "Log₂ range",
    "zone_share": "Share in zones",
    "gene_id": "Gene ID",
    "pip": "Probability of membership",
    "r_held_out": "Correlation with held-out spots",
    "r_hat": "R-hat",
    "ess": "Effective sample size",
    "icl": "ICL",
}


def _heading(name: str) -> str:
    words = name.removeprefix("n_").replace("_", " ")
    return _HEADINGS.get(name, words[:1].upper() + words[1:])


def _style(values: pd.Series) -> Style:
    if values.name in ("pvalue", "padj"):
        return "pvalue"
    if values.name == "gene":
        return "gene"
    if pd.api.types.is_integer_dtype(values):
        return "count"
    return "number" if pd.api.types.is_float_dtype(values) else "text"


def _rounded(numbers: np.ndarray, width: int) -> np.ndarray:
    """Add half of the last place that is kept, so that dropping the other bytes rounds to the nearest."""
    if width == 8:
        return numbers
    half = np.uint64(1 << (8 * (8 - width) - 1))
    return np.where(np.isfinite(numbers), (numbers.view(np.uint64) + half).view(np.float64), numbers)

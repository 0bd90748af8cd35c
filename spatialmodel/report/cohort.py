"""The report's part on several sections: what each is made of, and tests between donors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.tissue import unique_names
from .results import Results
from .sheets import Summary
from .tables import Column, Table


@dataclass(frozen=True)
class Shares:
    """Each domain's share of each section, as bars and as a table."""

    bars: list[dict[str, Any]]
    table: Table

    @classmethod
    def of(cls, results: Results, sheets: Sequence[Summary]) -> "Shares | None":
        sections = [sheet.section for sheet in sheets]
        if results.labels is None or len(set(sections)) < 2:
            return None
        sizes = pd.DataFrame([sheet.sizes for sheet in sheets]).groupby(np.array(sections), sort=False).sum()
        sizes = sizes.loc[:, sizes.sum() > 0]
        totals = sizes.sum(axis=1)
        shares = sizes.div(totals.clip(lower=1), axis=0)
        names = [results.labels.names[code] for code in shares]
        colours = [results.labels.colours[code] for code in shares]
        bars = [
            {
                "section": section,
                "sheet": sections.index(section),
                "total": totals[section],
                "parts": list(zip(names, colours, row, strict=True)),
            }
            for section, row in shares.iterrows()
        ]
        frame = pd.concat([totals, shares], axis=1).reset_index()
        frame.columns = unique_names(["section", "n_locations", *names])
        columns = [Column("section", "Section"), Column("n_locations", "Locations", "count")]
        columns += [
            Column(column, name, "percent", is_domain=True)
            for column, name in zip(frame.columns[2:], names, strict=True)
        ]
        return cls(bars, Table("sections", frame, columns))

"""The report's part on domains: their list, zones and composition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .. import get
from ..core.errors import InputError
from .markers import Tests
from .results import Results
from .sheets import Summary
from .tables import Column, Table


@dataclass(frozen=True)
class Domains:
    """Sizes and shares are summed over the sheets, since the results' own table may be a sample."""

    key: str
    entries: list[dict[str, Any]]
    summary: Table
    zone_share: float
    zones: Table | None
    composition: Table | None

    @classmethod
    def of(cls, results: Results, key: str, sheets: Sequence[Summary], tests: Tests | None) -> "Domains":
        assert results.labels is not None
        sizes = np.sum([sheet.tally.sizes for sheet in sheets], axis=0)
        confidence = np.sum([sheet.tally.confidence for sheet in sheets], axis=0)
        counted = pd.DataFrame(
            {
                "domain": results.labels.names,
                "n_locations": sizes,
                "share": sizes / max(sizes.sum(), 1),
                "confidence": confidence / np.maximum(sizes, 1),
            }
        )
        described = results.domains.drop(columns=["n_locations", "confidence"])
        frame = counted[sizes > 0].merge(described, how="left", on="domain")
        frame = frame.fillna(dict.fromkeys(["markers", "candidates", "reference", "name", "status"], ""))
        colours = dict(zip(results.labels.names, results.labels.colours, strict=True))
        sets = tests.sets.leading if tests and tests.sets else {}
        entries = [
            row
            | {
                "colour": colours[row["domain"]],
                "genes": _leading_genes(tests, row["domain"]),
                "sets": sets.get(row["domain"], []),
            }
            for row in frame.to_dict("records")
        ]
        shares: dict[str, Any] = dict.fromkeys(["share", "confidence", "zone_share"], "percent")
        return cls(
            key,
            entries,
            Table.plain("domains", frame, domain="domain", **shares),
            sum(sheet.tally.n_in_zones for sheet in sheets) / max(sizes.sum(), 1),
            _zones(sheets),
            _composition(results, key),
        )


def _leading_genes(tests: Tests | None, domain: str) -> list[dict[str, Any]]:
    """A domain's markers or, if it has none, its candidates."""
    if tests is None:
        return []
    own = tests.leading[tests.leading["group"] == domain]
    return (own[own["is_marker"]] if own["is_marker"].any() else own.head(5)).to_dict("records")


def _zones(sheets: Sequence[Summary]) -> Table | None:
    parts = [
        sheet.tally.zones.assign(sheet=number, section=sheet.description["title"])
        for number, sheet in enumerate(sheets)
        if len(sheet.tally.zones)
    ]
    if not parts:
        return None
    zones = pd.concat(parts).sort_values("n_locations", ascending=False, kind="stable")
    columns = [
        Column("zone", "Zone", "zone"),
        *([Column("section", "Section")] if len(sheets) > 1 else []),
        Column("domains", "Joins domains"),
        Column("n_locations", "Locations", "count"),
    ]
    return Table("zones", zones, columns, unsaved=("sheet", "x", "y", "extent"))


def _composition(results: Results, key: str) -> Table | None:
    try:
        shares = get.composition(results.tissue, key=key)
    except InputError:  # The table has no nuclei or cell types.
        return None
    if shares.attrs["stale"] and key not in results.stale:
        return None
    columns = [
        Column("domain", "Domain", "domain"),
        Column("cell_type", "Class"),
        Column("mean", "Share", "share"),
        Column("lower", "95% from", "percent"),
        Column("upper", "to", "percent"),
    ]
    shares["domain"] = pd.Categorical(shares["domain"], shares["domain"].unique())
    return Table("composition", shares, columns, {"domain": "All domains", "cell_type": "All classes"})

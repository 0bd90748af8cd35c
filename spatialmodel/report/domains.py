"""The report's part on domains: their list, zones and composition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from .. import get
from ..core.errors import InputError
from ..models.domains.defaults import Defaults
from ..models.domains.edits import as_labelled
from .layers import Layer
from .markers import Tests
from .pieces import pieces_table
from .results import Results
from .sheets import Summary
from .tables import Column, Table
from .tree import described_tree


class Crossed(NamedTuple):
    """One of the user's columns against the domains: the number of locations, as domains × labels."""

    layer: Layer
    counts: pd.DataFrame

    @property
    def agreement(self) -> float:
        """How much more of each domain its commonest label takes than the tissue's commonest would."""
        counts = self.counts.to_numpy()
        return float((counts.max(axis=1).sum() - counts.sum(axis=0).max()) / max(counts.sum(), 1))

    @property
    def table(self) -> Table:
        return Table(f"domains-by-{self.layer.title}", pd.DataFrame(), [], made_by=["crossed", self.layer.id])


@dataclass(frozen=True)
class Domains:
    """Sizes and shares are summed over the sheets, since the results' own table may be a sample."""

    #: Each domain's share of each section.
    BY_SECTION: ClassVar = Table("sections", pd.DataFrame(), [], made_by=["sections"])

    key: str
    entries: list[dict[str, Any]]
    summary: Table
    zone_share: float
    zones: Table | None
    pieces: Table | None
    composition: Table | None
    #: The column that agrees best with the domains comes first.
    crossed: list[Crossed]
    #: What `scripts/grouping.js` adds up.
    for_scripts: dict[str, Any]

    @classmethod
    def of(
        cls,
        results: Results,
        key: str,
        sheets: Sequence[Summary],
        layers: Mapping[str, Layer],
        tests: Tests | None,
    ) -> "Domains":
        assert results.labels is not None
        sizes = np.sum([sheet.tally.counted["domains"].sizes for sheet in sheets], axis=0)
        probabilities = np.sum([sheet.tally.probabilities for sheet in sheets], axis=0)
        counted = pd.DataFrame(
            {
                "domain": results.labels.names,
                "n_locations": sizes,
                "share": sizes / max(sizes.sum(), 1),
                "confidence": probabilities.diagonal() / np.maximum(sizes, 1),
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
        summary = Table.plain("domains", frame, domain="domain", reference="domain", **shares)
        crossed = [
            Crossed(layers[id], pd.DataFrame(counts[:, 1:], results.labels.names, layers[id].names))
            for id, counts in _crossed(sheets, "domains").items()
        ]
        crossed.sort(key=lambda own: -own.agreement)
        present = {name: colours[name] for name in frame["domain"]}
        for_scripts = {
            "counted": {by: _counted(sheets, by) for by in sheets[0].tally.counted},
            "probabilities": _with_nulls(probabilities),
            "reproducibility": _with_nulls(
                described.set_index("domain")["reproducibility"].reindex(list(colours))
            ),
            "votes": _votes(results, key),
            "bestLabels": crossed[0].layer.id if crossed else None,
            "tree": described_tree(results.tree, present) if present and results.tree is not None else None,
        }
        titles = [sheet.description["title"] for sheet in sheets]
        return cls(
            key,
            entries,
            replace(summary, made_by=["domains"]),
            sum(sheet.tally.n_in_zones for sheet in sheets) / max(sizes.sum(), 1),
            _zones(sheets),
            pieces_table([sheet.tally.pieces for sheet in sheets], titles, results.labels.names),
            _composition(results, key),
            crossed,
            for_scripts,
        )


def _crossed(sheets: Sequence[Summary], by: str) -> dict[str, np.ndarray]:
    own = [sheet.tally.counted[by].crossed for sheet in sheets]
    return {id: np.sum([counts[id] for counts in own], axis=0) for id in own[0]}


def _counted(sheets: Sequence[Summary], by: str) -> dict[str, Any]:
    return {
        "sizes": [sheet.tally.counted[by].sizes.tolist() for sheet in sheets],
        "crossed": {id: counts.tolist() for id, counts in _crossed(sheets, by).items()},
    }


def _votes(results: Results, key: str) -> dict[str, Any] | None:
    """What gives any union of domains its reproducibility, if the fit kept it."""
    if results.labels is None or not results.has(key, "votes"):
        return None
    estimates = as_labelled(results.stored[key].estimates)
    parts = estimates["voted_parts"].reindex(domain=np.array(results.labels.names, object), fill_value=False)
    return {
        "overlaps": estimates["vote_overlaps"].to_numpy().tolist(),
        "parts": [np.flatnonzero(own).tolist() for own in parts.to_numpy()],
        "least": estimates.attrs.get("least_reproducibility", Defaults.least_reproducibility),
    }


def _with_nulls(values: Any) -> Any:
    """JSON has no NaN."""
    numbers = np.asarray(values, float).round(4)
    return np.where(np.isfinite(numbers), numbers.astype(object), np.array(None)).tolist()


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
        Column("domains", "Joins domains", "domains"),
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

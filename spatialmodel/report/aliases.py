"""What an anonymous report says in place of the names of sections, donors, batches and files."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from ..data.labels import text_labels
from ..data.tissue import ONE_SECTION
from ..results.notes import Note
from .comparisons import Comparison
from .findings import Verdict
from .other_models import OtherResult
from .own_labels import columns_of, sample_columns
from .remarks import QUOTED, sentences_of
from .results import Results
from .sentences import Sentence
from .sheets import Summary

_FILE = re.compile(r"[\\/]|\w\.[A-Za-z]\w{1,7}\b")
_WITHHELD = "(A remark that names a file is left out.)"
#: In running text, these are words or numbers more often than names.
_INDISTINCT = re.compile(r"[A-Za-z]|\d{1,3}|(Section|Donor|Batch) \d+")


@dataclass(frozen=True)
class Aliases:
    """Sections and donors are numbered in their order on the page."""

    sections: dict[str, str]
    donors: dict[str, str]
    batches: dict[str, str]
    donor_column: str | None
    #: The names that the page needs as they are: of results, columns, genes, domains and conditions.
    public: frozenset[str]

    @classmethod
    def of(cls, results: Results, sheets: Sequence[Summary], comparisons: Sequence[Comparison]) -> "Aliases":
        tissue = results.tissue
        obs = tissue.table.obs
        column = sample_columns(results).get("donor")
        donors = [own.removeprefix(f"{column} ") for sheet in sheets if (own := sheet.description["donor"])]

        def labels(role: str) -> list[str]:
            return [name for own in columns_of(results, role) for name in text_labels(obs[own]).categories]

        sections = [*(sheet.section for sheet in sheets), *tissue.named_sections.categories]
        numbered = (
            _numbered("Section", [*sections, *labels("section_key")]),
            _numbered("Donor", [*donors, *labels("donor")]),
            _numbered("Batch", labels("batch_key")),
        )
        public = {ONE_SECTION, *results.stored, *results.stale, *obs, *tissue.genes}
        public.update(results.labels.names if results.labels else ())
        for each in comparisons:
            public.update(map(str, each.n_donors.index))
        for key in results.keys("cell_types"):
            public.update(results.stored[key].estimates["type"].to_numpy())
        return cls(*numbered, column, frozenset(public))

    def sheet(self, sheet: Summary) -> Summary:
        """The ids of locations go too, since they often hold the section's name."""
        section = self.sections[sheet.section]
        title, donor = sheet.description["title"], sheet.description["donor"]
        depth = re.search(r"z = [-\d.e+]+( to [-\d.e+]+)?$", title)
        title = ", ".join([section] * title.startswith(sheet.section) + ([depth[0]] if depth else []))
        named = {"title": title, "donor": donor and self.donors[donor.removeprefix(f"{self.donor_column} ")]}
        assets = {name: content for name, content in sheet.assets.items() if name != "ids"}
        return sheet._replace(description=sheet.description | named, section=section, assets=assets)

    def comparison(self, comparison: Comparison) -> Comparison:
        def alias(donor: str) -> str:
            # Donors that share a name across conditions are called as in "1 (treated)".
            own = max((name for name in self.donors if f"{donor} (".startswith(f"{name} (")), key=len)
            return self.donors[own] + donor.removeprefix(own)

        donors = comparison.values["donor"]
        names = {donor: alias(donor) for donor in donors.unique()}
        return replace(comparison, values=comparison.values.assign(donor=donors.map(names)))

    def other(self, result: OtherResult) -> OtherResult:
        """A column of a plugin's table that holds nothing but ids loses them, however short they are."""

        def column(values: pd.Series) -> pd.Series:
            names = set(values.dropna().unique()) if not pd.api.types.is_numeric_dtype(values) else set()
            are_ids = names <= self._names.keys() and not names <= self.public
            return values.map(self._names) if are_ids else values

        tables = {title: replace(own, frame=own.frame.apply(column)) for title, own in result.tables.items()}
        return replace(result, tables=tables)

    def verdict(self, verdict: Verdict) -> Verdict:
        findings = (
            own
            if own.level == "result" or own.names or isinstance(own.text, Sentence)
            else own._replace(text=self.note(own.text), advice="")
            for own in verdict.findings
        )
        return replace(verdict, findings=tuple(dict.fromkeys(findings)))

    def note(self, note: str) -> Note:
        """A note is free text, so it keeps only those quoted names that are known to be harmless."""

        def quoted(found: re.Match[str]) -> str:
            name = found[0][1:-1]
            if name in self.public:  # A section may be called like a gene or a domain.
                return "'…'" if name in self._names else found[0]
            return f"'{self._names.get(name, '…')}'"

        sentences = sentences_of(self.hidden(QUOTED.sub(quoted, note)))
        kept = dict.fromkeys(_WITHHELD if _FILE.search(QUOTED.sub("", own)) else own for own in sentences)
        return Note(" ".join(kept), Note(note).severity)

    def hidden(self, value: Any) -> Any:
        """Replace the names wherever else they stand, as among the groups of a test or a plugin's labels."""
        if isinstance(value, Mapping):
            return {key: self.hidden(own) for key, own in value.items()}
        if isinstance(value, list | tuple):
            return [self.hidden(own) for own in value]
        if isinstance(value, str) and not hasattr(value, "__html__") and value not in self.public:
            return self._distinct.sub(lambda found: self._names[found[0]], value)
        return value

    @cached_property
    def _names(self) -> dict[str, str]:
        return self.batches | self.donors | self.sections

    @cached_property
    def _distinct(self) -> re.Pattern[str]:
        names = [name for name in self._names if name not in self.public and not _INDISTINCT.fullmatch(name)]
        either = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
        return re.compile(rf"(?<![^\W_])(?:{either})(?![^\W_])")


def _numbered(word: str, names: Iterable[str]) -> dict[str, str]:
    return {name: f"{word} {number}" for number, name in enumerate(dict.fromkeys(names), 1)}

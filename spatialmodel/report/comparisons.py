"""Every kind of test between donors in one form, with the words for what it compared."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .. import get
from ..get._cohorts import UNITS
from ..get._results import ALPHA
from ..models.donors.abundance import PER_UNIT
from .results import Results
from .sentences import Kind, Sentence, counted, listed, named

#: The statuses of a whole comparison that could not be made.
UNTESTED = ("too few donors", "confounded")
_N_STRONGEST = 25


@dataclass(frozen=True)
class Comparison:
    """`tests` has a row for each test, the strongest first, and `values` one for each of its donors.

    Both have the columns `within`, which is blank for the whole tissue, and `group`, which may be a gene.
    """

    results: Results
    key: str
    tests: pd.DataFrame
    values: pd.DataFrame

    @classmethod
    def all_of(cls, results: Results) -> list["Comparison"]:
        """Genes come first, and then what is measured in the whole tissue."""
        found = [
            cls._of_genes(results, key)
            if results.kind(key) == "pseudobulk"
            else cls._of_measures(results, key)
            for key in results.keys("pseudobulk", "abundance")
            # A plugin's model may not say how its donors were compared.
            if {"condition", "donor", "groupby"} <= set(results.stored[key].settings["model"])
        ]
        return sorted(found, key=lambda each: (each.measure != "genes", each.within is not None))

    @classmethod
    def _of_measures(cls, results: Results, key: str) -> "Comparison":
        tests = get.abundance(results.tissue, key=key)
        tests = tests.rename(columns={"log2_fold_change": "effect", "difference": "effect"})
        values = get.donor_values(results.tissue, key=key)
        if "within" not in tests:
            tests["within"] = values["within"] = ""
        return cls(results, key, tests.sort_values("pvalue", kind="stable"), values)

    @classmethod
    def _of_genes(cls, results: Results, key: str) -> "Comparison":
        """Of the tests without a difference, each comparison keeps its strongest."""
        estimates = results.stored[key].estimates
        values = pd.DataFrame(columns=["gene", "group", "reference", "donor", "condition", "value", "size"])
        if results.has(key, "donors"):
            values = get.donor_values(results.tissue, key=key)
        values = values.rename(columns={"group": "within", "gene": "group", "reference": "pair"})
        statuses = np.array(estimates["status"].attrs["categories"], object)
        statuses[statuses == "small group"] = UNTESTED[0]
        parts = []
        for number in range(estimates.sizes["contrast"]):
            own = estimates.isel(contrast=number)
            within, pair = own["group"].item(), own["reference"].item()
            condition, _, reference = pair.rpartition(" vs ")
            for name in estimates.attrs.get("conditions", ()):  # A name may hold " vs " too.
                if pair.endswith(f" vs {name}") and len(name) > len(reference):
                    condition, reference = pair.removesuffix(f" vs {name}"), name
            columns = {name: own[name].to_numpy() for name in ("pvalue", "padj")}
            columns |= {"group": results.tissue.genes, "effect": own["log2_fold_change"].to_numpy()}
            about = {"within": within, "pair": pair, "condition": condition, "reference": reference}
            tests = pd.DataFrame(columns | about | {"status": statuses[own["status"].to_numpy()]})
            tests = tests[results.tissue.is_gene].sort_values("pvalue", kind="stable")
            parts.append(tests[(tests["padj"] < ALPHA) | (np.arange(len(tests)) < _N_STRONGEST)])
        return cls(results, key, pd.concat(parts).sort_values("pvalue", kind="stable"), values)

    @property
    def model(self) -> dict[str, Any]:
        return self.results.stored[self.key].settings["model"]

    @property
    def measure(self) -> str:
        """One of "shares", "contacts", "levels" and "genes"."""
        return self.model.get("measure", "genes")

    @property
    def within(self) -> str | None:
        """The column whose groups were each tested by themselves."""
        return self.model["groupby" if self.measure == "genes" else "within"]

    @property
    def anchor(self) -> str:
        return f"between-{self.key}"

    @cached_property
    def is_slope(self) -> bool:
        return bool(self.tests["reference"].str.startswith(PER_UNIT).all())

    @cached_property
    def differing(self) -> pd.DataFrame:
        return self.tests[self.tests["padj"] < ALPHA]

    @cached_property
    def listed_values(self) -> pd.DataFrame:
        """The `values` of the `tests`. Other genes may have values too."""
        likely = self.values[self.values["group"].isin(self.tests["group"])]
        return likely.merge(self.tests[self.test_columns].drop_duplicates())

    @cached_property
    def _rows_by_test(self) -> dict[Any, Any]:
        return self.listed_values.groupby(self.test_columns).indices

    @property
    def test_columns(self) -> list[str]:
        return ["within", "group", *(["pair"] if self.measure == "genes" else [])]

    def donors_of(self, test: pd.Series) -> pd.DataFrame:
        """A test's rows of `values`, in all the conditions that are known for it."""
        return self.listed_values.iloc[self._rows_by_test.get(tuple(test[self.test_columns]), [])]

    @property
    def unit(self) -> str:
        return UNITS[self.measure]

    @cached_property
    def size_unit(self) -> str:
        """What a donor's `size` counts."""
        if self.measure == "contacts":
            return "contacts"
        column = self.model["groupby"]
        is_composition = self.measure == "shares" and column not in self.results.tissue.table.obs
        return "cells" if is_composition and self._noun(column) != "cell type" else "locations"

    @property
    def group_kind(self) -> Kind | None:
        return "gene" if self.measure == "genes" else self._kind(self.model["groupby"])

    @property
    def within_kind(self) -> Kind | None:
        return self._kind(self.within)

    @property
    def things(self) -> str:
        """What was compared, such as "cell types' shares"."""
        if self.measure == "genes":
            return "genes"
        column = self.model["groupby"]
        noun = self._noun(column)
        if self.measure == "contacts":
            return "borders"
        return f"{noun}s' {self.measure}" if noun else f"{self.measure} of “{column}”"

    @property
    def title(self) -> str:
        """What was compared and where, such as "genes within domains"."""
        if self.within is None:
            return self.things
        noun = self._noun(self.within)
        groups = f"{noun}s" if noun else f"the groups of “{self.within}”"
        return f"{self.things} {'between' if self.measure == 'contacts' else 'within'} {groups}"

    def place(self, *groups: str) -> Sentence:
        """Some groups of `within`, such as "domain 2"."""
        return named(self.within_kind, groups)

    def subject(self, test: pd.Series) -> Sentence:
        """What one test is about, such as "the share of Fibroblasts in domain 2"."""
        group = named(self.group_kind, [test["group"]])
        if self.measure == "contacts":
            return Sentence(
                "the share of the border of ", self.place(test["within"]), " that touches ", group
            )
        where = Sentence(" in ", self.place(test["within"])) if test["within"] else ""
        return Sentence("the share of " if self.measure == "shares" else "", group, where)

    @cached_property
    def n_donors(self) -> pd.Series:
        """By condition, the donors that are in any test."""
        return self.values.groupby("condition", observed=True)["donor"].nunique()

    @property
    def donors(self) -> str:
        """Such as "6 donors (3 control and 3 treated)"."""
        total = counted(self.values["donor"].nunique(), "donor")
        each = listed(f"{n} {condition}" for condition, n in self.n_donors.items())
        return total if self.is_slope else f"{total} ({each})"

    @property
    def only_against(self) -> str:
        """Of three conditions or more, says so if each was compared with one reference alone."""
        references = self.tests["reference"].unique()
        if self.is_slope or len(references) > 1 or self.tests["condition"].nunique() < 2:
            return ""
        return f"The {self.title} were compared with {references[0]} only."

    def _kind(self, column: str | None) -> Kind | None:
        if column is not None and column == self.results.first("domains"):
            return "domain"
        return "module" if column is not None and column == self.results.first("modules") else None

    def _noun(self, column: str) -> str | None:
        types = self.results.first("cell_types")
        return "cell type" if types and column in (types, f"{types}_label") else self._kind(column)

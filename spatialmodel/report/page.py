"""Gathers the parts of the report, and fills in its template."""

import hashlib
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..core.runtime import Runtime
from ..core.staging import staged
from ..data.labels import NO_MARK
from ..display.colours import EXPRESSION, MISSING, PALETTE, palette, ramp
from ..display.expression import UNIT
from .aliases import Aliases
from .cell_types import CellTypes
from .cohort import DonorTests
from .comparisons import Comparison
from .diagnostics import Diagnostics
from .domains import Domains
from .findings import Verdict, judged
from .gradients import Measure, Trends
from .histology import Histology
from .markers import Tests
from .methods import methods
from .modules import Modules
from .other_models import OtherResult
from .own_labels import tested_columns, without_ids
from .plan import IN_A_FILE, SERVED, Plan
from .points import with_points
from .remarks import as_notes
from .rendering import render
from .results import MEASURES, Results
from .run_record import RunRecord
from .sections import Known, Loader, drawn
from .sentences import mentioned_genes
from .sheets import Sheet, Summary, sheets_of


def write(
    data: Any,
    path: str | os.PathLike[str],
    *,
    table_key: str | None = None,
    title: str | None = None,
    notes: Iterable[str] = (),
    settings: str | None = None,
    anonymous: bool = False,
    sections: Mapping[str, Loader] | None = None,
    client: Any = None,
) -> Verdict:
    """Write every result in the table as one HTML file: a viewer of the tissue that works offline.

    Results are found by their recorded kind. Those of a plugin's model are shown as maps and tables. The
    table is not changed.

    Parameters
    ----------
    data
        A SpatialData or an AnnData with results.
    path
        The file to write or replace.
    table_key
        The table of a SpatialData that has several.
    title
        The page's heading.
    notes
        Remarks on the data, in plain words, to list in the verdict.
    settings
        The text of the run's settings file, to show under the methods.
    anonymous
        Number the sections and donors. Leave out file names, settings, the locations' ids, your columns that
        no result tested, and tests whose groups are whole sections, donors or batches. Such a page cannot be
        marked. It still shows the tissue, the conditions, the labels that you tested, and your `title`.
    sections
        For a cohort that does not fit in memory: for each section's name, a function that opens it with its
        results. They are drawn one at a time, and `data` may then be a sample of their locations.
    client
        A `dask.distributed.Client` on which to open and draw those `sections`.

    Returns
    -------
    The `verdict` that the page opens with.

    Examples
    --------
    >>> section = sm.datasets.tissue(200, 40, n_domains=2, fold_change=5)
    >>> _ = sm.tl.domains(section, 2)
    >>> verdict = sm.report.write(section, "report.html", title="Case 12")
    """
    with staged(path) as temporary, Runtime.create().running():
        known = Known.of(data)
        results = Results.of(known.data, table_key)
        # A result's own notes are not recorded, so that they go when it is computed again.
        others = [note for note in as_notes(notes) if note not in results.notes]
        run = RunRecord(title or "Spatial analysis", others, settings)
        shown = without_ids(results) if anonymous else results
        page = Page.of(shown, run, table_key=table_key, loaders=sections, client=client, known=known)
        with temporary.open("w", encoding="utf-8") as file:
            file.writelines((page.anonymous() if anonymous else page).html())
    return page.verdict


@dataclass(frozen=True)
class Page:
    """Everything that the template shows. A `served` page asks for its sheets' assets as it needs them."""

    results: Results
    run: RunRecord
    verdict: Verdict
    plan: Plan
    sheets: list[Summary]
    #: What makes the assets of a served page.
    sources: list[Sheet]
    tests: list[Tests]
    comparisons: list[Comparison]
    modules: Modules | None
    trends: list[Trends]
    others: list[OtherResult]
    served: bool
    aliases: Aliases | None = None

    @classmethod
    def of(
        cls,
        results: Results,
        run: RunRecord,
        *,
        table_key: str | None = None,
        loaders: Mapping[str, Loader] | None = None,
        client: Any = None,
        served: bool = False,
        known: Known | None = None,
    ) -> "Page":
        budget = SERVED if served else IN_A_FILE
        tested = results.keys("markers", "pseudobulk")
        most_rows = budget.tests / max(1, len(tested) + len(results.keys(None)))
        tests = [Tests.of(results, key, most_rows) for key in tested]
        others = [OtherResult.of(results, key, most_rows) for key in results.keys(None)]
        modules = None if (key := results.first("modules")) is None else Modules.of(results, key)

        trends = [Trends.of(results, key) for key in results.keys("trends")]

        comparisons = Comparison.all_of(results)
        verdict = judged(results, comparisons, run.notes)

        genes = results.tissue.genes
        named = [gene for part in tests for gene in part.leading["gene"].cat.codes]
        named += genes.get_indexer(genes.intersection(mentioned_genes(verdict.findings))).tolist()
        charted = (each.tests["group"] for each in comparisons if each.measure == "genes")
        further = [gene for own in charted for gene in genes.get_indexer(own)]
        further += [gene for part in tests for gene in part.further]
        for part in trends:
            named += part.further[: len(part.charts)].tolist()
            further += part.further.tolist()
        if modules is not None:
            named += genes.get_indexer(modules.leading).tolist()
            further += genes.get_indexer(modules.further).tolist()
        known = known or Known(results.tissue)
        sizes = results.tissue.named_sections.value_counts().tolist()
        if loaders:
            sizes = list(known.sizes) or [math.inf] * max(len(loaders), len(sizes))
        plan = Plan.of(results, named, further, budget, sizes, table_key)
        sources = [] if loaders else sheets_of(results.tissue, plan, known.pieces)
        sheets = drawn(loaders, plan, client) if loaders else [sheet.summary(not served) for sheet in sources]
        return cls(
            results,
            run,
            verdict,
            plan,
            sheets,
            sources,
            tests,
            comparisons,
            modules,
            trends,
            others,
            served,
        )

    def anonymous(self) -> "Page":
        aliases = Aliases.of(self.results, self.sheets, self.comparisons)
        return replace(
            self,
            run=RunRecord(aliases.hidden(self.run.title), list(map(aliases.note, self.run.notes))),
            verdict=aliases.verdict(self.verdict),
            sheets=list(map(aliases.sheet, self.sheets)),
            comparisons=list(map(aliases.comparison, self.comparisons)),
            others=list(map(aliases.other, self.others)),
            aliases=aliases,
        )

    @property
    def n_locations(self) -> int:
        return sum(sheet.n_locations for sheet in self.sheets) or len(self.results.tissue)

    @property
    def n_sections(self) -> int:
        return len({sheet.section for sheet in self.sheets})

    def html(self, marks_file: Path | None = None, can_finish: bool = False) -> Iterator[str]:
        """Without a `marks_file` that a server writes, the browser keeps a reader's marks."""
        results = self.results
        tests = list(map(self._with_donors, self.tests))
        of_markers = [part for part in tests if part.key in results.keys("markers")]
        of_domains = next((part for part in of_markers if part.of_domains), None)
        markers = of_domains or next(iter(of_markers), None)
        key = results.first("domains")
        domains = None if key is None else Domains.of(results, key, self.sheets, self.plan.by_id, of_domains)
        recorded = {key: result.settings for key, result in results.stored.items()}
        context = {
            "run": self.run,
            "anonymous": self.aliases is not None,
            "tested_columns": tested_columns(results),
            "recorded": json.dumps(recorded, indent=2, ensure_ascii=False),
            "results": results,
            "verdict": self.verdict,
            "n_sections": self.n_sections,
            "n_locations": self.n_locations,
            "n_genes": int(results.tissue.is_gene.sum()),
            "layers": self.plan.layers,
            "domains": domains,
            "markers": markers,
            "tests": tests,
            "modules": self.modules,
            "cell_types": [CellTypes.of(results, key) for key in results.keys("cell_types")],
            "shares": Domains.BY_SECTION if domains and self.n_sections > 1 else None,
            "comparisons": [DonorTests.of(each) for each in self.comparisons],
            "measures": [Measure.of(results, key) for key in results.keys(*MEASURES)],
            "trends": self.trends,
            "histology": Histology.of(results),
            "others": self.others,
            "diagnostics": Diagnostics.of(results),
            "methods": methods(results, self.sheets, self.comparisons, self.n_sections, self.n_locations),
        }
        assets = {
            f"{number}/{name}": content
            for number, sheet in enumerate(self.sheets)
            for name, content in sheet.assets.items()
        }
        more = {"marking": self._marking(marks_file, can_finish), "domains": domains and domains.for_scripts}
        return render(context, self._manifest() | more, assets, self.aliases)

    def _with_donors(self, tests: Tests) -> Tests:
        for comparison in self.comparisons:
            if comparison.key == tests.key:
                names = {"group": "within", "gene": "group", "reference": "pair"}
                return replace(tests, table=with_points(tests.table, comparison, names))
        return tests

    def _marking(self, marks_file: Path | None, can_finish: bool) -> dict[str, Any]:
        sections = [sheet.section for sheet in self.sheets]
        # Another report of the same sections finds the marks that the browser kept.
        places = hashlib.sha256(
            repr([(own.section, own.description["width"]) for own in self.sheets]).encode()
        )
        for sheet in self.sheets:
            places.update(sheet.assets.get("ids", b""))
        return {
            "file": marks_file and marks_file.name,
            "canFinish": can_finish,
            "sections": sections if len(set(sections)) > 1 else None,
            "id": places.hexdigest()[:16],
            "colours": PALETTE,
            "refused": [*NO_MARK, "#N/A"],
        }

    def _manifest(self) -> dict[str, Any]:
        """What `scripts/page.js` hands to the other scripts."""
        plan = self.plan
        classes = sorted({name for sheet in self.sheets for name in sheet.description["nuclei"] or ()})
        return {
            "nuclei": {"names": classes, "colours": palette(len(classes))},
            "served": self.served,
            "locations": self.n_locations,
            "missing": MISSING,
            "sheets": [sheet.description | {"section": sheet.section} for sheet in self.sheets],
            "layers": [layer.describe() for layer in plan.layers],
            "moduleKey": self.modules and self.modules.key,
            "genes": {
                "names": self.results.tissue.genes[plan.genes.order].tolist(),
                "mapped": plan.genes.n_mapped,
                "perBlock": plan.genes.per_block,
                "unit": UNIT,
                "colours": ramp(EXPRESSION),
            },
        }

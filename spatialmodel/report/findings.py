"""The verdict: what was found and how far it can be trusted, in a biologist's words."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from .. import get
from ..get._markers import are_plain
from ..get._results import ALPHA
from ..models import MarkClassifier, MRFMixture
from ..models.domains.edits import PARTLY, as_labelled
from ..models.domains.kind import n_fitted
from ..models.modules.model import NO_MODULE
from ..results.slots import as_categorical
from .comparisons import Comparison
from .differences import differences, summary
from .remarks import remarks
from .results import Results, other_criterion
from .sentences import Finding, Mention, Sentence, counted, listed

#: Chains whose labels agree this well (adjusted Rand index) differ at borders only, which confidence shows.
LEAST_AGREEMENT = 0.8
MOST_ZONE_SHARE = 0.5
MOST_OWN_SHARE = 0.5
#: Domains from marks whose estimated accuracy is lower are a reason for caution.
LEAST_ACCURACY = 0.8
#: So are cell types that leave a larger share of the cells without a type.
MOST_UNKNOWN = 0.2
#: How many cell types and modules are named.
_N_NAMED = 3

#: What each status of a domain or module says about it. Any other is quoted as it is.
_STATUSES = {
    "too small": "too few locations to describe",
    "uncertain": "mostly mixed with other domains",
    "unstable": "another analysis of the same tissue would draw this differently",
    "gradient": "a slice of a smooth change, so its borders are arbitrary",
    "one section": "found in one section only. It may be that sample's own tissue, or an effect of handling",
    "one batch": "found in one batch only. It may be those samples' own tissue, or an effect of handling",
    "follows depth": "probably technical. It follows the number of molecules captured",
    "follows mitochondrial share": "probably technical. It follows the share of mitochondrial counts",
    "follows a field of view": "probably technical. It follows the edges of the microscope's fields",
    "follows the edge": "may be technical. It is a strip along the tissue's edge, with no genes of its own",
    "one donor": "found in one donor only. It may be that donor's own biology, or an effect of handling",
    "similar sections": "found only in a few sections that are as alike as one donor's. Name the donors",
    "no baseline": "so many of the genes change that their rise cannot be told from a fall of the others",
    "too few genes": "too few of its genes were measured here, so it has no map",
    "not reproducible": "the two halves of the tissue disagree on the genes",
    "not assessed": "fitted by an earlier version, which did not check modules",
}
#: Why none of a domain's genes was tested, by the tests' status.
_UNTESTED = {
    "small group": "it has too few locations, or leaves too few to compare with",
    "confounded": "its effect cannot be told from that of the sections or covariates",
}


@dataclass(frozen=True)
class Verdict:
    """What was found and what is doubtful. `print` shows it as the report does."""

    findings: tuple[Finding, ...]
    #: One line on how much differs between the conditions, if any were compared.
    summary: str = ""

    @property
    def results(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "result"]

    @property
    def doubts(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "doubt"]

    @property
    def headline(self) -> str:
        if n := len(self.doubts):
            return f"{n} {'reason' if n == 1 else 'reasons'} for caution."
        if any(finding.level == "note" for finding in self.findings):
            return "Read the notes before you rely on these results."
        return "No check casts doubt on these results."

    def __str__(self) -> str:
        marks = {"result": "", "doubt": "Caution: ", "note": "Note: "}
        lines = [
            textwrap.fill(
                f"{marks[finding.level]}{finding}", 110, initial_indent="- ", subsequent_indent="  "
            )
            for finding in self.findings
        ]
        n = len(self.results)
        return "\n".join([self.summary or "Findings", *lines[:n], self.headline, *lines[n:]][not n :])


def verdict(data: Any, *, table_key: str | None = None, notes: Iterable[str] = ()) -> Verdict:
    """Say in plain words what the domains are, what differs between conditions, and what is doubtful.

    The report opens with it, and `spatialmodel run` prints it. Nothing is written.

    Parameters
    ----------
    data
        A SpatialData or an AnnData with results.
    table_key
        The table of a SpatialData that has several.
    notes
        Further remarks on the data.

    Examples
    --------
    >>> section = sm.datasets.tissue(200, 40, n_domains=2, fold_change=5)
    >>> _ = sm.tl.domains(section, 2)
    >>> print(sm.report.verdict(section).findings[0])
    2 domains, as asked for...
    """
    results = Results.of(data, table_key)
    return judged(results, Comparison.all_of(results), notes)


def judged(results: Results, comparisons: Sequence[Comparison], notes: Iterable[str]) -> Verdict:
    findings: list[Finding] = []
    restated = [each.key for each in comparisons]
    if (key := results.first("domains")) is not None and results.domains.empty:
        findings.append(Finding("doubt", "No location was given a domain."))
    elif key in results.stale:
        findings.append(Finding("result", f"{_counted(results)}, out of date.", evidence="domains"))
    elif key is not None:
        findings += _domain_findings(results, key)
        if (markers := _markers_of(results, key)) is not None:
            findings += _marker_findings(results, markers)
            restated.append(markers)
    findings += differences(comparisons)
    if (key := results.first("cell_types")) is not None:
        findings += _cell_type_findings(results, key)
    if (key := results.first("modules")) is not None:
        findings += _module_findings(results, key)
    findings += (_trend_finding(results, key) for key in results.keys("trends"))
    said = {finding.text for finding in findings}
    findings += (finding for finding in remarks(results, notes, restated) if finding.text not in said)
    order = ["result", "doubt", "note"]
    findings.sort(key=lambda finding: order.index(finding.level))
    return Verdict(tuple(findings), summary(comparisons))


def _domain_findings(results: Results, key: str) -> Iterator[Finding]:
    estimates, settings = results.stored[key]
    is_chosen = results.has(key, "candidates")
    yield Finding("result", _why_this_many(results, key), evidence="checks" if is_chosen else "domains")
    if len(results.domains) > 1:
        yield from _what_they_are(results.domains)
    yield from _by_status("domain", results.domains)
    if estimates.attrs.get("chain_agreement", 1) < LEAST_AGREEMENT:
        where = " The map of confidence shows where." if results.has(key, "confidence") else ""
        text = f"Repeated runs of the fit label many locations differently.{where}"
        yield Finding("doubt", text, evidence="checks")
    if results.is_by(key, MarkClassifier):
        yield from _mark_findings(estimates.attrs)
        return
    if results.has(key, "zones") and (share := float(estimates["zone"].mean())) > MOST_ZONE_SHARE:
        text = f"{share:.0%} of the locations lie where domains mix. The data may not support this many."
        yield Finding("doubt", text, evidence="domains")
    yield from _follow_samples(results, key)
    if not results.is_by(key, MRFMixture) and not results.has(key, "status"):
        text = f"The model “{settings['model']['name']}” does not check its domains for technical causes."
        yield Finding("note", text)


def _what_they_are(domains: pd.DataFrame) -> Iterator[Finding]:
    """Each domain's suggested name or, if it has a name of its own, its leading markers."""
    shares = domains["n_locations"] / domains["n_locations"].sum()
    for domain, share in zip(domains.fillna({"name": ""}).to_dict("records"), shares, strict=True):
        genes = [Mention("gene", gene) for gene in domain["markers"].split(", ")[:_N_NAMED] if gene]
        size = f"{f'{share:.0%}' if share >= 0.005 else 'under 1%'} of the tissue."
        is_of_genes = all(word.endswith("+") for word in domain["name"].split())
        if domain["name"] != domain["domain"] and not is_of_genes:
            text = Sentence(f"{domain['name']}; {size}")
        else:
            text = Sentence("high in ", listed(genes), f"; {size}") if genes else Sentence(size)
        yield Finding("result", text, "domain", (domain["domain"],))


def _markers_of(results: Results, key: str) -> str | None:
    """The key of the tests that describe these domains."""
    for own in results.keys("markers"):
        if results.stored[own].settings["model"].get("groupby") == key and are_plain(*results.stored[own]):
            return own
    return None


def _marker_findings(results: Results, key: str) -> Iterator[Finding]:
    if len(results.domains) < 2:
        return
    estimates = results.stored[key].estimates
    tests = pd.DataFrame({name: estimates[name].to_numpy() for name in ("group", "reference")})
    tests["is_tested"] = estimates["padj"].notnull().any("gene").to_numpy()
    tests["has_marker"] = ((estimates["padj"] < ALPHA) & (estimates["statistic"] > 0)).any("gene").to_numpy()
    tests["status"] = [
        pd.Series(as_categorical(estimates["status"].isel(contrast=number))).mode()[0]
        for number in tests.index
    ]
    tests = tests[tests["group"].isin(results.domains["domain"])]
    for status, names in tests[~tests["is_tested"]].groupby("status", sort=False)["group"]:
        text = f"not tested for markers: {_UNTESTED.get(str(status), status)}."
        yield Finding("doubt", text, "domain", tuple(names), "markers")
    if len(names := tests.loc[tests["is_tested"] & ~tests["has_marker"], "group"]):
        text = "no marker gene was found, so the genes do not confirm a distinct tissue."
        yield Finding("doubt", text, "domain", tuple(names), "markers")
    for test in tests[tests["has_marker"] & (tests["reference"] != "rest")].to_dict("records"):
        other = Mention("domain", test["reference"])
        text = Sentence(
            "no marker against the rest of the tissue. Its genes are those against domain ", other, "."
        )
        yield Finding("note", text, "domain", (test["group"],), "markers")


def _mark_findings(learnt: Mapping[str, Any]) -> Iterator[Finding]:
    text = f"An estimated {learnt['accuracy']:.0%} of the unmarked locations are labelled as you would."
    if pd.isna(learnt["accuracy"]):
        yield Finding("doubt", "There are too few marks to estimate the accuracy. More would help.")
    elif learnt["accuracy"] < LEAST_ACCURACY:
        yield Finding("doubt", f"{text} More marks would help.")
    elif learnt["accuracy"] < 1:  # Only where nothing was left to label is it certain.
        yield Finding("result", text)
    if learnt["n_doubted"]:
        yield Finding(
            "note", f"The other marks contradict {learnt['n_doubted']:,} of the marks, which were kept."
        )


def _counted(results: Results) -> str:
    return "The tissue is one domain" if len(results.domains) == 1 else f"{len(results.domains)} domains"


def _why_this_many(results: Results, key: str) -> str:
    estimates, settings = results.stored[key]
    n = len(results.domains)
    count = _counted(results)
    if settings.get("transferred"):
        return f"{count}, learnt on other tissue and applied to this."
    if results.is_by(key, MarkClassifier):
        return f"{count}, learnt from marks."
    if not results.is_by(key, MRFMixture):
        return f"{count}, from the model “{settings['model']['name']}”."
    fitted = n_fitted(estimates)
    if "restrict_to" in settings or len(as_labelled(estimates)["value"].attrs["categories"]) != fitted:
        return f"{count}, after the fitted ones were divided or merged."
    if n != fitted:
        return f"{count}: of the {fitted} that were fitted, the rest have no location here."
    if not results.has(key, "candidates"):
        return f"{count}, as asked for. The data did not choose this number."
    fewest = int(estimates["candidate"].min())
    most = int(estimates["candidate"].max())
    if most == 1:
        return f"{count}: no other number was tried."
    if criterion := other_criterion(settings["model"]):
        return f"{count}, chosen among {fewest} to {most} by the criterion “{criterion}”."
    if n == 1:
        return f"{count}: no division into up to {most} describes it better than one of noise would."
    below = "fewer were not tried" if n == fewest else "fewer would merge tissue that differs"
    above = "more were not tried" if n == most else "more would mostly divide noise"
    return f"{count}, chosen among {fewest} to {most}: {below}, and {above}."


def _by_status(kind: Literal["domain", "module"], table: pd.DataFrame) -> Iterator[Finding]:
    for status, names in table[table["status"] != "ok"].groupby("status", sort=False, observed=True)[kind]:
        yield Finding("doubt", f"{meaning(str(status))}.", kind, tuple(names), f"{kind}s")


def meaning(status: str) -> str:
    """A status in plain words."""
    if status.startswith(PARTLY):
        return f"merged from parts, and of one part this holds: {meaning(status.removeprefix(PARTLY))}"
    if status.startswith("technical: "):
        return f"probably technical. Genes of the class “{status.partition(': ')[2]}” weigh heavily in it"
    return _STATUSES.get(status, status)


def _follow_samples(results: Results, key: str) -> Iterator[Finding]:
    """Domains that are mostly the samples themselves leave nothing to compare between them."""
    sizes = results.domains["n_locations"]
    is_own = results.domains["status"].isin(["one section", "one batch"])
    if sizes[is_own].sum() <= MOST_OWN_SHARE * sizes.sum():
        return
    text = "Most of the tissue is in domains that other samples lack, so the samples are hard to compare."
    if batch_key := results.stored[key].settings["model"].get("batch_key"):
        text += (
            f" Nothing was corrected within a group of “{batch_key}”. If those hold several patients, make "
            "each patient a batch."
        )
    yield Finding("doubt", text, evidence="cohort")


def _cell_type_findings(results: Results, key: str) -> Iterator[Finding]:
    types = get.cell_types(results.tissue, key=key)
    commonest = [f"{own.cell_type} ({own.share:.0%})" for own in types.head(_N_NAMED).itertuples()]
    text = f"{counted(len(types), 'cell type')}, led by {listed(commonest)}"
    text += " in a sample of every section." if results.tissue.is_sample else "."
    if not results.stored[key].settings["model"].get("labels"):
        text += " Without a single-cell reference, these are rough."
    yield Finding("result", text, evidence="cell-types")
    if (unknown := types.attrs["unknown"]) > MOST_UNKNOWN:
        text = f"{unknown:.0%} of the cells fit none of the cell types, so some type may be missing."
        yield Finding("doubt", text, evidence="cell-types")


def _module_findings(results: Results, key: str) -> Iterator[Finding]:
    if n := len(results.modules):
        text = f"{counted(n, 'gene module')}, of genes that rise and fall together."
        yield Finding("result", text, evidence="modules")
    else:
        yield Finding("result", NO_MODULE)
    yield from _by_status("module", results.modules)
    if results.has(key, "convergence") and not results.stored[key].estimates["converged"]:
        yield Finding("doubt", "The modules were still changing when their fit stopped.", evidence="checks")


def _trend_finding(results: Results, key: str) -> Finding:
    estimates, settings = results.stored[key]
    is_called = estimates["padj"] < ALPHA
    n = int(is_called.any(set(is_called.dims) - {"gene"}).sum())
    text = f"{counted(n, 'gene')} {'changes' if n == 1 else 'change'} along “{settings['model']['along']}”."
    return Finding("result", text, evidence="gradients")

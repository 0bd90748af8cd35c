"""The verdict: how far the results can be trusted, in a biologist's words."""

import json
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pandas as pd

from ..models import MarkClassifier, MRFMixture
from ..models.domains.kind import n_fitted
from ..models.modules.model import NO_MODULE
from ..results.notes import is_doubt
from .cohort import subject
from .markers import ALPHA
from .results import Results, other_criterion, scale_of

#: Chains whose labels agree this well (adjusted Rand index) differ at borders only, which confidence shows.
LEAST_AGREEMENT = 0.8
MOST_ZONE_SHARE = 0.5
MOST_OWN_SHARE = 0.5
#: Domains from marks whose estimated accuracy is lower are a reason for caution.
LEAST_ACCURACY = 0.8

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
    "one donor": "found in one donor only. It may be that donor's own biology, or an effect of handling",
    "similar sections": "found only in a few sections that are as alike as one donor's. Name the donors",
    "no baseline": "so many of the genes change that their rise cannot be told from a fall of the others",
    "too few genes": "too few of its genes were measured here, so it has no map",
    "not reproducible": "not found again in other halves of the data",
    "not assessed": "fitted by an earlier version, which did not check modules",
}


class Finding(NamedTuple):
    """A "result", a "doubt" about one, or a "note" on the data."""

    level: Literal["result", "doubt", "note"]
    text: str
    #: The domains or modules that it is about, which the text follows.
    kind: Literal["domain", "module"] | None = None
    names: tuple[str, ...] = ()

    @property
    def subject(self) -> str:
        """What comes before the names."""
        return f"{self.kind}{'s' if len(self.names) > 1 else ''}".capitalize()

    def __str__(self) -> str:
        return f"{self.subject} {', '.join(self.names)}: {self.text}" if self.names else self.text


@dataclass(frozen=True)
class Verdict:
    """What was found and what is doubtful. `print` shows it as the report does."""

    findings: tuple[Finding, ...]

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
        return "\n".join([self.headline, *lines])


def verdict(data: Any, *, table_key: str | None = None, notes: Iterable[str] = ()) -> Verdict:
    """Say in plain words what was found, why this many domains, and what is doubtful or technical.

    It gathers the statuses of the domains and modules, the fits' convergence and their notes. The report
    opens with it, and `spatialmodel run` prints it. Nothing is written.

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
    return judged(Results.of(data, table_key), notes)


def judged(results: Results, notes: Iterable[str]) -> Verdict:
    findings: list[Finding] = []
    if (key := results.first("domains")) is not None and results.domains.empty:
        findings.append(Finding("doubt", "No location was given a domain."))
    elif key in results.stale:
        findings.append(Finding("result", f"{_counted(results)}, out of date."))
    elif key is not None:
        findings += _domain_findings(results, key)
    if (key := results.first("modules")) is not None:
        findings += _module_findings(results, key)
    for key in results.keys("abundance"):
        findings.append(_donor_finding(results, key))
    said = {finding.text for finding in findings}
    findings += [
        Finding("doubt" if is_doubt(note) else "note", str(note))
        for note in _notes(results, notes)
        if note not in said
    ]
    order = ["result", "doubt", "note"]
    return Verdict(tuple(sorted(findings, key=lambda finding: order.index(finding.level))))


def _domain_findings(results: Results, key: str) -> Iterator[Finding]:
    estimates, settings = results.stored[key]
    yield Finding("result", _why_this_many(results, key))
    if results.is_by(key, MRFMixture) and "scale" in estimates.attrs and len(results.domains) > 1:
        scale = scale_of(estimates.attrs)
        yield Finding(
            "result", f"They describe the tissue at a scale of about {scale}; finer structure is smoothed."
        )
    yield from _by_status("domain", results.domains)
    if estimates.attrs.get("chain_agreement", 1) < LEAST_AGREEMENT:
        where = " The map of confidence shows where." if results.has(key, "confidence") else ""
        yield Finding("doubt", f"Repeated runs of the fit label many locations differently.{where}")
    if results.is_by(key, MarkClassifier):
        yield from _mark_findings(estimates.attrs)
        return
    if results.has(key, "zones") and (share := float(estimates["zone"].mean())) > MOST_ZONE_SHARE:
        text = f"{share:.0%} of the locations lie where domains mix. The data may not support this many."
        yield Finding("doubt", text)
    yield from _follow_samples(results, key)
    if not results.is_by(key, MRFMixture) and not results.has(key, "status"):
        text = f"The model “{settings['model']['name']}” does not check its domains for technical causes."
        yield Finding("note", text)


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
    if n != n_fitted(estimates):
        return f"{count}, after the fitted ones were divided or merged."
    if not results.has(key, "candidates"):
        return f"{count}, as asked for. The data did not choose this number."
    scores = estimates["candidate_score"].to_series().sort_values(ascending=False, kind="stable")
    fewest = scores.index.min()
    most = scores.index.max()
    if most == 1:
        return f"{count}: no other number was tried."
    if criterion := other_criterion(settings["model"]):
        return f"{count}, chosen among {fewest} to {most} by the criterion “{criterion}”."
    if n == 1:
        return f"{count}: no division into up to {most} describes it better than one of noise would."
    below = "fewer were not tried" if n == fewest else "fewer would merge tissue that differs"
    above = "more were not tried" if n == most else "more would mostly divide noise"
    why = f"{count}, chosen among {fewest} to {most}: {below}, and {above}."
    others = [number for number in scores.index if number != n]
    return f"{why} The next best number is {others[0]}." if others else why


def _by_status(kind: Literal["domain", "module"], table: pd.DataFrame) -> Iterator[Finding]:
    for status, names in table[table["status"] != "ok"].groupby("status", sort=False, observed=True)[kind]:
        yield Finding("doubt", f"{meaning(str(status))}.", kind, tuple(names))


def meaning(status: str) -> str:
    """A status in plain words."""
    if status.startswith("technical: "):
        return f"probably technical. Most of the leading genes are of the class “{status.partition(': ')[2]}”"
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
    yield Finding("doubt", text)


def _module_findings(results: Results, key: str) -> Iterator[Finding]:
    if n := len(results.modules):
        yield Finding("result", f"{n} gene {'module' if n == 1 else 'modules'}.")
    else:
        yield Finding("result", NO_MODULE)
    yield from _by_status("module", results.modules)
    if results.has(key, "convergence") and not results.stored[key].estimates["converged"]:
        yield Finding("doubt", "The modules were still changing when their fit stopped.")


def _donor_finding(results: Results, key: str) -> Finding:
    model = results.stored[key].settings["model"]
    padj = results.stored[key].estimates["padj"]
    counted = f"{int((padj < ALPHA).sum())} of {int(padj.count())} tests between donors"
    return Finding("result", f"{subject(model)}: {counted} show a difference by “{model['condition']}”.")


def as_notes(given: Iterable[str]) -> list[str]:
    return (
        [given]
        if isinstance(given, str)
        else [note if isinstance(note, str) else str(note) for note in given]
    )


def _notes(results: Results, given: Iterable[str]) -> list[str]:
    """What the readers and the fits noticed about the data, each said once."""
    notes = as_notes(given)
    if isinstance(counting := results.tissue.table.uns.get("composition"), Mapping):
        notes += list(counting.get("notes", ()))
    notes += results.notes
    for key in results.tissue.appearances:
        notes += json.loads(results.tissue.table.uns[key].get("notes", "[]"))
    return list(dict.fromkeys(notes))

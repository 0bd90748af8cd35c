"""Tests a condition's effect on every gene within each group, with the donor as the unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ...core.interfaces import DataProfile
from ...core.limits import require_memory
from ...core.runtime import Runtime
from ...data.genes import infer_measured
from ...data.labels import labelled
from ...data.library_sizes import uncut
from ...data.tissue import Tissue
from ...spatial.patches import summing
from ..markers import table
from ..markers.groups import reference_code
from ..markers.table import Status
from .comparisons import Comparison, Question, compare, explain
from .defaults import DEFAULTS
from .evidence import donor_evidence
from .parts import DonorModel
from .quasi import quasi_tests, size_factors
from .samples import Design, DonorProfile, Samples

_NULL = "Within the group, the gene's mean over donors is the same in the condition and in the reference."
_NULL_SLOPE = "Within the group, the gene's mean over donors does not rise or fall with the condition."
_FIELDS = ("effect", "se", "half_width", "statistic", "pvalue", "dispersion")


class Pseudobulk(NamedTuple):
    """The samples, and three arrays of samples × genes."""

    samples: Samples
    counts: np.ndarray
    #: The number of locations that have a count.
    detections: np.ndarray
    #: Whether all of the sample's sections measured the gene.
    measured: np.ndarray
    genes: pd.Index
    is_gene: np.ndarray
    #: Samples × the genes of `raw`, if the table was cut from those. They then give the size factors.
    uncut: np.ndarray | None


@dataclass(frozen=True)
class Donors(DonorProfile):
    """Each donor's summed counts, as a `Pseudobulk`. `tl.pseudobulk` explains the settings."""

    name: ClassVar[str] = "donors"
    condition: str = "condition"
    donor: str = "donor"
    groupby: str = "domain"
    covariates: Sequence[str] = ()
    weights: str | None = None
    batch_key: str | None = None

    @property
    def design(self) -> Design:
        return Design(self.condition, self.donor, self.groupby, self.covariates, self.weights, self.batch_key)

    def usable(self, tissue: Tissue) -> np.ndarray:
        known = [labelled(tissue, column) for column in (self.groupby, self.condition, self.donor)]
        return np.all(known, axis=0) & (tissue.counts.margins.location_totals > 0)

    def tested(self, tissue: Tissue) -> dict[str, str]:
        return {"labels": self.groupby}

    def sums(self, tissue: Tissue, row: np.ndarray, runtime: Runtime) -> xr.Dataset:
        counts, detections = _sums(tissue, row, row.max() + 1)
        if self.weights is not None:  # Summed rows no longer show which locations had a count.
            detections[:] = np.nan
        by_gene = {"counts": (("row", "gene"), counts), "detections": (("row", "gene"), detections)}
        sums = xr.Dataset(by_gene, {"gene": tissue.genes.to_numpy(object)})
        if (wide := uncut(tissue)) is not tissue:
            sums["uncut"] = ("row", "raw_gene"), wide.counts.totals_by(row, len(counts))
            sums["raw_gene"] = wide.genes.to_numpy(object)
        return sums

    def from_sums(self, tissue: Tissue, samples: Samples, sums: xr.Dataset) -> Pseudobulk:
        counts, detections = sums["counts"].to_numpy(), sums["detections"].to_numpy()
        measured = _measured(tissue, samples, counts)
        every_gene = sums["uncut"].to_numpy() if "uncut" in sums else None
        return Pseudobulk(samples, counts, detections, measured, tissue.genes, tissue.is_gene, every_gene)


@dataclass(frozen=True)
class PseudobulkGLM(DonorModel):
    """A quasi-likelihood regression of each donor's summed counts. `tl.pseudobulk` explains the settings."""

    name: ClassVar[str] = "pseudobulk_glm"
    result_kind: ClassVar[str] = "pseudobulk"
    default_inference: ClassVar[Any] = "maximum_likelihood"
    default_key: ClassVar[str] = "pseudobulk"

    condition: str = "condition"
    donor: str = "donor"
    groupby: str = "domain"
    reference: str | None = None
    covariates: Sequence[str] = ()
    weights: str | None = None
    batch_key: str | None = None

    @property
    def builds_on(self) -> Sequence[str]:
        return [self.groupby]

    def profiles(self) -> Mapping[str, DataProfile]:
        settings = {name: value for name, value in vars(self).items() if name != "reference"}
        return {"samples": Donors(**settings)}

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> tuple[list[Comparison], Pseudobulk]:
        bulk: Pseudobulk = views["samples"]
        listed = bulk.samples.table
        conditions = listed["condition"].cat.categories
        base = 0 if self.reference is None else reference_code(listed["condition"].array, self.reference)
        pairs = [(condition, conditions[base]) for condition in conditions.delete(base)]
        if bulk.samples.quantity and self.reference is None:
            pairs = [(bulk.samples.quantity, None)]
        comparisons = [
            compare(bulk.samples, Question(group, *pair), np.ones(len(listed), bool))
            for group in listed["group"].cat.categories
            for pair in pairs
        ]
        explain(comparisons, bulk.samples, runtime)
        if n_partial := np.count_nonzero(~bulk.measured.all(axis=0)):
            runtime.note(
                f"{n_partial:,} genes are missing from some donors' panels. Each was tested on the donors "
                "that measured it, where there are enough."
            )
        return comparisons, bulk

    def split(
        self, problem: tuple[list[Comparison], Pseudobulk]
    ) -> tuple[list[list[Comparison]], Pseudobulk]:
        return [problem[0]], problem[1]

    def maximize(self, block: Comparison, shared: Pseudobulk) -> dict[str, np.ndarray]:
        fit = {name: np.zeros(len(shared.genes)) for name in _FIELDS}
        fit["status"] = np.full(len(shared.genes), block.status)
        if block.design is not None:
            panels, panel = np.unique(shared.measured[block.samples], axis=1, return_inverse=True)
            for number, has_panel in enumerate(panels.T):
                genes = panel.ravel() == number
                for name, values in _test_panel(block, shared, block.samples[has_panel]).items():
                    fit[name][genes] = values[genes]
        fit["status"][~shared.is_gene] = Status.NOT_A_GENE
        n_locations = shared.samples.table["n_locations"].to_numpy()
        inside = _upper_half(block)
        for name, rows in ("inside", block.samples[inside]), ("outside", block.samples[~inside]):
            n_measured = n_locations[rows] @ shared.measured[rows]
            detected = (shared.detections[rows] * shared.measured[rows]).sum(axis=0)
            fit[f"share_{name}"] = detected / np.where(n_measured > 0, n_measured, np.nan)
        return fit

    def summarize(
        self, problem: tuple[list[Comparison], Pseudobulk], result: list[dict[str, np.ndarray]]
    ) -> Mapping[str, xr.Dataset]:
        comparisons, bulk = problem
        fits = {name: np.column_stack([fit[name] for fit in result]) for name in result[0]}
        names = [(each.question.group, each.question.name) for each in comparisons]
        null = _NULL_SLOPE if comparisons[0].question.reference is None else _NULL
        tests = table.estimates(bulk.genes, names, bulk.samples.labels, null, **fits)
        shown = donor_evidence(tests, comparisons, bulk.samples.table, bulk.counts, bulk.measured, bulk.uncut)
        return {"estimates": tests.assign(shown.data_vars).assign_attrs(shown.attrs)}


def _test_panel(whole: Comparison, bulk: Pseudobulk, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Test the genes that all of these samples measured. They alone set the size factors."""
    usable = np.isin(np.arange(len(bulk.counts)), rows)
    usable &= bulk.counts[:, bulk.measured[rows].all(axis=0)].any(axis=1)
    comparison = compare(bulk.samples, whole.question, usable)
    if comparison.design is None:
        return {"status": np.full(len(bulk.genes), Status.NOT_MEASURED)}
    counts = bulk.counts[comparison.samples] * bulk.measured[rows].all(axis=0)
    fit = {name: np.zeros(len(bulk.genes)) for name in _FIELDS}
    status = _status(counts, comparison)
    counts = comparison.pooling @ counts
    if (genes := table.tested(status)).any():
        every_gene = counts if bulk.uncut is None else comparison.pooling @ bulk.uncut[comparison.samples]
        sizes = size_factors(every_gene, comparison.design[:, :-1])
        for name, values in quasi_tests(counts[:, genes], comparison.design, sizes).items():
            fit[name][genes] = values / comparison.span if name in ("effect", "se", "half_width") else values
    return {**fit, "status": status}


def _upper_half(comparison: Comparison) -> np.ndarray:
    """Mark the samples that have the condition, or more of a quantity than the mean."""
    values = comparison.values
    if comparison.question.reference is None:
        return len(values) * values > values.sum()
    return values == 1


def _status(counts: np.ndarray, comparison: Comparison) -> np.ndarray:
    inside = _upper_half(comparison)
    scarce = np.count_nonzero(counts, axis=0) < DEFAULTS.min_donors
    scarce |= counts.sum(axis=0) < DEFAULTS.pseudobulk.min_counts
    rules = {
        Status.NO_COUNTS: ~counts.any(axis=0),
        Status.TOO_SPARSE: scarce,
        Status.ONLY_INSIDE: ~counts[~inside].any(axis=0),
        Status.ONLY_OUTSIDE: ~counts[inside].any(axis=0),
    }
    return np.select(list(rules.values()), list(rules), Status.OK)


def _sums(tissue: Tissue, sample: np.ndarray, n_samples: int) -> np.ndarray:
    require_memory(32.0 * n_samples * len(tissue.genes), f"Summing {n_samples:,} samples")
    sums = np.zeros((2, n_samples, len(tissue.genes)))
    for span, block in tissue.counts.blocks():
        present, member = np.unique(sample[span], return_inverse=True)
        members = sp.csr_array((np.ones(len(member)), (member, np.arange(len(member)))))
        sums[0, present] += (members @ block).toarray()
        sums[1, present] += (members @ block.sign()).toarray()
    return sums


def _measured(tissue: Tissue, samples: Samples, counts: np.ndarray) -> np.ndarray:
    """Samples × genes. Where the table names no sections, each donor and condition is taken for one."""
    sections = tissue.named_sections
    if len(sections.categories) == 1:
        section = samples.table.groupby(["condition", "donor"], observed=True).ngroup().to_numpy()
        return infer_measured(summing(section) @ counts)[section]
    holds = summing(samples.member) @ summing(sections.codes).T
    return holds @ ~tissue.measured == 0

"""Tests a condition's effect within each group, with the donor as the unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import InputError
from ...core.interfaces import DataProfile, Model
from ...core.runtime import Runtime
from . import table
from .design import design_matrix, independent_columns
from .donors import Donors, Samples
from .quasi import quasi_tests
from .table import Status

_NULL = "Within the group, the gene's mean over donors is the same in the condition and in the reference."
_MIN_DONORS = 2
_FIELDS = ("effect", "se", "reach", "statistic", "pvalue", "dispersion")


class Comparison(NamedTuple):
    """One condition against the reference within one group. There is no `design` if it cannot be tested."""

    names: tuple[str, str]
    samples: np.ndarray
    inside: np.ndarray
    design: np.ndarray | None
    status: Status


@dataclass(frozen=True)
class PseudobulkGLM(Model):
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

    def profiles(self) -> Mapping[str, DataProfile]:
        return {"samples": Donors(self.condition, self.donor, self.groupby, self.reference, self.covariates)}

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> tuple[list[Comparison], Samples]:
        samples: Samples = views["samples"]
        comparisons = [
            _comparison(samples, group, condition, runtime)
            for group in samples.table["group"].cat.categories
            for condition in samples.table["condition"].cat.categories.drop(samples.reference)
        ]
        reasons = {
            Status.SMALL_GROUP: f"each condition needs {_MIN_DONORS} donors, and each covariate one more",
            Status.CONFOUNDED: "the condition's effect cannot be told from those of the covariates",
        }
        if all(each.design is None for each in comparisons):
            raise InputError(f"No group can be tested: {reasons[comparisons[0].status]}.")
        for each in comparisons:
            if each.design is None:
                runtime.note(f"{each.names[1]} was not tested in {each.names[0]!r}: {reasons[each.status]}.")
        return comparisons, samples

    def split(self, problem: tuple[list[Comparison], Samples]) -> tuple[list[list[Comparison]], Samples]:
        return [problem[0]], problem[1]

    def maximize(self, block: Comparison, shared: Samples) -> dict[str, np.ndarray]:
        counts = shared.counts[block.samples]
        fit = {name: np.zeros(counts.shape[1]) for name in _FIELDS}
        fit["status"] = np.full(counts.shape[1], block.status)
        if block.design is not None:
            fit["status"] = _status(counts, block.inside)
            if (genes := table.tested(fit["status"])).any():
                for name, values in quasi_tests(counts[:, genes], block.design, counts.sum(axis=1)).items():
                    fit[name][genes] = values
        n_locations = shared.table["n_locations"].to_numpy()
        for name, rows in ("inside", block.samples[block.inside]), ("outside", block.samples[~block.inside]):
            fit[f"share_{name}"] = shared.detections[rows].sum(axis=0) / (n_locations[rows].sum() or np.nan)
        return fit

    def summarize(
        self, problem: tuple[list[Comparison], Samples], result: list[dict[str, np.ndarray]]
    ) -> Mapping[str, xr.Dataset]:
        comparisons, samples = problem
        fits = {name: np.column_stack([fit[name] for fit in result]) for name in result[0]}
        return {
            "estimates": table.estimates(
                samples.genes, [each.names for each in comparisons], samples.labels, _NULL, **fits
            )
        }


def _comparison(samples: Samples, group: str, condition: str, runtime: Runtime) -> Comparison:
    names, listed = (group, f"{condition} vs {samples.reference}"), samples.table
    rows = np.flatnonzero(
        (listed["group"] == group) & listed["condition"].isin([condition, samples.reference])
    )
    inside, donor = (listed["condition"] == condition).to_numpy()[rows], listed["donor"].iloc[rows]
    # A donor seen in both conditions is its own control. The set with more replicates is used.
    paired = donor.duplicated(keep=False).to_numpy()
    if 0 < paired.sum() < len(paired):
        runtime.note("Only some donors have both conditions. Each test uses either those or the others.")
    if _replicates(inside[paired]) >= _replicates(inside[~paired]):
        rows, inside, donor = rows[paired], inside[paired], donor[paired]
        covariates = pd.concat([donor.cat.remove_unused_categories(), samples.covariates.iloc[rows]], axis=1)
    else:
        rows, inside = rows[~paired], inside[~paired]
        covariates = samples.covariates.iloc[rows]
    if _replicates(inside) < _MIN_DONORS:
        return Comparison(names, rows, inside, None, Status.SMALL_GROUP)
    design = np.column_stack([design_matrix(covariates), inside])
    kept = independent_columns(design)
    if not kept[-1] or kept.sum() == len(rows):
        return Comparison(names, rows, inside, None, Status.SMALL_GROUP if kept[-1] else Status.CONFOUNDED)
    return Comparison(names, rows, inside, design[:, kept], Status.OK)


def _replicates(inside: np.ndarray) -> int:
    """The number of samples in the rarer condition."""
    return int(np.bincount(inside, minlength=2).min())


def _status(counts: np.ndarray, inside: np.ndarray) -> np.ndarray:
    rules = {
        Status.NO_COUNTS: ~counts.any(axis=0),
        Status.TOO_SPARSE: (np.count_nonzero(counts, axis=0) < _MIN_DONORS) | (counts.sum(axis=0) < 10),
        Status.ONLY_INSIDE: ~counts[~inside].any(axis=0),
        Status.ONLY_OUTSIDE: ~counts[inside].any(axis=0),
    }
    return np.select(list(rules.values()), list(rules), Status.OK)

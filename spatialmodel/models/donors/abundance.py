"""Tests a condition's effect on what the tissue is made of, with the donor as the unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr
from scipy import stats

from ...core.errors import InputError, require_choice
from ...core.interfaces import DataProfile
from ...core.runtime import Runtime
from ...data.labels import MAX_LEVELS, labelled, read_labels
from ...data.tissue import Tissue
from ...profiles.geospatial import Geospatial
from ...profiles.image import checked_counts, class_names
from ...results.slots import categorical
from ...spatial.patches import summing
from ..markers.groups import reference_code
from ..markers.table import Status
from .between_donors import compare_levels, compare_shares
from .comparisons import Comparison, Question, compare, explain
from .defaults import DEFAULTS
from .parts import DonorModel
from .samples import Design, DonorProfile, Samples, fewest_locations, read_weights

Measure = Literal["shares", "contacts", "levels"]
#: What stands in the place of a slope's reference.
PER_UNIT = "per unit"
_STATUSES = {
    Status.OK: "ok",
    Status.NO_COUNTS: "absent",
    Status.CONSTANT: "constant",
    Status.SMALL_GROUP: "too few donors",
    Status.CONFOUNDED: "confounded",
    Status.TOO_SPARSE: "too sparse",
}


class Measurements(NamedTuple):
    """What was counted or averaged in each sample."""

    samples: Samples
    #: Samples × names: counts, or mean levels.
    values: np.ndarray
    names: list[str]
    #: How many cells, contacts or locations each sample's values rest on.
    sizes: np.ndarray
    #: The labels that were counted, if they are a column of `obs`.
    labels: pd.Categorical | None


@dataclass(frozen=True)
class DonorMeasurements(DonorProfile):
    """Each donor's counts of labels, counts of contacts or mean levels, as `Measurements`."""

    name: ClassVar[str] = "donor_measurements"
    condition: str = "condition"
    donor: str = "donor"
    measure: Measure = "shares"
    groupby: str = "domain"
    within: str | None = None
    covariates: Sequence[str] = ()
    weights: str | None = None
    graph_key: str | None = None
    batch_key: str | None = None

    @property
    def design(self) -> Design:
        return Design(self.condition, self.donor, self.within, self.covariates, self.weights, self.batch_key)

    def usable(self, tissue: Tissue) -> np.ndarray:
        known = np.all([labelled(tissue, column) for column in self.design.sample_columns], axis=0)
        if self.measure == "levels":
            return known & np.isfinite(_levels(tissue, self.groupby)).any(axis=1).to_numpy()
        return known if self._counts_classes(tissue) else known & labelled(tissue, self.groupby)

    def tested(self, tissue: Tissue) -> dict[str, str]:
        columns = {} if self.measure == "levels" or self._counts_classes(tissue) else {"labels": self.groupby}
        if self.within is not None and self.within != self.groupby:
            columns["within_labels"] = self.within
        return columns

    def sums(self, tissue: Tissue, row: np.ndarray, runtime: Runtime) -> xr.Dataset:
        by_row = summing(row).astype(np.float64)
        dims = "row", "measured"
        if self.measure == "levels":
            levels = _levels(tissue, self.groupby)
            # A module has no level in a section that measured none of its genes.
            known = np.isfinite(levels.to_numpy())
            weighted = by_row * read_weights(tissue, self.weights)
            sums = {
                "totals": (dims, weighted @ np.where(known, levels, 0)),
                "n_known": (dims, weighted @ known),
            }
            return xr.Dataset(sums, {"measured": levels.columns.to_numpy(object)})
        if self._counts_classes(tissue):
            cells = checked_counts(tissue.obsm(self.groupby), f"obsm[{self.groupby!r}]", tissue.locations)
            classes = np.array(class_names(tissue.table, self.groupby), object)
            return xr.Dataset({"cells": (dims, by_row @ cells)}, {"measured": classes})
        if self.measure == "contacts":
            graph = Geospatial(self.graph_key).extract(tissue, runtime).value.graph
            pairs = (by_row * read_weights(tissue, self.weights) @ graph @ by_row.T).tocoo()
            ends = np.column_stack([pairs.row, pairs.col])
            return xr.Dataset({"ends": (("pair", "end"), ends), "n_pairs": ("pair", pairs.data)})
        return xr.Dataset()

    def from_sums(self, tissue: Tissue, samples: Samples, sums: xr.Dataset) -> Measurements:
        if self.measure == "levels":
            means = sums["totals"] / sums["n_known"].where(sums["n_known"] >= DEFAULTS.samples.min_size)
            sizes = samples.table["n_locations"].to_numpy()
            return Measurements(samples, means.to_numpy(), list(sums.indexes["measured"]), sizes, None)
        if "cells" in sums:
            if not (counts := sums["cells"].to_numpy()).any():
                raise InputError(f"The composition {self.groupby!r} is empty: no location has a cell.")
            return Measurements(samples, counts, list(sums.indexes["measured"]), counts.sum(axis=1), None)
        labels = read_labels(tissue, self.groupby, MAX_LEVELS)
        if self.measure == "contacts":
            counts = _borders(samples, sums)
        else:
            counts = (summing(samples.member) * samples.weights @ summing(labels.codes).T).toarray()
        return Measurements(samples, counts, list(labels.categories), counts.sum(axis=1), labels)

    def _counts_classes(self, tissue: Tissue) -> bool:
        return self.groupby in tissue.table.obsm and self.groupby not in tissue.table.obs


@dataclass(frozen=True)
class DonorRegression(DonorModel):
    """A regression of one number for each donor on its condition. `tl.abundance` explains the settings.

    `measure` is `"shares"` for `tl.abundance`, `"contacts"` for `tl.compare_contacts`, where `within` must
    equal `groupby`, and `"levels"` for `tl.compare_levels`, where `groupby` names the levels.
    """

    name: ClassVar[str] = "donor_regression"
    result_kind: ClassVar[str] = "abundance"
    default_inference: ClassVar[Any] = "maximum_likelihood"
    default_key: ClassVar[str] = "abundance"

    condition: str = "condition"
    donor: str = "donor"
    measure: Measure = "shares"
    groupby: str = "domain"
    within: str | None = None
    reference: str | None = None
    covariates: Sequence[str] = ()
    weights: str | None = None
    graph_key: str | None = None
    batch_key: str | None = None

    def __post_init__(self) -> None:
        require_choice("measure", self.measure, ("shares", "contacts", "levels"))
        if (self.within == self.groupby) != (self.measure == "contacts"):
            raise InputError("within must name another column than groupby, and for contacts the same one.")

    @property
    def builds_on(self) -> Sequence[str]:
        return [self.groupby, *filter(None, [self.within])]

    def profiles(self) -> Mapping[str, DataProfile]:
        settings = {name: value for name, value in vars(self).items() if name != "reference"}
        return {"measurements": DonorMeasurements(**settings)}

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> tuple[list[Comparison], Measurements]:
        measured: Measurements = views["measurements"]
        listed = measured.samples.table
        conditions = listed["condition"].cat.categories
        pairs: list[tuple[str | None, str]]
        if self.reference is not None:
            base = reference_code(listed["condition"].array, self.reference)
            pairs = [(conditions[base], condition) for condition in conditions.delete(base)]
        elif measured.samples.quantity:
            pairs = [(None, measured.samples.quantity)]
        else:
            pairs = list(combinations(conditions, 2))
        comparisons = [
            compare(
                measured.samples,
                Question(group, condition, reference),
                measured.sizes >= DEFAULTS.samples.min_size,
            )
            for group in listed["group"].cat.categories
            for reference, condition in pairs
        ]
        explain(comparisons, measured.samples, runtime)
        return comparisons, measured

    def split(
        self, problem: tuple[list[Comparison], Measurements]
    ) -> tuple[list[list[Comparison]], Measurements]:
        return [problem[0]], problem[1]

    def maximize(self, block: Comparison, shared: Measurements) -> pd.DataFrame:
        """Test each name on the donors that have a value for it."""
        known = np.isfinite(shared.values) & (shared.sizes >= DEFAULTS.samples.min_size)[:, None]
        patterns, pattern = np.unique(known, axis=1, return_inverse=True)
        tests = []
        for number, usable in enumerate(patterns.T):
            comparison = compare(shared.samples, block.question, usable)
            tests.append(self._test(comparison, shared, np.flatnonzero(pattern.ravel() == number)))
        return pd.concat(tests).sort_index()

    def _test(self, comparison: Comparison, measured: Measurements, columns: np.ndarray) -> pd.DataFrame:
        question = comparison.question
        n_reference = 0 if question.reference is None else np.count_nonzero(comparison.values == 0)
        about = {
            "within": question.group,
            "group": np.array(measured.names, object)[columns],
            "condition": question.condition,
            "reference": PER_UNIT if question.reference is None else question.reference,
            "n_condition": len(comparison.samples) - n_reference,
            "n_reference": n_reference,
            "status": int(comparison.status),
        }
        tests = pd.DataFrame(about, columns)
        if comparison.design is None:
            return tests
        values = measured.values[comparison.samples][:, columns]
        shown = self._shown(values)
        rules = {Status.NO_COUNTS: ~shown.any(axis=0), Status.CONSTANT: np.ptp(shown, axis=0) == 0}
        sums = comparison.pooling @ values
        if self.measure == "levels":
            estimates = compare_levels(sums / comparison.pooling.sum(axis=1)[:, None], comparison.design)
        else:
            estimates = compare_shares(sums, comparison.design)
            rules[Status.TOO_SPARSE] = values.max(axis=0) < fewest_locations(values.max(axis=1))
        for name in "effect", "lower", "upper":
            estimates[name] = estimates[name] / comparison.span
        tests["status"] = np.select(list(rules.values()), list(rules), Status.OK)
        return tests.join(pd.DataFrame(estimates, columns)[tests["status"] == Status.OK])

    def summarize(
        self, problem: tuple[list[Comparison], Measurements], result: list[pd.DataFrame]
    ) -> Mapping[str, xr.Dataset]:
        measured = problem[1]
        tests = pd.concat(result, ignore_index=True)
        if "pvalue" not in tests:
            raise InputError(f"No column of {self.groupby!r} has values for two donors of each condition.")
        if self.measure == "contacts":
            tests = tests[tests["within"] != tests["group"]]
        pvalues = tests["pvalue"].dropna()
        tests = tests.assign(padj=pd.Series(stats.false_discovery_control(pvalues), pvalues.index))

        names = ["within", "group", "condition", "reference"]
        coords: dict[str, Any] = {name: ("test", tests[name].to_numpy(object)) for name in names}
        estimates = {name: xr.Variable("test", tests[name].to_numpy()) for name in tests.columns.drop(names)}
        status = pd.Index(list(_STATUSES)).get_indexer(tests["status"])
        estimates["status"] = categorical("test", status, _STATUSES.values())

        kept = (measured.sizes >= DEFAULTS.samples.min_size) & measured.samples.usable
        listed = measured.samples.table[kept].rename(columns={"group": "within"})
        coords |= {f"sample_{name}": ("sample", listed[name].to_numpy(object)) for name in listed.columns[:3]}
        coords["measured"] = np.array(measured.names, object)
        estimates["by_donor"] = xr.Variable(("sample", "measured"), self._shown(measured.values[kept]))
        estimates["sizes"] = xr.Variable("sample", measured.sizes[kept])
        tested = {"labels": measured.labels}
        if self.within not in (None, self.groupby):
            tested["within_labels"] = measured.samples.labels
        for name, labels in tested.items():
            if labels is not None:
                estimates[name] = categorical("location", labels.codes, labels.categories)
        attrs = {
            "conditions": list(listed["condition"].cat.categories),
            "is_slope": problem[0][0].question.reference is None,
        }
        return {"estimates": xr.Dataset(estimates, coords, attrs)}

    def _shown(self, values: np.ndarray) -> np.ndarray:
        return values if self.measure == "levels" else values / values.sum(axis=1, keepdims=True)


def _borders(samples: Samples, sums: xr.Dataset) -> np.ndarray:
    """Samples × groups: the pairs of neighbours between each sample and the other groups."""
    own, other = sums["ends"].to_numpy().T
    groups = samples.table["group"].cat.codes.to_numpy()
    # A stray location inside a domain is no border with another.
    is_border = (groups[own] != groups[other]) & ~samples.is_stray[other]
    shape = len(groups), len(samples.labels.categories)
    return sp.coo_array((sums["n_pairs"].to_numpy() * is_border, (own, groups[other])), shape).toarray()


def _levels(tissue: Tissue, key: str) -> pd.DataFrame:
    """Locations × levels, from an entry of `obsm` or a column of `obs`."""
    in_obsm = key in tissue.table.obsm or key not in tissue.table.obs
    values = tissue.obsm(key) if in_obsm else tissue.obs(key)
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        raise InputError(f"obs[{key!r}] holds labels, not levels. Compare their shares with sm.tl.abundance.")
    try:
        levels = pd.DataFrame(values).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The levels {key!r} must be numbers: {error}.") from None
    if levels.shape[1] == 0:
        raise InputError(f"obsm[{key!r}] has no column to compare.")
    return levels.set_axis([str(name) for name in levels], axis=1)

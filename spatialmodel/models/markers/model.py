"""Tests every gene for differential expression in every group, by a negative-binomial regression."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ...core.errors import InputError, require_choice
from ...core.fit import Fit
from ...core.interfaces import DataProfile, Inference, Model, View
from ...core.limits import require_memory
from ...core.runtime import Runtime, each, single_threaded_libraries
from ...data.tissue import Tissue
from ...inference.reference import Solver
from ...profiles.geospatial import Geospatial
from ...results.notes import tell
from ...results.slots import categorical
from . import spatial
from .alike import Seconds, comparisons_of, with_second
from .blocks import gene_batches
from .combining import check_totals, handed_on, joint_tests, totals_of
from .composition import balanced
from .defaults import DEFAULTS
from .design import Design, influence
from .genes import Comparison, Fits, Shared, fit_block, joined
from .groups import Grouping, Groups
from .origin import CutAway, Examined, LabelOrigin
from .regression import Regression
from .selection import Border
from .size_factors import Sized, SizedCounts
from .spillover import Neighbours, spillover_sums
from .statistics import borders
from .summary import Tested, contrast_coords, estimates, estimates_by_type
from .support import Partition, both_morans
from .table import Status, with_excluded
from .within import (
    ALL_CELLS,
    CellTypes,
    Within,
    as_groups,
    by_type,
    column_of,
    pieces_of,
    surroundings_of,
)

Note = Callable[[str], None]
_NO_LABELS = pd.Categorical([])


class _LayoutIfAny(Geospatial):
    """Independent errors need coordinates only for Moran's I."""

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Any]:
        placed = (
            "spatial" in tissue.table.obsm
            or tissue.names("shapes")
            or tissue.names("labels")
            or tissue.names("points")
        )
        return super().extract(tissue, runtime) if placed else View(None)


class Problem(NamedTuple):
    data: Sized
    grouping: Grouping
    shared: Shared
    genes: Examined
    #: By contrast: the effect that the log size factors show, and the weight of the locations behind it.
    deepening: np.ndarray
    information: np.ndarray
    #: From `spillover_sums`.
    spillover: np.ndarray
    #: Tells the user something about the results.
    note: Note


@dataclass(frozen=True)
class NegativeBinomialGLM(Model):
    """log E[count] = log(size factor) + intercept + covariates + β · [the location is in the group].

    Each gene and group has its own dispersion. `tl.markers` explains the settings.
    """

    name: ClassVar[str] = "negative_binomial_glm"
    result_kind: ClassVar[str] = "markers"
    default_inference: ClassVar[Any] = "maximum_likelihood"
    default_key: ClassVar[str] = "markers"
    learns_from_sample: ClassVar[bool] = False

    groupby: str = "domain"
    errors: str = "spatial"
    size_factors: str = "total"
    covariates: Sequence[str] = ()
    groups: Sequence[str] | None = None
    reference: str | None = None
    zones: bool = False
    section_effects: bool = True
    labels: str = "auto"
    graph_key: str | None = None
    within: Within = None
    #: No setting: the model asks itself for these comparisons, in place of those with the rest.
    seconds: Seconds | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        require_choice("errors", self.errors, ("spatial", "independent"))
        require_choice("labels", self.labels, ("auto", "fitted", "given"))
        if column_of(self.within) == self.groupby:
            raise InputError(f"groupby and within must be two columns, and both are {self.groupby!r}.")

    @property
    def builds_on(self) -> Sequence[str]:
        return [self.groupby]

    @property
    def _groups(self) -> Groups:
        return Groups(
            self.groupby, self.groups, self.reference, self.zones, self.covariates, self.section_effects
        )

    def profiles(self) -> Mapping[str, DataProfile]:
        return {
            "groups": self._groups,
            "layout": (Geospatial if self.errors == "spatial" else _LayoutIfAny)(self.graph_key),
            "counts": SizedCounts(self.size_factors, not self.section_effects, self.errors == "spatial"),
            "fitted": LabelOrigin(self.groupby),
            "cut_away": CutAway(self.groupby),
            "types": CellTypes(self.within),
        } | ({"cells": Neighbours()} if self.errors == "spatial" else {})

    def solve(
        self, views: Mapping[str, Any], inference: Inference, runtime: Runtime
    ) -> Mapping[str, xr.Dataset]:
        types, sums = self._test(views, inference, runtime)
        labels = views["groups"].labels

        def again(seconds: Seconds) -> xr.Dataset:
            tests, _ = replace(self, seconds=seconds)._test(views, inference, runtime)
            return self._table(tests, labels, _unheard)

        if views["groups"].categories is None:
            table = self._final_table(types, labels, again, runtime.note)
        elif self.within is None and self.seconds is None:
            table = self._table(types, labels, _unheard)
        else:  # A part may have nothing to test, and only its sums are read.
            table = xr.Dataset({"labels": categorical("location", labels.codes, labels.categories)})
        return {"estimates": table.assign(depth=("location", views["counts"].depth)), **as_groups(sums)}

    def _test(
        self, views: Mapping[str, Any], inference: Inference, runtime: Runtime
    ) -> tuple[dict[str, Tested], dict[str, xr.Dataset]]:
        """The tests of each type, or of `ALL_CELLS`, and in a part of a cohort their sums."""
        tables: Iterable[tuple[str, Mapping[str, Any]]] = [(ALL_CELLS, views)]
        if self.within is not None:
            is_fitted = self.errors == "spatial" and bool(self._examined(views).fitted.any())
            tables = by_type(views, "groups", is_fitted)
        types = {}
        sums = {}
        for name, own in tables:
            grouping = own["groups"]
            if self.seconds is not None:
                if not (wanted := comparisons_of(self.seconds, name)):
                    continue
                grouping = grouping.testing(wanted)
            model = self if name == ALL_CELLS else replace(self, labels="given")
            problem = model.prepare({**own, "groups": grouping}, runtime)
            types[name] = model._tested(problem, inference.run(model, problem, runtime))
            if problem.shared.is_part:
                sums[name] = handed_on(types[name], grouping, problem.shared, problem.information)
        return types, sums

    def _table(self, types: Mapping[str, Tested], labels: pd.Categorical, note: Note) -> xr.Dataset:
        if self.within is None:
            return estimates(types[ALL_CELLS], labels, note)
        return estimates_by_type(types, labels, note)

    def _final_table(
        self,
        types: Mapping[str, Tested],
        labels: pd.Categorical,
        again: Callable[[Seconds], xr.Dataset],
        note: Note,
    ) -> xr.Dataset:
        """With second comparisons, unless the user chose what groups are compared with."""
        table = self._table(types, labels, note)
        is_open = self.errors == "spatial" and self.reference is None and not self.zones
        return with_second(table, types, again, note) if is_open else table

    def _examined(self, views: Mapping[str, Any]) -> Examined:
        counts = views["counts"].counts
        fitted = (
            views["fitted"] if self.labels == "auto" else np.full(counts.shape[1], self.labels == "fitted")
        )
        cut_away = views["cut_away"] if self.errors == "spatial" and self.labels != "given" else None
        return cut_away or Examined(counts, fitted, slice(None))

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> Problem:
        data = views["counts"]
        grouping = views["groups"]
        layout = views["layout"]
        n, n_genes = data.counts.shape
        n_contrasts = len(grouping.contrasts)
        sections = data.sections
        covariates = grouping.covariates
        if self.errors == "spatial" and self.section_effects:
            pieces = pieces_of(views)
            if pieces.max() > sections.max() and _compare_within(pieces, sections, grouping):
                sections = pieces
                covariates = covariates.copy()
                covariates[covariates.columns[-1]] = pd.Categorical(pieces)
        sizes = balanced(data, sections, grouping.codes, runtime)
        design = Design.of(grouping.codes, covariates, sizes)
        needed = (n_contrasts + 2) * (32.0 * n + 300.0 * n_genes + 2 * design.covariates.nbytes)
        require_memory(needed, f"Testing {n_contrasts} contrasts")
        graph = sp.csr_array((n, n), dtype=np.float32) if layout is None else layout.graph
        full = design.all_groups()
        is_part = grouping.categories is not None
        sides = grouping.sides
        comparisons = each(partial(_comparison, design, full, is_part), sides)
        geometry = None
        if self.errors == "spatial":
            points = layout.coordinates / layout.pitch[layout.sections, None]
            geometry = _geometry(points, sections, grouping, design, full, comparisons)
        genes = self._examined(views)
        partition = None
        if geometry is not None and genes.fitted.any():
            partition = Partition.of(geometry.piece, sections, graph)
        shared = Shared(
            comparisons, full, grouping.codes, sides, sizes, sections, graph, geometry, partition, is_part
        )
        deepening, information = np.zeros((2, n_contrasts))
        if is_part or data.lacks_depth:
            deepening, information = np.transpose(each(partial(_leverage, sizes), comparisons))
            # Each part's size factors have a mean of 1, and in one table they would share a scale.
            information = information * spatial.precision_weights(data.depth.mean())
        scores = (_score_weights(sizes, comparison) for comparison in comparisons)
        spillover = spillover_sums(surroundings_of(views), scores, sections, (n_genes, n_contrasts))
        return Problem(data, grouping, shared, genes, deepening, information, spillover, runtime.note)

    def split(self, problem: Problem) -> tuple[Iterator[list[sp.csc_array]], Shared]:
        return gene_batches(problem.genes.counts), problem.shared

    def maximize(self, block: sp.csc_array, shared: Shared) -> Fits:
        return fit_block(block, shared)

    def maximize_with(self, solver: Solver, block: sp.csc_array, shared: Shared) -> Fits:
        return fit_block(block, shared, solver)

    def summarize(self, problem: Problem, result: list[Fits]) -> Mapping[str, xr.Dataset]:
        table = estimates(self._tested(problem, result), problem.grouping.labels, problem.note)
        return {"estimates": table.assign(depth=("location", problem.data.depth))}

    def combine(self, parts: Iterable[Fit], sample: Fit | None) -> xr.Dataset:
        """Test the genes in all parts together, as in one table. Each part is a fit to a `Tissue.is_part`."""
        with single_threaded_libraries():
            return self._table(self._joined(parts), _NO_LABELS, tell).drop_vars("labels")

    def combine_and_revisit(
        self, parts: Iterable[Fit], sample: Fit | None, fit_parts: Callable[[Model], Iterable[Fit]]
    ) -> xr.Dataset:
        """Only the whole cohort shows which groups need a second comparison."""

        def again(seconds: Seconds) -> xr.Dataset:
            totals = totals_of(fit_parts(replace(self, seconds=seconds)), self._groups)
            return self._table(joint_tests(totals), _NO_LABELS, _unheard)

        with single_threaded_libraries():
            return self._final_table(self._joined(parts), _NO_LABELS, again, tell).drop_vars("labels")

    def _joined(self, parts: Iterable[Fit]) -> dict[str, Tested]:
        totals = totals_of(parts, self._groups)
        check_totals(totals, self._groups, self.within)
        return joint_tests(totals)

    def _tested(self, problem: Problem, result: list[Fits]) -> Tested:
        """With what the table needs beside the genes' tests, in a form that parts can add up."""
        fits = joined(result)
        data, grouping, shared, genes = problem[:4]
        n_groups = len(grouping.names)
        sizes = np.zeros((len(data.measured), n_groups))
        np.add.at(sizes, (data.sections, grouping.codes), 1)
        excluded = data.excluded(self.section_effects)
        border = np.zeros((len(shared.comparisons), len(Border._fields)))
        if shared.partition is not None:
            status = fits["status"].copy()
            status[genes.own] = with_excluded(status[genes.own], excluded)
            border = borders(fits | {"status": status}, shared, genes.counts, genes.fitted)
        n_edges = shared.graph.data.sum(dtype=float)
        variables: dict[str, Any] = {
            # Each of the table's genes' place among the examined ones, and why it cannot be tested.
            "own": ("gene", np.arange(len(genes.fitted))[genes.own]),
            "excluded": ("gene", excluded),
            "fitted": ("examined", genes.fitted),
            "lacks_depth": data.lacks_depth,
            "n_locations": ("level", sizes.sum(axis=0)),
            "n_counts": (("gene", "level"), data.counts.totals_by(grouping.codes, n_groups).T),
            "n_measured": (("gene", "level"), data.measured.T @ sizes),
            "n_detected": (("examined", "level"), fits["detections"]),
            "n_regressions": ("contrast", [int(own.regression is not None) for own in shared.comparisons]),
            "information": ("contrast", problem.information),
            "deepening": ("contrast", problem.information * problem.deepening),
            "border": (("contrast", "border_sum"), border),
            "spillover": (("source", "gene", "contrast"), problem.spillover),
            # The parts of each gene's Moran's I.
            "products": ("examined", n_edges * np.nan_to_num(fits["morans_i"]) * fits["log_variance"]),
            "squares": ("examined", len(shared.sizes) * fits["log_variance"]),
            "n_edges": n_edges,
        }
        coords = {"gene": data.genes.to_numpy(dtype=object), "level": np.array(grouping.names, object)}
        morans = both_morans(fits, shared.partition, genes.counts, shared.sizes, grouping.ties)
        totals = xr.Dataset(variables, coords | contrast_coords(grouping.contrasts))
        return Tested(fits, totals.merge(morans.sums()))


def _unheard(message: str) -> None:
    """For the notes of a table that the user does not get as it is."""


def _compare_within(pieces: np.ndarray, sections: np.ndarray, grouping: Grouping) -> bool:
    """Whether the contrasts can be made within pieces of tissue, which differ as sections do."""

    def information(blocks: np.ndarray) -> np.ndarray:
        sizes = np.zeros((grouping.codes.max() + 1, blocks.max() + 1))
        np.add.at(sizes, (grouping.codes, blocks), 1)
        inside, outside = ((grouping.sides == side) @ sizes for side in (1, 0))
        return np.sum(inside * outside / np.maximum(inside + outside, 1), axis=1)

    return bool((information(pieces) >= DEFAULTS.within_pieces * information(sections)).all())


def _comparison(design: Design, full: Regression, is_part: bool, group_sides: np.ndarray) -> Comparison:
    side = group_sides[design.group]
    n_inside = int(np.sum(side == 1))
    n_outside = int(np.sum(side == 0))
    fewest = min(n_inside, n_outside)
    status = Status.OK if fewest >= DEFAULTS.min_locations else Status.SMALL_GROUP
    # Other parts may make up the numbers.
    if status == Status.SMALL_GROUP and not (is_part and fewest):
        return Comparison(side, n_inside, n_outside, None, status)
    if (regression := design.regression(side)) is None:
        return Comparison(side, n_inside, n_outside, None, status or Status.CONFOUNDED)
    return Comparison(side, n_inside, n_outside, regression, status, regression.merging(full))


def _leverage(sizes: np.ndarray, comparison: Comparison) -> tuple[float, float]:
    """A contrast's `deepening` and `information`."""
    if comparison.regression is None:
        return 0, 0
    weights = spatial.precision_weights(sizes)
    deepening = influence(comparison.regression, np.ones(len(sizes))) @ np.log(sizes)
    return deepening, 1 / np.sum(influence(comparison.regression, weights) ** 2 / weights)


def _score_weights(sizes: np.ndarray, comparison: Comparison) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each count in a contrast's Poisson score, and each location's side."""
    if comparison.regression is None:
        return np.zeros(len(sizes)), comparison.side
    weights = influence(comparison.regression, sizes) / sizes
    return weights / (weights**2 @ sizes), comparison.side


def _geometry(
    points: np.ndarray,
    sections: np.ndarray,
    grouping: Grouping,
    design: Design,
    full: Regression,
    comparisons: list[Comparison],
) -> spatial.Geometry:
    sizes = design.grid.sizes
    weights = spatial.precision_weights(sizes)
    influences = (
        np.zeros(len(sizes)) if own.regression is None else influence(own.regression, weights)
        for own in comparisons
    )
    is_part = grouping.categories is not None
    return spatial.geometry(
        points, sections, grouping.codes, grouping.ties, full, sizes, influences, with_ladder=is_part
    )

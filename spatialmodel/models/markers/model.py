"""Tests every gene for differential expression in every group, by a negative-binomial regression."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ...core.errors import listing, require_choice
from ...core.fit import Fit
from ...core.interfaces import DataProfile, Model, View
from ...core.limits import require_memory
from ...core.runtime import Runtime, each
from ...data.tissue import Tissue
from ...inference.reference import Solver
from ...profiles.geospatial import Geospatial
from ...spatial.fragments import tissue_pieces
from . import spatial, table
from .blocks import gene_batches
from .composition import balanced, undecided, why_undecided
from .defaults import DEFAULTS
from .design import Design, influence
from .genes import Comparison, Fits, Shared, fit_block
from .groups import Contrast, Grouping, Groups
from .origin import CutAway, Examined, LabelOrigin
from .regression import Regression
from .sections import combine_sections
from .size_factors import Sized, SizedCounts
from .statistics import independent_tests, kept_after_fitting, spatial_tests
from .support import Partition, both_morans
from .table import Status, tested

_NULLS = {
    "independent": "The gene's mean is the same in the group and in its reference, with locations "
    "independent of each other and the labels taken as given.",
    "given": "The gene differs between the group and its reference no more than its own spatial variation "
    "would make it differ by chance. The labels are taken as given.",
    "fitted": "The gene differs between the group and its reference no more than its own spatial variation "
    "would make it differ by chance, allowing for labels that were fitted to these same counts.",
}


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
    #: Tells the user something about the results.
    note: Callable[[str], None]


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

    def __post_init__(self) -> None:
        require_choice("errors", self.errors, ("spatial", "independent"))
        require_choice("labels", self.labels, ("auto", "fitted", "given"))

    @property
    def builds_on(self) -> Sequence[str]:
        return [self.groupby]

    def profiles(self) -> Mapping[str, DataProfile]:
        return {
            "groups": Groups(
                self.groupby, self.groups, self.reference, self.zones, self.covariates, self.section_effects
            ),
            "layout": (Geospatial if self.errors == "spatial" else _LayoutIfAny)(self.graph_key),
            "counts": SizedCounts(self.size_factors, not self.section_effects, self.errors == "spatial"),
            "fitted": LabelOrigin(self.groupby),
            "cut_away": CutAway(self.groupby),
        }

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> Problem:
        data = views["counts"]
        grouping = views["groups"]
        layout = views["layout"]
        n, n_genes = data.counts.shape
        n_contrasts = len(grouping.contrasts)
        sections = data.sections
        covariates = grouping.covariates
        if self.errors == "spatial" and self.section_effects:
            pieces = tissue_pieces(layout)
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
        comparisons = each(partial(_comparison, design, full), grouping.contrasts)
        geometry = None
        if self.errors == "spatial":
            points = layout.coordinates / layout.pitch[layout.sections, None]
            geometry = _geometry(points, sections, grouping, design, full, comparisons)
        untested = defaultdict(list)
        for contrast, comparison in zip(grouping.contrasts, comparisons, strict=True):
            if comparison.regression is None:
                untested[comparison.status, contrast.reference].append(contrast)
        for (status, _), contrasts in untested.items():
            runtime.note(_why_untested(contrasts, status))
        fitted = views["fitted"] if self.labels == "auto" else np.full(n_genes, self.labels == "fitted")
        genes = Examined(data.counts, fitted, slice(None))
        if self.errors == "spatial" and self.labels != "given":
            genes = views["cut_away"] or genes
        partition = None
        if geometry is not None and genes.fitted.any():
            partition = Partition.of(geometry.piece, sections, graph)
        sides = np.array([design.sides(contrast) for contrast in grouping.contrasts])
        shared = Shared(comparisons, full, grouping.codes, sides, sizes, sections, graph, geometry, partition)
        return Problem(data, grouping, shared, genes, runtime.note)

    def split(self, problem: Problem) -> tuple[Iterator[list[sp.csc_array]], Shared]:
        return gene_batches(problem.genes.counts), problem.shared

    def maximize(self, block: sp.csc_array, shared: Shared) -> Fits:
        return fit_block(block, shared)

    def maximize_with(self, solver: Solver, block: sp.csc_array, shared: Shared) -> Fits:
        return fit_block(block, shared, solver)

    def summarize(self, problem: Problem, result: list[Fits]) -> Mapping[str, xr.Dataset]:
        fits = {name: np.concatenate([block[name] for block in result]) for name in result[0]}
        data = problem.data
        own = problem.genes.own
        fits["status"][own] = data.with_exclusions(fits["status"][own], self.section_effects)
        null, tests = _tests(fits, problem)
        fits = problem.genes.reported(fits)
        if data.lacks_depth:
            fits["status"][_without_direction(fits, problem)] = Status.DEPTH_UNKNOWN
        comparisons = problem.shared.comparisons
        estimates = table.estimates(
            data.genes,
            [(contrast.group, contrast.reference) for contrast in problem.grouping.contrasts],
            problem.grouping.labels,
            _NULLS[null],
            status=fits["status"],
            effect=fits["effect"],
            dispersion=fits["dispersion"],
            share_inside=fits["share_inside"] / _measured_share(data, comparisons, side=1),
            share_outside=fits["share_outside"] / _measured_share(data, comparisons, side=0),
            **problem.genes.reported(tests),
        )
        estimates["morans_i"] = "gene", fits["morans_i"]
        estimates["depth"] = "location", data.depth
        estimates["n_inside"] = "contrast", [comparison.n_inside for comparison in comparisons]
        estimates["n_outside"] = "contrast", [comparison.n_outside for comparison in comparisons]
        return {"estimates": estimates}

    def combine(self, parts: Iterable[Fit], sample: Fit | None) -> xr.Dataset:
        return combine_sections(part.estimates for part in parts)


def _tests(fits: Fits, problem: Problem) -> tuple[str, Fits]:
    """The key of the null hypothesis in `_NULLS`, and the tests of it."""
    shared = problem.shared
    counts, fitted, _ = problem.genes
    if shared.geometry is None:
        return "independent", independent_tests(fits)
    if shared.partition is None:
        return "given", spatial_tests(fits, 1.0)
    found = both_morans(fits, shared.partition, counts, shared.sizes, problem.grouping.ties).support()
    if found.is_lacking:
        problem.note(
            "Neighbouring locations are no more alike than distant ones, so the groups seem to have been "
            "fitted to noise, and no gene is called a marker."
        )
    return "fitted", spatial_tests(fits, kept_after_fitting(fits, shared, counts, fitted, found))


def _without_direction(fits: Fits, problem: Problem) -> np.ndarray:
    """Mark the tests that need a depth from outside the table, and say so."""
    log_sizes = np.log(problem.shared.sizes)
    deepening = [
        0 if own.regression is None else influence(own.regression, np.ones(len(log_sizes))) @ log_sizes
        for own in problem.shared.comparisons
    ]
    marked = undecided(fits["effect"], tested(fits["status"]), np.array(deepening))
    if marked.any():
        groups = dict.fromkeys(
            problem.grouping.contrasts[k].group for k in np.flatnonzero(marked.any(axis=0))
        )
        problem.note(why_undecided(f"{marked.any(axis=1).sum()} genes were not tested in {listing(groups)}"))
    return marked


def _measured_share(data: Sized, comparisons: list[Comparison], side: int) -> np.ndarray | float:
    """Genes × contrasts: the share of one side's locations whose section measured the gene. NaN for none."""
    if data.measured.all():
        return 1.0
    n_sections = len(data.measured)
    sizes = np.array(
        [np.bincount(data.sections[own.side == side], minlength=n_sections) for own in comparisons]
    )
    measured = data.measured.T @ sizes.T
    return np.where(measured > 0, measured, np.nan) / sizes.sum(axis=1)


def _compare_within(pieces: np.ndarray, sections: np.ndarray, grouping: Grouping) -> bool:
    """Whether the contrasts can be made within pieces of tissue, which differ as sections do."""

    def information(blocks: np.ndarray) -> np.ndarray:
        sizes = np.zeros((grouping.codes.max() + 1, blocks.max() + 1))
        np.add.at(sizes, (grouping.codes, blocks), 1)
        inside = np.array([sizes[own.inside] for own in grouping.contrasts])
        outside = np.array([sizes[list(own.outside)].sum(axis=0) for own in grouping.contrasts])
        return np.sum(inside * outside / np.maximum(inside + outside, 1), axis=1)

    return bool((information(pieces) >= DEFAULTS.within_pieces * information(sections)).all())


def _comparison(design: Design, full: Regression, contrast: Contrast) -> Comparison:
    side = design.sides(contrast)[design.group]
    n_inside = int(np.sum(side == 1))
    n_outside = int(np.sum(side == 0))
    if min(n_inside, n_outside) < DEFAULTS.min_locations:
        return Comparison(side, n_inside, n_outside, None, Status.SMALL_GROUP)
    if (regression := design.regression(side)) is None:
        return Comparison(side, n_inside, n_outside, None, Status.CONFOUNDED)
    return Comparison(side, n_inside, n_outside, regression, Status.OK, regression.merging(full))


def _why_untested(contrasts: Sequence[Contrast], status: Status) -> str:
    """One note for contrasts that share a reference."""
    groups = listing([contrast.group for contrast in contrasts])
    verb = "was" if len(contrasts) == 1 else "were"
    untested = f"{groups} {verb} not tested against {contrasts[0].reference!r}"
    if status == Status.CONFOUNDED:
        return (
            f"{untested}: the effect cannot be told from those of the sections or covariates. "
            "Leave them out (section_effects=False), or compare donors with sm.tl.pseudobulk."
        )
    if contrasts[0].outside:
        return f"{untested}: each side needs {DEFAULTS.min_locations} locations or more."
    return "There is only one group, so no gene was tested."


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
    return spatial.geometry(points, sections, grouping.codes, grouping.ties, full, sizes, influences)

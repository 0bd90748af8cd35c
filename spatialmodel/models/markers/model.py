"""Tests every gene in every group by a negative-binomial regression."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
import xarray as xr

from ...core.errors import require_choice
from ...core.interfaces import DataProfile, Model, View
from ...core.limits import require_memory
from ...core.runtime import Runtime, each, together
from ...core.tissue import Tissue
from ...inference.reference import Solver
from ...profiles.geospatial import Geospatial
from . import spatial, table
from .blocks import gene_batches
from .design import MIN_LOCATIONS, Design, influence
from .genes import Comparison, Fits, Shared, fit_block
from .groups import Contrast, Grouping, Groups
from .origin import LabelOrigin
from .regression import Regression
from .size_factors import Sized, SizedCounts
from .statistics import statistics
from .table import Status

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
    graph: sp.csr_array
    #: A key of `_NULLS`, and the genes that the labels were fitted to.
    null: str
    fitted: np.ndarray


@dataclass(frozen=True)
class NegativeBinomialGLM(Model):
    """log E[count] = log(size factor) + intercept + covariates + β · [the location is in the group].

    Each gene and group has its own dispersion. `tl.markers` explains the settings.
    """

    name: ClassVar[str] = "negative_binomial_glm"
    result_kind: ClassVar[str] = "markers"
    default_inference: ClassVar[Any] = "maximum_likelihood"
    default_key: ClassVar[str] = "markers"

    groupby: str = "domain"
    errors: str = "spatial"
    size_factors: str = "total"
    covariates: Sequence[str] = ()
    groups: Sequence[str] | None = None
    reference: str | None = None
    zones: bool = False
    section_effects: bool = True
    labels: str = "auto"

    def __post_init__(self) -> None:
        require_choice("errors", self.errors, ("spatial", "independent"))
        require_choice("labels", self.labels, ("auto", "fitted", "given"))

    def profiles(self) -> Mapping[str, DataProfile]:
        return {
            "groups": Groups(
                self.groupby, self.groups, self.reference, self.zones, self.covariates, self.section_effects
            ),
            "layout": Geospatial() if self.errors == "spatial" else _LayoutIfAny(),
            "counts": SizedCounts(self.size_factors),
            "fitted": LabelOrigin(self.groupby),
        }

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> Problem:
        data, grouping, layout = views["counts"], views["groups"], views["layout"]
        n, n_genes = data.counts.shape
        n_contrasts = len(grouping.contrasts)
        design = Design.of(grouping.codes, grouping.covariates, data.sizes)
        needed = (n_contrasts + 2) * (32.0 * n + 300.0 * n_genes + 2 * design.covariates.nbytes)
        require_memory(needed, f"Testing {n_contrasts} contrasts")
        # Measured here, once, since both jobs below need the spacing.
        points = (
            layout.coordinates / layout.pitch[layout.sections, None] if self.errors == "spatial" else None
        )

        def tests() -> tuple[Regression, list[Comparison], spatial.Geometry | None]:
            full = design.all_groups()
            comparisons = each(partial(_comparison, design, full), grouping.contrasts)
            if points is None:
                return full, comparisons, None
            return full, comparisons, _geometry(points, layout.sections, grouping, design, full, comparisons)

        def neighbours() -> sp.csr_array:
            return sp.csr_array((n, n), dtype=np.float32) if layout is None else layout.graph

        graph, (full, comparisons, geometry) = together(neighbours, tests)
        for contrast, comparison in zip(grouping.contrasts, comparisons, strict=True):
            if comparison.regression is None:
                runtime.note(_why_untested(contrast, comparison.status))
        fitted = views["fitted"] if self.labels == "auto" else np.full(n_genes, self.labels == "fitted")
        null = "independent" if geometry is None else "fitted" if fitted.any() else "given"
        sides = np.array([design.sides(contrast) for contrast in grouping.contrasts])
        shared = Shared(comparisons, full, grouping.codes, sides, data.sizes, graph, geometry)
        return Problem(data, grouping, shared, graph, null, fitted)

    def split(self, problem: Problem) -> tuple[Iterator[list[sp.csc_array]], Shared]:
        return gene_batches(problem.data.counts), problem.shared

    def maximize(self, block: sp.csc_array, shared: Shared) -> Fits:
        return fit_block(block, shared)

    def maximize_with(self, solver: Solver, block: sp.csc_array, shared: Shared) -> Fits:
        return fit_block(block, shared, solver)

    def summarize(self, problem: Problem, result: list[Fits]) -> Mapping[str, xr.Dataset]:
        fits = {name: np.concatenate([block[name] for block in result]) for name in result[0]}
        estimates = table.estimates(
            problem.data.genes,
            [(contrast.group, contrast.reference) for contrast in problem.grouping.contrasts],
            problem.grouping.labels,
            _NULLS[problem.null],
            **statistics(fits, problem.shared, problem.graph, problem.data.counts, problem.fitted),
            **{
                name: fits[name]
                for name in ("status", "effect", "dispersion", "share_inside", "share_outside")
            },
        )
        return {"estimates": estimates.assign(morans_i=("gene", fits["morans_i"]))}


def _comparison(design: Design, full: Regression, contrast: Contrast) -> Comparison:
    side = design.sides(contrast)[design.group]
    n_inside, n_outside = int(np.sum(side == 1)), int(np.sum(side == 0))
    if min(n_inside, n_outside) < MIN_LOCATIONS:
        return Comparison(side, n_inside, n_outside, None, Status.SMALL_GROUP)
    if (regression := design.regression(side)) is None:
        return Comparison(side, n_inside, n_outside, None, Status.CONFOUNDED)
    return Comparison(side, n_inside, n_outside, regression, Status.OK, regression.merging(full))


def _why_untested(contrast: Contrast, status: Status) -> str:
    untested = f"{contrast.group!r} was not tested against {contrast.reference!r}"
    if status == Status.CONFOUNDED:
        return (
            f"{untested}: its effect cannot be told from those of the sections or covariates. "
            "Leave them out (section_effects=False), or compare donors with sm.tl.pseudobulk."
        )
    if contrast.outside:
        return f"{untested}: each side needs {MIN_LOCATIONS} locations or more."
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

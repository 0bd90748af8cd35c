"""Tests every gene for a smooth change along a numeric column."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ....core.errors import InputError
from ....core.fit import Fit
from ....core.interfaces import DataProfile, Inference, Model
from ....core.registry import resolve
from ....core.runtime import Runtime, single_threaded_libraries
from ....profiles.geospatial import Geospatial
from ....results.notes import tell
from ....spatial.moran import moran
from ....spatial.patches import summing
from .. import spatial
from ..blocks import gene_batches
from ..composition import balanced
from ..design import Design
from ..genes import Fits, joined
from ..origin import CutAway, Examined, LabelOrigin
from ..size_factors import Sized, SizedCounts
from ..solver import pooled_chunks
from ..spillover import Neighbours, spillover_sums
from ..summary import Tested
from ..support import Partition, autocorrelation, both_morans
from ..within import (
    ALL_CELLS,
    CellTypes,
    Within,
    added_by_type,
    as_groups,
    by_type,
    column_of,
    pieces_of,
    require_types,
    surroundings_of,
)
from . import table
from .bins import Along, Column
from .defaults import DEFAULTS
from .genes import Shared, Tests, gene_sums, gene_tests
from .parts import added, exported, joint_tests, part_sums, with_pieces
from .scores import Shapes


class Problem(NamedTuple):
    data: Sized
    column: Column
    shared: Shared
    genes: Examined
    #: The most bins that one piece of tissue has.
    n_levels: int
    #: Each shape's weighted sum of squares within pieces.
    information: np.ndarray
    #: From `spillover_sums`.
    spillover: np.ndarray
    #: Tells the user something about the results.
    note: Callable[[str], None]


@dataclass(frozen=True)
class TrendGLM(Model):
    """log E[count] = log(size factor) + the piece of tissue's intercept + f(the column), for a smooth f.

    Counts are negative binomial. `tl.trends` explains the settings.
    """

    name: ClassVar[str] = "trend_glm"
    result_kind: ClassVar[str] = "trends"
    default_inference: ClassVar[Any] = "maximum_likelihood"
    default_key: ClassVar[str] = "trends"

    along: str = "axis"
    size_factors: str = "total"
    fitted: bool | None = None
    graph_key: str | None = None
    within: Within = None

    def __post_init__(self) -> None:
        column_of(self.within)

    @property
    def builds_on(self) -> Sequence[str]:
        return [self.along]

    def profiles(self) -> Mapping[str, DataProfile]:
        return {
            "column": Along(self.along, self.within is not None),
            "layout": Geospatial(self.graph_key),
            "counts": SizedCounts(self.size_factors, allow_for_few=True),
            "fitted": LabelOrigin(self.along),
            "cut_away": CutAway(self.along),
            "types": CellTypes(self.within),
            "cells": Neighbours(),
        }

    def solve(
        self, views: Mapping[str, Any], inference: Inference, runtime: Runtime, *, is_part: bool = False
    ) -> Mapping[str, xr.Dataset]:
        """With `within`, each type is a problem of its own."""
        if self.within is None:
            problem = self.prepare(views, runtime, is_part=is_part)
            if problem.n_levels < DEFAULTS.min_levels and not is_part:
                raise InputError(
                    f"obs[{self.along!r}] has fewer than three levels in every section or separate piece of "
                    "tissue, so nothing can change smoothly along it. Compare groups with sm.tl.markers, or "
                    "donors with sm.tl.pseudobulk."
                )
            return self.summarize(problem, inference.run(self, problem, runtime))
        types = {}
        sums = {}
        for name, own in by_type(views, "column", bool(self._examined(views).fitted.any())):
            model = self if name == ALL_CELLS else replace(self, fitted=False)
            problem = model.prepare(own, runtime, is_part=is_part)
            types[name] = _tested(problem, inference.run(model, problem, runtime))
            if is_part:
                sums[name] = _sums(problem, types[name])
        found = table.estimates_by_type(types, runtime.note)
        return {"estimates": found.assign(along=("location", views["column"].values)), **as_groups(sums)}

    def _examined(self, views: Mapping[str, Any]) -> Examined:
        counts = views["counts"].counts
        fitted = views["fitted"] if self.fitted is None else np.full(counts.shape[1], bool(self.fitted))
        cut_away = views["cut_away"] if self.fitted is None or self.fitted else None
        return cut_away or Examined(counts, fitted, slice(None))

    def prepare(self, views: Mapping[str, Any], runtime: Runtime, *, is_part: bool = False) -> Problem:
        data = views["counts"]
        column = views["column"]
        layout = views["layout"]
        bins = column.bins
        shapes = Shapes.of(bins.place)
        # The cores of a microarray differ as sections do, so each piece of tissue is taken for one.
        sections = pieces_of(views)
        n_levels = pd.Series(bins.code).groupby(sections).nunique().max()
        sizes = balanced(data, sections, bins.code, runtime)
        points = layout.coordinates / layout.pitch[layout.sections, None]
        graph = layout.graph
        geometry, information = _geometry(points, sections, column, shapes, sizes, is_part)
        cells = np.full((sections.max() + 1, len(bins.place)), -1)
        cells[sections, bins.code] = geometry.cell
        genes = self._examined(views)
        partition = Partition.of(geometry.piece, sections, graph) if genes.fitted.any() else None
        tests = Tests(bins.centre, bins.place, shapes, geometry.candidates, len(sizes), partition is not None)
        shared = Shared(tests, cells, sections, graph, geometry, partition)
        around = surroundings_of(views)
        if around is not None and len(around.rows) == len(around.totals):
            around = None  # No cell is foreign.
        one_side = np.zeros(len(sizes), np.int8)
        scores = ((_centred(shape[bins.code], sections, sizes), one_side) for shape in shapes.values.T)
        spillover = spillover_sums(around, scores, sections, (len(data.genes), len(information)))
        return Problem(data, column, shared, genes, n_levels, information, spillover, runtime.note)

    def split(self, problem: Problem) -> tuple[Iterator[list[sp.csc_array]], Shared]:
        return gene_batches(problem.genes.counts), problem.shared

    def maximize(self, block: sp.csc_array, shared: Shared) -> Fits:
        geometry = shared.geometry
        chunks = []
        for counts, pooled in pooled_chunks(block, geometry.regression):
            sums = gene_sums(counts, pooled, shared)
            fits = gene_tests(sums, shared.tests)
            if shared.partition is not None:
                fits |= autocorrelation(
                    counts, geometry.sizes, shared.graph, shared.sections, shared.partition
                )
            chunks.append(fits if geometry.ladder is None else fits | exported(sums, geometry.ladder))
        return joined(chunks)

    def summarize(self, problem: Problem, result: list[Fits]) -> Mapping[str, xr.Dataset]:
        found = _tested(problem, result)
        estimates = table.estimates(found, problem.note).assign(along=("location", problem.column.values))
        is_part = problem.shared.geometry.ladder is not None
        return {"estimates": estimates} | ({"sums": _sums(problem, found)} if is_part else {})

    def transfer(self, views: Mapping[str, Any], fit: Fit, runtime: Runtime) -> Mapping[str, xr.Dataset]:
        """Test this table's own counts in the fit's bins, and keep the group `sums` for `combine`."""
        if fit.learnt("column") is None:
            raise InputError("This fit was saved without its bins. Run sm.tl.trends again.")
        engine: Inference = fit.inference or resolve(fit.settings["inference"], Inference)
        return self.solve(views, engine, runtime, is_part=True)

    def combine(self, parts: Iterable[Fit], sample: Fit | None) -> xr.Dataset:
        """Test the genes in all parts together, as in one table. Of the sample only the bins count."""
        totals = {name: with_pieces(total) for name, total in added_by_type(parts, added).items()}
        if self.within is not None:
            require_types(totals, self.within)
        elif not totals:
            raise InputError("No section has a value of the column, so there is no trend to test.")
        with single_threaded_libraries():
            types = {name: Tested(joint_tests(total), total) for name, total in totals.items()}
            if self.within is None:
                return table.estimates(types[ALL_CELLS], tell)
            return table.estimates_by_type(types, tell)


def _sums(problem: Problem, found: Tested) -> xr.Dataset:
    shared = problem.shared
    assert shared.geometry.ladder is not None
    exposure = np.zeros(shared.cells.shape)
    weights = spatial.precision_weights(shared.geometry.sizes)
    np.add.at(exposure, (shared.sections, problem.column.bins.code), weights)
    # Each part's size factors have a mean of 1, and in one table they would share a scale.
    information = problem.information * spatial.precision_weights(problem.data.depth.mean())
    return found.totals.merge(part_sums(found.fits, shared.geometry.ladder, information, exposure))


def _centred(values: np.ndarray, sections: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return values - (np.bincount(sections, weights * values) / np.bincount(sections, weights))[sections]


def _geometry(
    points: np.ndarray, sections: np.ndarray, column: Column, shapes: Shapes, sizes: np.ndarray, is_part: bool
) -> tuple[spatial.Geometry, np.ndarray]:
    """Residuals are those of a linear spline, and their spectrum is taken within bands.

    Also returns each shape's information.
    """
    bins = column.bins
    knots = np.linspace(bins.place[0], bins.place[-1], min(DEFAULTS.n_knots, len(bins.place)))
    spline = np.column_stack([np.interp(bins.place, knots, unit) for unit in np.eye(len(knots))])[:, 1:]
    regression = Design.of(bins.code, pd.DataFrame({0: pd.Categorical(sections)}), sizes).by_group(spline)
    weights = spatial.precision_weights(sizes)
    information = []

    def influence(shape: np.ndarray) -> np.ndarray:
        values = _centred(shape[bins.code], sections, weights)
        information.append(max(weights @ values**2, 1e-12))
        return weights * values / information[-1]

    bands = (bins.place * DEFAULTS.n_bands).astype(np.int32)[bins.code]
    influences = map(influence, shapes.values.T)
    geometry = spatial.geometry(
        points, sections, bands, column.ties, regression, sizes, influences, with_ladder=is_part
    )
    return geometry, np.array(information)


def _tested(problem: Problem, result: list[Fits]) -> Tested:
    """With what the table of trends needs beside the genes' tests, in a form that parts can add up."""
    fits = joined(result)
    data, column, shared, genes = problem[:4]
    bins = column.bins
    sizes = shared.geometry.sizes
    logs = np.log(sizes)
    logs -= (summing(shared.sections, mean=True) @ logs)[shared.sections]
    by_bin = {"n_locations": None, "value": column.values, "log_depth": logs}
    morans = both_morans(fits, shared.partition, genes.counts, sizes, column.ties)
    smoothness = moran(bins.place[bins.code], shared.graph, shared.sections)
    n_edges = shared.graph.data.sum(dtype=float)
    variables: dict[str, Any] = {
        **{name: ("bin", np.bincount(bins.code, own, len(bins.place))) for name, own in by_bin.items()},
        "place": ("bin", bins.place),
        "n_levels": problem.n_levels,
        "is_patchy": column.is_patchy,
        "lacks_depth": data.lacks_depth,
        # Each of the table's genes' place among the examined ones, and why it cannot be tested.
        "own": ("gene", np.arange(len(genes.fitted))[genes.own]),
        "excluded": ("gene", data.excluded(within_sections=True)),
        "fitted": ("examined", genes.fitted),
        "spillover": (("source", "gene", "shape"), problem.spillover),
        # The parts of the column's own Moran's I.
        "place_products": n_edges * np.nan_to_num(smoothness.covariance[0]),
        "place_squares": len(sizes) * smoothness.variance[0],
        "n_edges": n_edges,
    }
    totals = xr.Dataset(variables, {"gene": data.genes.to_numpy(dtype=object)}, {"unit": column.unit})
    return Tested(fits, totals.merge(morans.sums()))

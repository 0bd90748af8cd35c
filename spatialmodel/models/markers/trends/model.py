"""Tests every gene for a smooth change along a numeric column."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr
from scipy import stats

from ....core.errors import InputError
from ....core.interfaces import DataProfile, Model
from ....core.runtime import Runtime
from ....profiles.geospatial import Geospatial
from ....results.slots import categorical
from ....spatial.fragments import tissue_pieces
from ....spatial.moran import moran
from ....spatial.patches import summing
from .. import spatial
from ..blocks import gene_batches
from ..composition import balanced, undecided, why_undecided
from ..defaults import DEFAULTS
from ..design import Design
from ..genes import Fits, describe
from ..origin import CutAway, Examined, LabelOrigin
from ..selection import Evidence, kept_along_axis
from ..size_factors import Sized, SizedCounts
from ..solver import Pooled, pooled_chunks, solve
from ..support import Partition, autocorrelation, support
from ..table import STATUS_NAMES, Status
from .bins import Along, Bins, Column
from .curves import SHAPES, curves, describe_curves
from .scores import Shapes, Sums, joint_pvalues, shape_tests

_NULL = "The gene changes along the column no more than its own spatial variation would make it by chance"
#: A curve is stored at no more positions than this.
_POSITIONS = 100


class Shared(NamedTuple):
    """What every block of genes needs."""

    bins: Bins
    shapes: Shapes
    #: Sections × bins: the cell of the geometry's regression, or -1. Each piece of tissue is a section here.
    cells: np.ndarray
    sections: np.ndarray
    graph: sp.csr_array
    geometry: spatial.Geometry
    #: Only for a column that was fitted to these counts: its bands.
    partition: Partition | None


class Problem(NamedTuple):
    data: Sized
    column: Column
    shared: Shared
    genes: Examined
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

    @property
    def builds_on(self) -> Sequence[str]:
        return [self.along]

    def profiles(self) -> Mapping[str, DataProfile]:
        return {
            "column": Along(self.along),
            "layout": Geospatial(self.graph_key),
            "counts": SizedCounts(self.size_factors, allow_for_few=True),
            "fitted": LabelOrigin(self.along),
            "cut_away": CutAway(self.along),
        }

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> Problem:
        data = views["counts"]
        column = views["column"]
        layout = views["layout"]
        bins = column.bins
        shapes = Shapes.of(bins.place)
        # The cores of a microarray differ as sections do, so each piece of tissue is taken for one.
        sections = tissue_pieces(layout)
        if pd.Series(bins.code).groupby(sections).nunique().max() < 3:
            raise InputError(
                f"obs[{self.along!r}] has fewer than three levels in every section or separate piece of "
                "tissue, so nothing can change smoothly along it. Compare groups with sm.tl.markers, or "
                "donors with sm.tl.pseudobulk."
            )
        sizes = balanced(data, sections, bins.code, runtime)
        points = layout.coordinates / layout.pitch[layout.sections, None]
        graph = layout.graph
        geometry = _geometry(points, sections, column, shapes, sizes)
        cells = np.full((sections.max() + 1, len(bins.place)), -1)
        cells[sections, bins.code] = geometry.cell
        fitted = views["fitted"] if self.fitted is None else np.full(len(data.genes), bool(self.fitted))
        genes = Examined(data.counts, fitted, slice(None))
        if self.fitted is None or self.fitted:
            genes = views["cut_away"] or genes
        partition = Partition.of(geometry.piece, sections, graph) if genes.fitted.any() else None
        shared = Shared(bins, shapes, cells, sections, graph, geometry, partition)
        return Problem(data, column, shared, genes, runtime.note)

    def split(self, problem: Problem) -> tuple[Iterator[list[sp.csc_array]], Shared]:
        return gene_batches(problem.genes.counts), problem.shared

    def maximize(self, block: sp.csc_array, shared: Shared) -> Fits:
        chunks = pooled_chunks(block, shared.geometry.regression)
        return _joined([_fit(counts, pooled, shared) for counts, pooled in chunks])

    def summarize(self, problem: Problem, result: list[Fits]) -> Mapping[str, xr.Dataset]:
        fits = _joined(result)
        shared = problem.shared
        _, fitted, own = problem.genes
        status = fits["status"]
        status[own] = problem.data.with_exclusions(status[own], within_sections=True)
        if problem.data.lacks_depth:
            status[_without_direction(fits, status == Status.OK, problem)] = Status.DEPTH_UNKNOWN
        done = status == Status.OK
        z = fits["effect"] / np.sqrt(fits["variance"] * fits["inflation"])
        kept = np.ones(z.shape)
        if (done & fitted).any():
            kept[done] = _kept_after_fitting(fits, z, done, problem)
        fits = problem.genes.reported(fits)
        status, done, z, kept = status[own], done[own], z[own], kept[own]
        deviates = spatial.Deviates(fits["trial_effects"], fits["trial_deviates"])
        pvalue = joint_pvalues(
            2 * stats.norm.sf(deviates.of(kept * np.abs(fits["effect"]))), shared.shapes.weight
        )
        padj = np.ones(len(pvalue))
        padj[done] = stats.false_discovery_control(pvalue[done])
        if problem.column.is_patchy and fitted.any():
            # The axis was drawn through these genes' patches, so that they follow it shows nothing.
            status[padj < DEFAULTS.alpha] = Status.PATCHY_AXIS
            done = status == Status.OK
            problem.note("The axis is mere patchiness, so no gene is said to have a trend along it.")
        by_gene = {
            "pvalue": pvalue,
            "padj": padj,
            "statistic": np.abs(kept * z).max(axis=1),
            "log2_range": fits["range"] / np.log(2),
            "peak": fits["peak"],
        }
        # The bands widen by as much as the gene's strongest statistic was shrunk.
        widening = 1 / np.take_along_axis(kept, np.abs(z).argmax(axis=1, keepdims=True), axis=1)
        by_position = {"curve": fits["curve"], "curve_se": fits["curve_se"] * widening}
        fitting = "allowing for its fit to these counts" if fitted.any() else "taking it as given"
        estimates = xr.Dataset(
            {name: ("gene", np.where(done, values, np.nan)) for name, values in by_gene.items()},
            {"gene": problem.data.genes.to_numpy(dtype=object)},
            {"null": f"{_NULL}, {fitting}.", "unit": problem.column.unit},
        )
        for name, values in by_position.items():
            log2 = np.where(done[:, None], values / np.log(2), np.nan)
            estimates[name] = ("gene", "position"), log2.astype(np.float32)
        estimates["shape"] = categorical("gene", np.where(done, fits["shape"], -1), SHAPES)
        estimates["status"] = categorical("gene", status, STATUS_NAMES)
        estimates["positions"] = "position", shared.bins.centre[_stored_bins(shared.bins)]
        estimates["along"] = "location", problem.column.values
        return {"estimates": estimates}


def _geometry(
    points: np.ndarray, sections: np.ndarray, column: Column, shapes: Shapes, sizes: np.ndarray
) -> spatial.Geometry:
    """Residuals are those of a linear spline, and their spectrum is taken within bands."""
    bins = column.bins
    knots = np.linspace(bins.place[0], bins.place[-1], min(DEFAULTS.n_knots, len(bins.place)))
    spline = np.column_stack([np.interp(bins.place, knots, unit) for unit in np.eye(len(knots))[1:]])
    regression = Design.of(bins.code, pd.DataFrame({0: pd.Categorical(sections)}), sizes).by_group(spline)
    weights = spatial.precision_weights(sizes)

    def influence(shape: np.ndarray) -> np.ndarray:
        values = shape[bins.code]
        values -= (np.bincount(sections, weights * values) / np.bincount(sections, weights))[sections]
        return weights * values / max(weights @ values**2, 1e-12)

    bands = (bins.place * DEFAULTS.n_bands).astype(np.int32)[bins.code]
    influences = map(influence, shapes.values.T)
    return spatial.geometry(points, sections, bands, column.ties, regression, sizes, influences)


def _fit(counts: sp.csc_array, pooled: Pooled, shared: Shared) -> Fits:
    """Test a few genes, and draw their curves."""
    geometry = shared.geometry
    full = solve(pooled, geometry.regression, test=False)
    sums = Sums.of(pooled.counts, full.dispersion, geometry.regression, shared.cells)
    effect, variance = shape_tests(sums, shared.shapes.values)
    coverage = describe(counts, shared.sections, shared.sections, geometry.sizes).coverage
    errors = spatial.spatial_errors(
        counts,
        full,
        effect,
        variance,
        geometry,
        coverage,
        fitted=shared.partition is not None,
        intervals=False,
    )
    inflation = errors.nugget + errors.field / variance
    logs, log_errors = curves(sums, shared.bins, shared.shapes, inflation)

    seen = np.diff(counts.indptr)
    status = np.where(np.isnan(full.variance), Status.NOT_CONVERGED, Status.OK)
    status[seen < DEFAULTS.min_locations] = Status.TOO_SPARSE
    status[seen == 0] = Status.NO_COUNTS
    stored = _stored_bins(shared.bins)
    fits = errors._asdict() | describe_curves(logs, log_errors, shared.bins)
    fits |= {"effect": effect, "variance": variance, "inflation": inflation, "status": status}
    fits |= {"curve": logs[:, stored], "curve_se": log_errors[:, stored]}
    if shared.partition is not None:
        fits |= autocorrelation(counts, geometry.sizes, shared.graph, shared.sections, shared.partition)
    return fits


def _kept_after_fitting(fits: Fits, z: np.ndarray, done: np.ndarray, problem: Problem) -> np.ndarray:
    """Tested genes × shapes: the share of each statistic that the fitting of the column does not explain."""
    shared = problem.shared
    assert shared.partition is not None
    found = support(fits, shared.partition, problem.genes.counts, shared.geometry.sizes, problem.column.ties)
    if found.is_lacking:
        problem.note(
            "Neighbouring locations are no more alike than distant ones, so the column seems to have been "
            "fitted to noise, and no gene is said to follow it."
        )
    by_shape = z[done].T, (fits["effect"] ** 2 / fits["variance"])[done].T, fits["inflation"][done].T
    shapes = [
        Evidence(*own, fits["smooth_share"][done], problem.genes.fitted[done])
        for own in zip(*by_shape, strict=True)
    ]
    smoothness = moran(shared.bins.place[shared.bins.code], shared.graph, shared.sections).statistic[0]
    kept = kept_along_axis(shapes, float(np.nan_to_num(smoothness)), len(shared.sections))
    return np.minimum(kept, found.kept[done, None])


def _without_direction(fits: Fits, done: np.ndarray, problem: Problem) -> np.ndarray:
    """Mark the genes that need a depth from outside the table, by how their curves follow the sizes."""
    shared = problem.shared
    logs = np.log(shared.geometry.sizes)
    logs -= (summing(shared.sections, mean=True) @ logs)[shared.sections]
    stored = _stored_bins(shared.bins)
    depth = (summing(shared.bins.code, mean=True) @ logs)[stored]
    band = (shared.bins.place[stored] * DEFAULTS.n_bands).astype(int)
    bands = summing(np.unique(band, return_inverse=True)[1], mean=True)
    by_band = bands @ depth
    by_band -= by_band.mean()
    deepening = np.ptp(by_band, keepdims=True)
    slopes = (bands @ fits["curve"].T).T @ by_band / max(by_band @ by_band, 1e-12)
    marked = undecided(np.outer(slopes, deepening), done[:, None], deepening)[:, 0]
    if marked.any():
        problem.note(why_undecided(f"{marked.sum()} genes were not tested for a trend"))
    return marked


def _stored_bins(bins: Bins) -> np.ndarray:
    return np.unique(np.rint(np.linspace(0, len(bins.place) - 1, _POSITIONS)).astype(int))


def _joined(parts: list[Fits]) -> Fits:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

"""The main continuous coordinate of a tissue: the first diffusion component of its pooled expression.

Unlike a principal component, that follows a bent path, as from the outer cortex to the white matter.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
import xarray as xr
from scipy.interpolate import BSpline
from scipy.linalg import eigh
from scipy.special import softmax
from scipy.stats import rankdata

from ...core.errors import InputError
from ...core.fit import Fit
from ...core.interfaces import DataProfile, Model, View
from ...core.runtime import Runtime, by_rows
from ...data.library_sizes import with_library_sizes
from ...data.tissue import Tissue
from ...profiles.geospatial import Geospatial
from ...profiles.molecular import Embedding, Molecular
from ...spatial.layout import Layout
from ...spatial.patches import canonical_order, summing
from ...spatial.pooling import pool
from ..markers.origin import PATCHINESS
from .locality import neighbours_together
from .patchiness import prominence


@dataclass(frozen=True)
class AxisDefaults:
    """The constants of `TissueAxis`."""

    #: Enough for a bent gradient, and few enough that small arrays do not drown it in noise.
    n_components: int = 15
    #: Steps of averaging over neighbours: from lobules one spot wide to layers of mixed single cells.
    #: They extend about 0, 1, 2, 3, 4, 6 and 8 neighbours away.
    poolings: tuple[float, ...] = (0, 0.5, 2, 4.5, 8, 18, 32)
    #: The axis is learnt from this many locations, which bounds the time.
    sample: int = 4_000
    #: Each location is joined to this many with the most similar expression.
    neighbours: int = 15
    #: Neighbours in the tissue count this much beside those. It orders domains that are nothing alike.
    touch_weight: float = 0.03
    #: The axis is a smooth function of the expression, given by its values at this many states.
    states: int = 200
    #: The knots of the curve that expression follows along the axis: about one for each cortical layer.
    knots: int = 7
    #: How much the variance within locations counts against that between neighbours, when pooling is
    #: chosen. With none, a faint wide field beats the liver's lobules; with much, cell types beat layers.
    own_weight: float = 0.5
    #: Of axes that explain within this share of the most, the most pooled has the least noise.
    tolerance: float = 0.02
    #: Fewer locations cannot show a curve.
    min_locations: int = 30
    #: An axis is mere patchiness unless one figure of its `Prominence` reaches these. Real sections had
    #: 10.8 or more of the first, and random fields at most 6, 1.5 and 1.8.
    prominent: tuple[float, float, float] = (7.5, 2.0, 2.3)
    #: The curve by which that is judged may follow many thin layers: a knot for every so many locations.
    locations_per_knot: int = 100
    most_knots: int = 24
    #: A fit keeps this many quantiles of its values, between which a transfer interpolates the ranks.
    quantiles: int = 2_001


DEFAULTS = AxisDefaults()
_PATCHY = (
    "The axis is mere patchiness: the tissue has several unrelated patterns that are about as strong, and no "
    "gradient that stands out."
)


class AxisProblem(NamedTuple):
    """The locations are in an order of their own. `position` has each one's row in it."""

    position: np.ndarray
    #: Locations × components, centred in each section.
    scores: np.ndarray
    graph: sp.csr_array
    #: The rows to learn from, in an order that does not depend on the table's.
    sample: np.ndarray
    genes: np.ndarray | None
    layout: Layout
    #: What the components were centred on, unless each section has its own centre, and divided by.
    centre: np.ndarray
    scale: float


class Diffusion(NamedTuple):
    """A function of pooled expression: a weighted mean of the values at nearby states."""

    states: np.ndarray
    width: float
    values: np.ndarray

    def weights(self, points: np.ndarray) -> np.ndarray:
        closeness = (2 * points @ self.states.T - (self.states**2).sum(axis=1)) / self.width
        # Weights too small to matter would be subnormal numbers, which are slow.
        return softmax((closeness - closeness.max(axis=1, keepdims=True)).clip(-20), axis=1)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return np.concatenate(by_rows(lambda rows: self.weights(points[rows]) @ self.values, len(points)))


class Candidate(NamedTuple):
    """An axis at one pooling, and the shares of the components' variation that a curve along it explains."""

    pooling: float
    diffusion: Diffusion
    explained: float
    #: Of the covariance between neighbours.
    spatial_explained: float


class Axis(NamedTuple):
    """The chosen candidate, each location's rank along it, and whether it stands out from patchiness."""

    candidate: Candidate
    ranks: np.ndarray
    is_prominent: bool
    #: Rising values of the candidate's diffusion component, and the rank of each.
    quantiles: np.ndarray
    quantile_ranks: np.ndarray


class _AtFullDepth(Molecular):
    """The genes of a cut table may all rise together, which their own totals would hide."""

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Embedding]:
        return super().extract(tissue if self.use_rep else with_library_sizes(tissue), runtime, learnt)


@dataclass(frozen=True)
class TissueAxis(Model):
    """The main continuous coordinate of a tissue. `tl.axis` explains the settings."""

    name: ClassVar[str] = "tissue_axis"
    result_kind: ClassVar[str] = "axis"
    default_inference: ClassVar[Any] = "direct"
    default_key: ClassVar[str] = "axis"

    pooling: float | None = None
    use_rep: str | None = None
    centre_sections: bool = True
    graph_key: str | None = None

    def __post_init__(self) -> None:
        if self.pooling is not None and not 0 <= self.pooling < np.inf:
            raise InputError(f"pooling must be a number of steps from 0 up, not {self.pooling!r}.")

    def profiles(self) -> Mapping[str, DataProfile]:
        molecular = _AtFullDepth(self.use_rep, DEFAULTS.n_components, graph_key=self.graph_key)
        return {"molecular": molecular, "geospatial": Geospatial(self.graph_key)}

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> AxisProblem:
        if len(views["geospatial"].sections) < DEFAULTS.min_locations:
            raise InputError(f"An axis needs {DEFAULTS.min_locations} locations or more.")
        return self._problem(views["molecular"], views["geospatial"], runtime)

    def _problem(
        self, embedding: Embedding, layout: Layout, runtime: Runtime, fitted: xr.Dataset | None = None
    ) -> AxisProblem:
        batches = layout.sections if self.centre_sections else np.zeros_like(layout.sections)
        centres = summing(batches, mean=True) @ embedding.values
        if fitted is not None and not self.centre_sections:
            centres = fitted["centre"].to_numpy()[None]
        scores = embedding.values - centres[batches]
        scale = float(scores.std() if fitted is None else fitted.attrs["scale"])
        if fitted is None and not scale > 1e-6 * np.abs(embedding.values).max():
            raise InputError("The expression does not vary within sections, so it has no axis.")
        scores = (scores / scale).astype(np.float32)
        rows = canonical_order(embedding.fingerprint, layout.graph)
        sample = runtime.rng.choice(rows, min(len(rows), DEFAULTS.sample), replace=False)
        order, graph = neighbours_together(layout.graph)
        position = np.argsort(order)
        return AxisProblem(
            position, scores[order], graph, position[sample], embedding.genes, layout, centres[0], scale
        )

    def compute(self, problem: AxisProblem, runtime: Runtime) -> Axis:
        poolings = DEFAULTS.poolings if self.pooling is None else [self.pooling]
        candidates = list(runtime.threads(_candidate, poolings, problem, label="Axis"))
        merit = np.array(
            [each.spatial_explained + DEFAULTS.own_weight * each.explained for each in candidates]
        )
        best = candidates[np.flatnonzero(merit >= merit.max() - DEFAULTS.tolerance * abs(merit.max()))[-1]]
        values = best.diffusion(pool(problem.scores, problem.graph, best.pooling))[problem.position]
        # The more distinct end, where the long tail is, comes last.
        ranks = _ranks(values * np.copysign(1, ((values - values.mean()) ** 3).sum()))
        kept = np.linspace(0, len(values) - 1, min(len(values), DEFAULTS.quantiles)).round().astype(int)
        knots = np.argsort(values)[kept]
        axis = Axis(best, ranks, _is_prominent(ranks, problem), values[knots], ranks[knots])
        if not axis.is_prominent:
            runtime.note(_PATCHY)
        return axis

    def transfer(self, views: Mapping[str, Any], fit: Fit, runtime: Runtime) -> Mapping[str, xr.Dataset]:
        """Place each location on the fit's axis, at the rank that it would have had in the fit's table.

        The status is the fit's, and the explained shares are this table's own.
        """
        if "axis" not in fit.tree.children:
            raise InputError("This fit was saved without its axis's function. Run sm.tl.axis again.")
        fitted = fit["axis"]
        problem = self._problem(views["molecular"], views["geospatial"], runtime, fitted)
        diffusion = Diffusion(fitted["states"].to_numpy(), fitted.attrs["width"], fitted["value"].to_numpy())
        pooling = fit.estimates.attrs["pooling"]
        quantiles = fitted["quantiles"].to_numpy(), fitted["ranks"].to_numpy()
        ranks = np.interp(diffusion(pool(problem.scores, problem.graph, pooling)), *quantiles)
        candidate = Candidate(pooling, diffusion, *_explained(problem, lambda rows: ranks[rows]))
        is_prominent = fit.estimates.attrs["status"] != PATCHINESS
        if not is_prominent:
            runtime.note(_PATCHY)
        return self.summarize(problem, Axis(candidate, ranks[problem.position], is_prominent, *quantiles))

    def summarize(self, problem: AxisProblem, result: Axis) -> Mapping[str, xr.Dataset]:
        attrs = {
            "explained": result.candidate.explained,
            "spatial_explained": float(np.clip(result.candidate.spatial_explained, 0, 1)),
            "pooling": result.candidate.pooling,
            "from_counts": problem.genes is not None,
            "status": "ok" if result.is_prominent else PATCHINESS,
        }
        estimates = xr.Dataset({"value": ("location", result.ranks)}, attrs=attrs)
        if problem.genes is not None:
            estimates["used"] = xr.DataArray(np.ones(len(problem.genes), bool), {"gene": problem.genes})
            estimates["genes_read"] = "read_gene", np.asarray(problem.genes, object)
        diffusion = result.candidate.diffusion
        function = {
            "centre": ("component", problem.centre),
            "states": (("state", "component"), diffusion.states),
            "value": ("state", diffusion.values),
            "quantiles": ("quantile", result.quantiles),
            "ranks": ("quantile", result.quantile_ranks),
        }
        axis = xr.Dataset(function, attrs={"scale": problem.scale, "width": diffusion.width})
        return {"estimates": estimates, "axis": axis}


def reverse(fit: Fit) -> None:
    """Turn a fit's axis round, for its own locations and for any transfer."""
    for name in "estimates/value", "axis/ranks":
        fit.tree[name] = 1 - fit.tree[name]


def _candidate(pooling: float, problem: AxisProblem) -> Candidate:
    sampled, neighbour = problem.graph[problem.sample].nonzero()
    pooled = pool(problem.scores, problem.graph, pooling)
    diffusion = _first_component(pooled[problem.sample], sampled, pooled[neighbour])
    return Candidate(pooling, diffusion, *_explained(problem, lambda rows: _ranks(diffusion(pooled[rows]))))


def _explained(problem: AxisProblem, ranks_of: Callable[[np.ndarray], np.ndarray]) -> tuple[float, float]:
    """A `Candidate`'s two shares, judged on the unpooled scores of the sample and its neighbours."""
    sampled, neighbour = problem.graph[problem.sample].nonzero()
    rows, index = np.unique(np.r_[problem.sample[sampled], neighbour, problem.sample], return_inverse=True)
    source, target = index[: 2 * len(neighbour)].reshape(2, -1)
    scores = problem.scores[rows].astype(np.float64)
    scores -= scores.mean(axis=0)
    residuals = scores - _curve(ranks_of(rows), scores)
    explained = 1 - (residuals**2).sum() / (scores**2).sum() if scores.any() else 0
    shared = np.vdot(scores[source], scores[target])
    spatial = 1 - np.vdot(residuals[source], residuals[target]) / shared if shared > 0 else 0
    return float(explained), float(spatial)


def _is_prominent(ranks: np.ndarray, problem: AxisProblem) -> bool:
    order = np.argsort(problem.position)
    scores = problem.scores - problem.scores.mean(axis=0)
    n_knots = int(np.clip(len(ranks) // DEFAULTS.locations_per_knot, DEFAULTS.knots, DEFAULTS.most_knots))
    residuals = scores - _curve(ranks[order], scores, n_knots).astype(np.float32)
    layout = problem.layout
    ratios = prominence(scores, residuals, problem.graph, layout.coordinates[order], layout.sections[order])
    return bool(np.greater_equal(ratios, DEFAULTS.prominent).any())


def _first_component(points: np.ndarray, touching: np.ndarray, beside: np.ndarray) -> Diffusion:
    """The function of the points that differs least between similar ones, for its variance.

    For each pair of neighbours in the tissue, `touching` has a point's index and `beside` the other's scores.
    """
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=DEFAULTS.neighbours, algorithm="brute").fit(points)
    similar = sp.csr_array(search.kneighbors_graph())
    similar = similar + similar.T
    degrees = similar.sum(axis=1)

    # The sample is in random order, so its first points are a fair choice of states.
    states = points[: DEFAULTS.states]
    to_states = NearestNeighbors(algorithm="brute").fit(states).kneighbors(points, 2)[0]
    diffusion = Diffusion(states, float(np.mean(to_states[:, 1] ** 2)) / 2 + 1e-3, np.empty(0))
    weights = diffusion.weights(points)
    basis = weights - np.average(weights, axis=0, weights=degrees)
    variance = basis.T * degrees @ basis
    variance += 1e-6 * variance.diagonal().mean() * np.eye(len(states))
    likeness = basis.T @ (similar @ basis)
    steps = weights[touching] - diffusion.weights(beside)
    likeness -= DEFAULTS.touch_weight * degrees.sum() / max(len(steps), 1) * (steps.T @ steps) / 2
    values = eigh(likeness, variance, subset_by_index=[len(states) - 1] * 2)[1][:, 0]
    return diffusion._replace(values=(values / np.abs(values).max()).astype(np.float32))


def _ranks(values: np.ndarray) -> np.ndarray:
    return (rankdata(values) - 1) / (len(values) - 1)


def _curve(positions: np.ndarray, scores: np.ndarray, n_knots: int = DEFAULTS.knots) -> np.ndarray:
    """The scores' least-squares cubic spline along positions from 0 to 1."""
    knots = np.r_[0, 0, 0, np.linspace(0, 1, n_knots), 1, 1, 1]
    basis = BSpline.design_matrix(positions, knots, 3)
    return basis @ np.linalg.lstsq((basis.T @ basis).toarray(), basis.T @ scores)[0]

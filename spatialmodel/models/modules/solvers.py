"""The posterior of one map under its Gaussian process: exactly, or on a grid at linear cost."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from array_api_compat import array_namespace
from scipy.linalg import cho_solve, cholesky, lapack
from scipy.spatial.distance import cdist

from ...core.limits import require_memory
from ...inference.backend import Array, Backend, fetch
from .defaults import ModuleDefaults, ProcessDefaults
from .frame import Frame
from .grid import Field, Grid
from .periodogram import Correlation, GaussianProcess


@dataclass(frozen=True)
class MapPosterior:
    """Marginal moments per location, and the log evidence for the map against a map of zeros."""

    process: GaussianProcess
    mean: Array
    variance: Array
    evidence: Array
    #: What the grid solver starts from next time.
    smooth: Field | None = None
    better_nugget: Array = 0.0


class Solver(Protocol):
    """Conditions a process on one independent observation per location."""

    width: int
    """How many maps may be updated at once from each other's old values."""

    def solve(
        self,
        observed: Array,
        precision: Array,
        process: GaussianProcess,
        previous: MapPosterior | None,
        *,
        final: bool,
    ) -> MapPosterior:
        """`final` asks for full accuracy, where a step of a longer iteration can do with less."""
        ...


class DenseSolver:
    """Exact, by a Cholesky factor. It keeps the previous process unless the new one has more evidence."""

    width = 1

    def __init__(self, frame: Frame, kernel: Correlation, backend: Backend) -> None:
        self.kernel = kernel
        self.backend = backend
        self.distance = cdist(frame.points, frame.points)
        self.together = frame.section[:, None] == frame.section
        self.correlations: dict[float, np.ndarray] = {}

    def solve(
        self,
        observed: Array,
        precision: Array,
        process: GaussianProcess,
        previous: MapPosterior | None,
        *,
        final: bool,
    ) -> MapPosterior:
        z, w = fetch(self.backend, observed, precision)
        candidates = (
            [process] if previous is None or previous.process == process else [process, previous.process]
        )
        evidence, process, factor, alpha = max(
            (self._factor(z, w, p) for p in candidates), key=lambda fit: fit[0]
        )
        inverse = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
        variance = np.maximum(1 - np.einsum("ij,ij->j", inverse, inverse), 0) / w
        mean = z - alpha / np.sqrt(w)
        return MapPosterior(process, *map(self.backend.array, (mean, variance, np.array(evidence))))

    def _factor(
        self, z: np.ndarray, w: np.ndarray, process: GaussianProcess
    ) -> tuple[float, GaussianProcess, np.ndarray, np.ndarray]:
        if process.length_scale not in self.correlations:
            self.correlations[process.length_scale] = (
                self.kernel(self.distance, process.length_scale) * self.together
            )
        root = np.sqrt(w * process.smooth)
        scaled = np.sqrt(w) * z
        system = self.correlations[process.length_scale] * root
        system *= root[:, None]
        system.flat[:: len(z) + 1] += 1 + w * process.nugget
        factor = cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        alpha = cho_solve((factor, True), scaled, check_finite=False)
        return float(0.5 * scaled @ (scaled - alpha) - np.log(np.diag(factor)).sum()), process, factor, alpha


class GridSolver:
    """The smooth part lives on one grid over all the tissue, so it has no seams. The nugget is exact."""

    # Updating two blocks of a quadratic at once still improves it, which is not true of three.
    width = 2

    def __init__(
        self,
        frame: Frame,
        kernel: Correlation,
        backend: Backend,
        defaults: ModuleDefaults,
        measured: Frame | None = None,
    ) -> None:
        """`measured` has the first points of `frame`, if the others are only to be predicted."""
        self.frame = frame
        self.kernel = kernel
        self.backend = backend
        self.defaults = defaults
        self.n_measured = len((measured or frame).points)
        n_nodes = defaults.grid.prediction_nodes if measured else defaults.grid.solver_nodes
        self.finest = (measured or frame).cell_for(*n_nodes)
        self.on_grid = 1.0 if frame.on_grid.all() else backend.array(frame.on_grid.astype(float))
        self.grids: dict[float, Grid] = {}

    def solve(
        self,
        observed: Array,
        precision: Array,
        process: GaussianProcess,
        previous: MapPosterior | None,
        *,
        final: bool,
    ) -> MapPosterior:
        xp = array_namespace(observed)
        scale = process.length_scale
        if scale not in self.grids:
            self.grids[scale] = Grid(
                self.frame, self.kernel, scale, self.finest, self.n_measured, self.backend
            )
        grid = self.grids[scale]
        warm = None
        if previous and previous.process.length_scale == scale:
            warm = previous.smooth
            process = replace(process, nugget=previous.better_nugget)
        defaults = self.defaults
        n_steps = None if final else defaults.grid.cold_steps if warm is None else defaults.grid.warm_steps
        # Variance that is too fine for the grid, and all of a stray's, behaves as more nugget.
        nugget = process.nugget + process.smooth * (1 - self.on_grid * (1 - grid.unresolved))
        kept = 1 / (1 + nugget * precision)
        weight = precision * kept
        smooth, gain = grid.condition(observed, weight, process.smooth, warm, n_steps)
        variance, log_determinant = grid.spread(weight, process.smooth, local=final)
        variance = variance * self.on_grid
        evidence = 0.5 * (gain - log_determinant + xp.sum((precision - weight) * observed**2 + xp.log(kept)))
        residual = observed - smooth.values
        better = 0.0
        if defaults.nugget:
            better = _better_nugget(process.nugget, residual, weight, variance, defaults.process)
        mean = observed - kept * residual
        variance = kept * (nugget + kept * variance)
        return MapPosterior(process, mean, variance, evidence, smooth, better)


def _better_nugget(
    nugget: Array, residual: Array, weight: Array, variance: Array, defaults: ProcessDefaults
) -> Array:
    """One step of Fisher scoring.

    Scattered locations leak a smooth map's power into all frequencies, so the periodogram says little about
    the nugget. What is left once the smooth part is taken away says much more.
    """
    xp = array_namespace(residual)
    expected = weight * xp.clip(1 - weight * variance, defaults.least_information, None)
    step = xp.sum((weight * residual) ** 2 - expected) / xp.sum(expected**2)
    lowest = nugget / defaults.steepest_fall
    return lowest + xp.clip(step + (nugget - lowest), 0.0, None)


def make_solver(
    choice: str, frame: Frame, kernel: Correlation, backend: Backend, defaults: ModuleDefaults
) -> Solver:
    """The solver called `choice`. `"auto"` takes the exact one where it is also the faster."""
    n = len(frame.points)
    if choice == "grid" or (choice == "auto" and n > defaults.grid.dense_up_to):
        return GridSolver(frame, kernel, backend, defaults)
    require_memory(8.0 * 30 * n**2, f"The dense solver on {n:,} locations")
    return DenseSolver(frame, kernel, backend)

"""Gene modules: a factorization whose maps are Gaussian processes and whose loadings are sparse."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import xarray as xr

from ...core.errors import InputError, listing, require_choice, require_integer
from ...core.fit import Fit
from ...core.interfaces import DataProfile, Inference, Model
from ...core.limits import MAX_MODULES, require_memory
from ...core.registry import resolve
from ...core.runtime import Runtime, together
from ...inference.backend import Backend
from ...inference.variational import Optimum, VariationalBayes
from .expression import Expression, ScaledExpression
from .factorization import Factorization
from .kernels import Kernel, require_valid
from .operators import Operators
from .priors import LoadingPrior
from .results import as_groups, collect, processes, standardise
from .screening import ALIKE, choose_modules, echoes, likeness
from .solvers import Solver, make_solver
from .spectrum import Process, Spectrum
from .start import SEEDS, SPARE_FACTORS, first_loadings, sparsest_loadings

# The working arrays, the grids and the result.
BYTES_PER_LOCATION, BYTES_PER_MAP_VALUE = 1_500, 150

Parts = tuple[Operators, Spectrum, Solver]


class Problem(NamedTuple):
    """The data, and any loadings (factors × genes) to start from or, in a transfer, to keep."""

    expression: Expression
    runtime: Runtime
    loadings: np.ndarray | None = None
    fixed: bool = False
    processes: tuple[Process, ...] = ()
    #: What an earlier fit of the same data built.
    parts: Parts | None = None


@dataclass(frozen=True)
class SpatialFactorization(Model):
    """Expression ≈ maps × loadings, with a Gaussian process for each map and a sparse prior on the loadings.

    Parameters
    ----------
    n_modules, preset, genes, kernel, prior, n_variable, min_locations, min_genes
        As in `spatialmodel.tl.modules`.
    solver
        `"dense"` is exact, at a cost cubic in locations. `"grid"` is linear. `"auto"` is dense for a few
        hundred locations.
    """

    name: ClassVar[str] = "spatial_factorization"
    result_kind: ClassVar[str] = "modules"
    default_inference: ClassVar[str] = "variational_bayes"
    default_key: ClassVar[str] = "modules"

    n_modules: int = 10
    preset: str | None = None
    genes: Iterable[str] | None = None
    kernel: Kernel | str = "squared_exponential"
    prior: LoadingPrior | str | None = None
    n_variable: int | None = None
    min_locations: float | None = None
    min_genes: int = 1
    solver: str = "auto"

    def __post_init__(self) -> None:
        require_integer("n_modules", self.n_modules, 1, MAX_MODULES)
        require_choice("preset", self.preset, (None, "stmodule"))
        require_choice("solver", self.solver, ("auto", "dense", "grid"))
        if self.genes is not None:
            if isinstance(self.genes, str) or not isinstance(self.genes, Iterable):
                raise InputError(
                    f"genes must be a list of names, not {self.genes!r}. For a number, use n_variable."
                )
            object.__setattr__(self, "genes", tuple(map(str, self.genes)))
        prior = self.prior or ("hierarchical" if self.preset else "spike_and_slab")
        object.__setattr__(self, "prior", resolve(prior, LoadingPrior))
        object.__setattr__(self, "kernel", resolve(self.kernel, Kernel))
        self.profiles()

    def profiles(self) -> Mapping[str, DataProfile]:
        scaling = "per_10000" if self.preset else "pearson"
        profile = ScaledExpression(scaling, self.genes, self.n_variable, self.min_locations, self.min_genes)
        return {"expression": profile}

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> Problem:
        n, n_axes = views["expression"].frame.points.shape
        require_valid(resolve(self.kernel, Kernel), n_axes)
        n_bytes = n * (BYTES_PER_LOCATION + BYTES_PER_MAP_VALUE * (self.n_modules + SPARE_FACTORS + SEEDS))
        require_memory(n_bytes, f"Fitting {self.n_modules} modules to {n:,} locations")
        return Problem(views["expression"], runtime)

    def initialize(self, problem: Problem, backend: Backend, runtime: Runtime) -> Factorization:
        """The first state, for `VariationalBayes`."""
        data, spectrum, solver = problem.parts or self._parts(problem.expression, backend)
        loadings = problem.loadings
        if loadings is None:
            loadings = first_loadings(data, problem.expression.frame, self.n_modules, runtime)
        prior = None if problem.fixed else resolve(self.prior, LoadingPrior)
        return Factorization(data, loadings, prior, spectrum, solver, problem.processes)

    def _parts(self, expression: Expression, backend: Backend) -> Parts:
        scaled, frame, nugget = expression.scaled, expression.frame, not self.preset
        kernel: Kernel = resolve(self.kernel, Kernel)
        solver = make_solver(self.solver, frame, kernel, backend, nugget=nugget)
        weights = scaled.depth / (scaled.depth + np.median(scaled.depth))
        # The graph is not needed until the end, but here it can share the wait.
        _, spectrum = together(
            lambda: expression.layout.graph, lambda: Spectrum(frame, weights, kernel, backend, nugget=nugget)
        )
        return Operators(scaled, backend), spectrum, solver

    def solve(
        self, views: Mapping[str, Any], inference: Inference, runtime: Runtime
    ) -> Mapping[str, xr.Dataset]:
        problem = self.prepare(views, runtime)
        fit = partial(inference.run, self, runtime=runtime)
        return self.summarize(problem, fit(problem) if self.preset else _simplest_fit(problem, fit))

    def update(self, problem: Problem, state: Factorization) -> tuple[Factorization, float]:
        """One round of coordinate ascent, for `VariationalBayes`."""
        return state, state.sweep()

    def summarize(self, problem: Problem, result: Optimum) -> Mapping[str, xr.Dataset]:
        result.state.finish()
        factors = standardise(collect(result.state, problem.expression))
        loadings, pip, pvalue = (factors[name].to_numpy().T for name in ("loading", "pip", "pvalue"))
        if self.preset:
            chosen = np.flatnonzero((pip > 0.5).any(axis=1))
        else:
            chosen = choose_modules(loadings, pip, pvalue, self.n_modules)
        if len(chosen) == 0:
            problem.runtime.note("No module was found: no group of genes varies together in space.")
        return _with_trace(as_groups(factors, chosen, problem.expression), result)

    def transfer(self, views: Mapping[str, Any], fit: Fit, runtime: Runtime) -> Mapping[str, xr.Dataset]:
        expression, source = views["expression"], fit["factors"]
        source = source.isel(gene=expression.matched)
        problem = self.prepare(views, runtime)._replace(
            loadings=source["fold"].to_numpy().T * expression.scaled.unit,
            fixed=True,
            processes=processes(source),
        )
        result = VariationalBayes().run(self, problem, runtime)
        result.state.finish()
        factors = collect(result.state, expression)
        factors = factors.assign({name: source[name].variable for name in ("loading", "pip")})
        groups = as_groups(factors, source["module_factor"].to_numpy(), expression)
        estimates = groups["estimates"]
        measured = (estimates["pip"] > 0.5).any("gene")
        if not measured.all():
            lost = listing(estimates["module"].to_numpy()[~measured.to_numpy()])
            runtime.note(f"This table has none of the genes of {lost}, so those maps are missing.")
            groups["estimates"] = estimates.assign(estimates[["value", "sd"]].where(measured))
        return _with_trace(groups, result)


def _with_trace(groups: dict[str, xr.Dataset], result: Optimum) -> dict[str, xr.Dataset]:
    estimates = groups["estimates"].assign(elbo=("iteration", result.elbo), converged=result.converged)
    return {**groups, "estimates": estimates}


def _simplest_fit(problem: Problem, fit: Callable[[Problem], Optimum]) -> Optimum:
    """Fit again without the factors that repeat others, which coordinate ascent cannot remove by itself."""
    result = fit(problem)
    while (echo := echoes(*_standard(result.state), result.state.pip)).any():
        problem = _without(problem, result.state, echo)
        del result
        result = fit(problem)
    # Two like maps may be one programme whose genes were dealt to two factors. The ELBO decides.
    while True:
        maps, loadings = _standard(result.state)
        twin = likeness(maps, np.linalg.norm(loadings, axis=1))
        if not np.any(twin > ALIKE):
            return result
        merged = fit(_without(problem, result.state, twin == twin.max()))
        if merged.elbo[-1] <= result.elbo[-1]:
            return result
        result = merged


def _standard(state: Factorization) -> tuple[np.ndarray, np.ndarray]:
    """The maps at unit variance, and their loadings."""
    maps = state.backend.numpy(state.means)
    size = np.maximum(maps.std(axis=1, keepdims=True), 1e-100)
    return maps / size, state.loadings * size


def _without(problem: Problem, state: Factorization, dropped: np.ndarray) -> Problem:
    loadings = sparsest_loadings(state.scaled, state.loadings[~dropped])
    return problem._replace(loadings=loadings, parts=(state.data, state.spectrum, state.solver))

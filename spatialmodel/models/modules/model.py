"""Gene modules: a factorization whose maps are Gaussian processes and whose loadings are sparse."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Literal

import numpy as np
import xarray as xr

from ...core.errors import InputError, listing, require_choice, require_integer
from ...core.fit import Fit
from ...core.interfaces import DataProfile, Inference, Model
from ...core.limits import MAX_MODULES, require_memory
from ...core.presets import resolve_preset
from ...core.registry import resolve
from ...core.runtime import Runtime, together
from ...data.genes import infer_measured
from ...inference.backend import Backend
from ...inference.variational import Optimum
from . import results
from .carriers import confinement, section_profiles
from .defaults import PRESETS, ModuleDefaults
from .expression import Expression, ModuleGenes
from .factorization import Factorization, Workspace
from .frame import Frame
from .kernels import Kernel, require_valid
from .kind import MEMBER
from .levels import section_levels
from .panels import TOO_FEW_GENES, is_short_list, resolved_variance, with_panel_depth
from .periodogram import Periodogram
from .priors import LoadingPrior
from .products import CountProducts
from .sample import balanced_sample
from .scaling import ScaledCounts, scale_counts
from .screening import choose_modules, with_partly_technical
from .search import late_corrections, simplest_start
from .solvers import make_solver
from .start import first_loadings

NO_MODULE = "No module was found: no group of genes varies together in space more than noise would."

# The working arrays, the grids and the result.
BYTES_PER_LOCATION = 1_500
BYTES_PER_MAP_VALUE = 150


@dataclass(frozen=True)
class ModuleProblem:
    """One run of the inference."""

    expression: Expression
    scaled: ScaledCounts
    #: Factors × genes, to keep as they are. If None, they are learnt.
    loadings: np.ndarray | None = None

    def require_memory(self, n_maps: int) -> None:
        n = len(self.scaled.depth)
        n_bytes = n * (BYTES_PER_LOCATION + BYTES_PER_MAP_VALUE * n_maps)
        require_memory(n_bytes, f"Fitting {n_maps} modules to {n:,} locations")


@dataclass(frozen=True)
class SpatialFactorization(Model):
    """Expression ≈ maps × loadings, with a Gaussian process for each map and a sparse prior on the loadings.

    Loadings are learnt from how genes vary within sections. With several sections, or a very large one, each
    is then mapped by itself, as in a transfer.

    Parameters
    ----------
    n_modules, preset, genes, kernel, prior, n_variable, min_locations, min_genes, graph_key, donor
        As in `spatialmodel.tl.modules`.
    solver
        `"dense"` is exact, at a cost cubic in locations. `"grid"` is linear. `"auto"` is dense up to
        150 locations.
    """

    name: ClassVar[str] = "spatial_factorization"
    result_kind: ClassVar[str] = "modules"
    default_inference: ClassVar[str] = "variational_bayes"
    default_key: ClassVar[str] = "modules"

    n_modules: int | Literal["auto"] = "auto"
    preset: ModuleDefaults | str | Mapping[str, Any] | None = None
    genes: Iterable[str] | None = None
    kernel: Kernel | str = "squared_exponential"
    prior: LoadingPrior | str | None = None
    n_variable: int | None = None
    min_locations: float | None = None
    min_genes: int = 1
    solver: str = "auto"
    graph_key: str | None = None
    donor: str | None = None

    def __post_init__(self) -> None:
        if self.n_modules != "auto":
            require_integer('n_modules, unless it is "auto",', self.n_modules, 1, MAX_MODULES)
        require_choice("solver", self.solver, ("auto", "dense", "grid"))
        if self.genes is not None:
            if isinstance(self.genes, str) or not isinstance(self.genes, Iterable):
                raise InputError(
                    f"genes must be a list of names, not {self.genes!r}. For a number, use n_variable."
                )
            object.__setattr__(self, "genes", tuple(map(str, self.genes)))
        if isinstance(self.preset, Mapping):  # As a fit recorded it.
            object.__setattr__(self, "preset", self.defaults)
        self.profiles()
        object.__setattr__(self, "prior", resolve(self.prior or self.defaults.prior, LoadingPrior))
        object.__setattr__(self, "kernel", resolve(self.kernel, Kernel))

    @property
    def defaults(self) -> ModuleDefaults:
        """The constants of the chosen preset."""
        return resolve_preset(self.preset, PRESETS)

    @property
    def _sizes(self) -> tuple[int, ...]:
        return self.defaults.auto_sizes if self.n_modules == "auto" else (self.n_modules,)

    def profiles(self) -> Mapping[str, DataProfile]:
        choices = self.genes, self.n_variable, self.min_locations, self.min_genes, self.graph_key
        return {"expression": ModuleGenes(self.preset, *choices, self.donor)}

    def prepare(self, views: Mapping[str, Expression], runtime: Runtime) -> ModuleProblem:
        expression = views["expression"]
        sections = expression.layout.sections
        scaled = scale_counts(expression.counts, expression.columns, sections, self.defaults, runtime)
        return ModuleProblem(expression, scaled)

    def initialize(self, problem: ModuleProblem, backend: Backend, runtime: Runtime) -> Factorization:
        """The first state, for `VariationalBayes`."""
        defaults = self.defaults
        shared = cache(lambda: self._workspace(problem, backend))
        if problem.loadings is not None:
            problem.require_memory(len(problem.loadings))
            return Factorization(shared(), problem.loadings, None, defaults)

        def start_with(size: int) -> Factorization:
            problem.require_memory(size)
            workspace = shared()
            loadings = first_loadings(workspace.data, workspace.frame, size, defaults, runtime)
            return Factorization(workspace, loadings, resolve(self.prior, LoadingPrior), defaults)

        return simplest_start(start_with, self._sizes)

    def update(self, problem: ModuleProblem, state: Factorization) -> tuple[Factorization, float]:
        """One round of coordinate ascent, for `VariationalBayes`."""
        return state, state.sweep()

    def summarize(self, problem: ModuleProblem, result: Optimum[Factorization]) -> Mapping[str, xr.Dataset]:
        """The modules' `maps` on the problem's own locations, and their `genes`. `solve` lays them out."""
        maps = results.collect_maps(result, problem.expression.layout)
        genes = results.collect_genes(result.state, problem.expression)
        redundant = late_corrections(result.state, self.defaults)
        factors = results.standardise(xr.merge([maps, genes]).assign(redundant=("factor", redundant)))
        chosen = choose_modules(factors, self._sizes[-1], self.defaults)
        modules = factors.isel(factor=chosen).rename(factor="module")
        modules = with_partly_technical(modules, problem.expression, self.defaults)
        # The factors that are not reported still explain their part of another section.
        modules = modules.assign(factors[["fold", "within_sd"]]).assign(module_factor=("module", chosen))
        return {"maps": modules[list(maps)], "genes": modules[[*genes, "module_factor"]]}

    def solve(
        self, views: Mapping[str, Expression], inference: Inference, runtime: Runtime
    ) -> Mapping[str, xr.Dataset]:
        expression = views["expression"]
        layout = expression.layout
        require_valid(resolve(self.kernel, Kernel), layout.coordinates.shape[1])
        in_sample = balanced_sample(layout, expression.counts.margins.location_totals, self.defaults)
        sample = expression.subset(np.flatnonzero(in_sample)).loaded()
        # On this machine the task shows its progress and shares the notes. From a worker, they come back.
        own = replace(runtime, client=None, quiet=runtime.quiet or runtime.client is not None)
        [(learnt, notes)] = runtime.map(self._learn, [(sample, own)], inference)
        profiles = section_profiles(sample, self.defaults)
        del sample
        for note in list(notes):
            runtime.note(note)
        genes = learnt["genes"]
        if genes.sizes["module"] == 0:
            runtime.note(NO_MODULE)
        if in_sample.all() and len(layout.section_names) == 1:
            maps = results.joined([learnt["maps"]], layout)
        else:
            maps = self._map_sections(expression, genes, inference, runtime)
            maps = maps.drop_dims("iteration").assign(
                learnt["maps"][["variance_explained", "pvalue", "elbo"]].data_vars
            )
            maps["converged"] &= learnt["maps"]["converged"]
            maps, genes = results.at_unit_variance(maps, genes)
        confined = confinement(
            maps["value"].to_numpy(), layout.sections, expression.donors, profiles, self.defaults
        )
        return results.as_groups(maps, results.with_confinement(genes, confined), layout)

    def transfer(
        self, views: Mapping[str, Expression], fit: Fit, runtime: Runtime
    ) -> Mapping[str, xr.Dataset]:
        expression = views["expression"]
        require_valid(resolve(self.kernel, Kernel), expression.layout.coordinates.shape[1])
        genes = results.stored_genes(fit)
        if "depth_share" not in fit["learnt/expression"]:
            expression = with_panel_depth(expression, genes, self.defaults)
        is_short = is_short_list(genes, self.defaults)
        resolved = resolved_variance(
            genes, depth_is_uncertain=self.defaults.scaling == "pearson" and not is_short
        )
        genes = genes.assign(resolved=("factor", resolved), is_short=is_short)
        genes = genes.isel(gene=expression.matched).assign_coords(gene=expression.genes)
        has_depth = expression.counts.margins.location_totals > 0
        if not has_depth.all():
            runtime.note(
                f"{np.sum(~has_depth):,} locations have no count of the fit's genes, and so no maps."
            )
        expression = expression.subset(np.flatnonzero(has_depth))
        maps = self._map_sections(expression, genes, self._engine(fit, runtime), runtime)
        is_missing = maps["level"].isnull()
        genes["status"] = genes["status"].where(~is_missing.all("section"), TOO_FEW_GENES)
        groups = results.as_groups(maps, genes, expression.layout)
        if is_missing.any():
            lost = listing(groups["estimates"]["module"].to_numpy()[is_missing.any("section")])
            runtime.note(
                f"A section measured too few of the genes of {lost}, so those maps are missing there."
            )
        return groups if has_depth.all() else results.on_all_locations(groups, has_depth)

    def _engine(self, fit: Fit, runtime: Runtime) -> Inference:
        """The fit's own. A saved fit does not need its engine's plugin, since the loadings stay fixed."""
        try:
            return fit.inference or resolve(fit.settings["inference"], Inference)
        except InputError as error:
            runtime.note(f"The fit's engine is not available, so the default made the maps. {error}")
            return resolve(self.default_inference, Inference)

    def _workspace(self, problem: ModuleProblem, backend: Backend) -> Workspace:
        layout = problem.expression.layout
        depth = problem.scaled.depth
        kernel: Kernel = resolve(self.kernel, Kernel)
        defaults = self.defaults
        points = layout.coordinates / layout.pitch[layout.sections, None]
        frame = Frame.build(points, layout.sections, depth, defaults.grid)
        weights = depth / (depth + np.median(depth))
        # The graph is not needed until the end, but here it can share the wait.
        data, periodogram, _ = together(
            lambda: CountProducts(problem.scaled, backend),
            lambda: Periodogram(frame, weights, kernel, backend, defaults),
            lambda: layout.graph,
        )
        return Workspace(data, frame, periodogram, make_solver(self.solver, frame, kernel, backend, defaults))

    def _learn(
        self, task: tuple[Expression, Runtime], inference: Inference
    ) -> tuple[Mapping[str, xr.Dataset], list[str]]:
        """Find the modules of a sample. Also gives the notes."""
        sample, runtime = task
        problem = self.prepare({"expression": sample}, runtime)
        learnt = self.summarize(problem, inference.run(self, problem, runtime))
        most = self._sizes[-1]
        n_clear = np.sum(learnt["genes"]["reproducibility"] >= self.defaults.clearly_reproducible)
        if self.n_modules == "auto" and self.defaults.screen and n_clear >= most:
            runtime.note(f"The search stopped at {most} modules. There may be more: raise n_modules to look.")
        return learnt, runtime.notes

    def _map_sections(
        self, expression: Expression, genes: xr.Dataset, inference: Inference, runtime: Runtime
    ) -> xr.Dataset:
        def read(rows: np.ndarray) -> Expression:
            section = expression.subset(rows)
            return section if runtime.client is None else section.loaded()

        layout = expression.layout
        sections = runtime.stream(
            self._map_section, layout.members, genes, inference, read=read, label="Mapping the sections"
        )
        return results.joined(list(sections), layout)

    def _map_section(self, section: Expression, genes: xr.Dataset, inference: Inference) -> xr.Dataset:
        """The modules' maps on one section, given their genes: its level, plus the variation around it."""
        runtime = Runtime(np.random.default_rng(0), quiet=True)
        margins = section.counts.margins
        totals = margins.gene_totals[section.columns]
        mean = genes["mean"].to_numpy()
        used = section.measured[0] & np.isfinite(mean)
        # A table that was cut from a join of panels has zeros for the genes that it never measured.
        if self.defaults.scaling == "pearson":
            reference = mean[used] * max(totals[used].sum(), 1) / mean[used].sum()
            used[used] = infer_measured(np.stack([reference, totals[used]]))[1]
        problem = self.prepare({"expression": replace(section, columns=section.columns[used])}, runtime)
        is_known = np.ones(genes.sizes["factor"], bool)
        if "resolved" in genes:
            problem, is_known = self._on_fewer_genes(problem, genes.isel(gene=used))
        # In these units a section is mapped the same, however the fit's maps were scaled afterwards.
        unit = genes["within_sd"]
        fold = (genes["fold"] * unit).to_numpy()[used]
        coverage = np.ravel(section.coverage)[0]
        levels = np.zeros(fold.shape[1])
        if problem.scaled.residual:
            depth = margins.location_totals.sum() / float(genes["mean_total"] * coverage)
            depth_known = not problem.scaled.depth_is_uncertain and np.isfinite(depth)
            expected = mean[used] * (depth if depth_known else 1)
            levels, fold = section_levels(
                totals[used], expected, fold, self.defaults, depth_known=depth_known
            )
        else:
            fold = fold / coverage
        problem = replace(problem, loadings=fold.T * problem.scaled.unit)
        maps = results.collect_maps(inference.run(self, problem, runtime), section.layout)
        maps["level"] += levels
        of_the_map = ["level", "sd", "variance_explained", "pvalue"]
        maps = maps.assign(maps[of_the_map].where(xr.DataArray(is_known, dims="factor")))
        chosen = genes["module_factor"].to_numpy()
        maps = results.rescaled(maps.isel(factor=chosen), unit.isel(factor=chosen)).rename(factor="module")
        return maps.assign(value=maps["value"] + maps["level"])

    def _on_fewer_genes(self, problem: ModuleProblem, genes: xr.Dataset) -> tuple[ModuleProblem, np.ndarray]:
        """A transfer's problem, and which factors the section's genes can tell."""
        # Few of a long list's genes are no surer of their depth than all were.
        is_uncertain = problem.scaled.residual and (
            problem.scaled.depth_is_uncertain or not genes["is_short"]
        )
        resolved = resolved_variance(genes, depth_is_uncertain=is_uncertain)
        is_known = resolved >= self.defaults.least_resolved * genes["resolved"].to_numpy()
        is_known[genes["module_factor"]] &= (genes["pip"] > MEMBER).any("gene").to_numpy()
        return replace(problem, scaled=replace(problem.scaled, depth_is_uncertain=is_uncertain)), is_known

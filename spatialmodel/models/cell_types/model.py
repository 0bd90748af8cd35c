"""The shares of named cell types, from a reference or from marker lists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
import xarray as xr

from ...core.errors import InputError, require_choice
from ...core.fit import Fit
from ...core.interfaces import DataProfile, Model
from ...core.presets import resolve_preset
from ...core.runtime import Runtime
from ...data.labels import as_list
from ...data.tissue import Tissue
from ...results.compositions import CELL_TYPES
from .defaults import DEFAULTS, CellTypeDefaults
from .expectations import Expectations
from .fitted import BySection, Fitted, estimates_for, shares_by_section
from .learning import are_single_cells, gene_weights, learn, upper_quartile
from .marker_lists import BuiltIn, from_built_in, from_markers
from .mixture import log_likelihoods, normalised, weighted
from .nuclei import learn_classes
from .populations import find_populations, learn_make_up
from .profiles import CountsOfCells, Locations
from .reference import from_reference
from .sampling import overdispersed, sample_rows
from .sections import adapted, sections_differ
from .unknown import are_lacking, are_unknown, own_genes


@dataclass(frozen=True)
class CellTypeModel(Model):
    """A mixture of the types' profiles, fitted to the section. `tl.cell_types` explains the settings.

    Parameters
    ----------
    reference
        An AnnData. A fit keeps what it learnt from the reference, and not the cells.
    preset
        Other constants, as a `CellTypeDefaults`.
    """

    name: ClassVar[str] = "cell_type_model"
    result_kind: ClassVar[str] = CELL_TYPES
    default_inference: ClassVar[Any] = "direct"
    default_key: ClassVar[str] = "cell_types"

    reference: Any = field(default=None, repr=False, compare=False)
    labels: str | None = None
    markers: Mapping[str, Sequence[str]] | None = None
    reference_layer: str | None = None
    single_cells: bool | None = None
    use_nuclei: bool = True
    preset: CellTypeDefaults | None = None

    def __post_init__(self) -> None:
        require_choice("single_cells", self.single_cells, (None, True, False))
        require_choice("use_nuclei", self.use_nuclei, (True, False))
        if isinstance(self.reference, Mapping):
            raise InputError("A reference is a table of labelled cells. Give lists of genes as markers=.")
        if self.reference is not None and self.markers is not None:
            raise InputError("Give a reference or markers, not both.")
        if self.reference is not None and self.labels is None:
            raise InputError(
                "Name the reference's obs column of cell types, as labels or --reference-labels."
            )
        if isinstance(self.markers, Mapping):
            lists = {str(name): list(map(str, as_list(genes))) for name, genes in self.markers.items()}
            object.__setattr__(self, "markers", lists)
        if self.preset is not None:
            object.__setattr__(self, "preset", self.defaults)

    @property
    def defaults(self) -> CellTypeDefaults:
        """The constants of the chosen preset."""
        return resolve_preset(self.preset, {None: DEFAULTS})

    def profiles(self) -> Mapping[str, DataProfile]:
        return {"locations": CountsOfCells(self.use_nuclei)}

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> Locations:
        return views["locations"]

    def compute(self, problem: Locations, runtime: Runtime) -> tuple[Fitted, xr.Dataset]:
        defaults = self.defaults
        n_entries = max(
            defaults.n_entries, defaults.entry_share * problem.counts.margins.gene_detections.sum()
        )
        n_rows = defaults.n_sampled_spots if problem.are_spots else defaults.n_sampled_cells
        rows = sample_rows(problem.counts, n_rows, n_entries)
        sample = problem.counts.only(problem.is_measured & problem.is_ordinary).select(rows)
        expected = self._expectations(problem, sample, runtime)
        variable = overdispersed(sample, defaults.n_population_genes)
        pooled = find_populations(sample, variable, defaults, runtime.rng)

        is_unknown = are_unknown(pooled, expected, bool(problem.are_spots), defaults)
        if self.reference is not None and not problem.are_spots:
            is_unknown |= are_lacking(pooled, expected, BuiltIn.of(sample, problem.genes, defaults), defaults)
        genes = np.flatnonzero(
            expected.is_marker | own_genes(pooled, expected.is_known)[:, is_unknown].any(axis=1)
        )
        totals = pooled.sum(axis=1)
        limit = defaults.most_abundant * upper_quartile(totals) / upper_quartile(totals[genes])
        weights = gene_weights(totals[genes], limit)
        own = weighted(sample[:, genes], weights)
        expected = expected.on_genes(genes)
        unknown = pooled[genes][:, is_unknown]
        with runtime.progress("Learning cell types", defaults.n_updates) as bar:
            mixture, yields = learn(own, expected, weights[:, None] * unknown, defaults, bar.update)
        fitted = Fitted(expected, unknown, genes, mixture, yields, weights, limit)
        if self.reference is None and self.markers is None:
            fitted = _without_scarce_types(fitted, defaults.least_abundance)._replace(is_built_in=True)

        single_cells = self.single_cells
        if single_cells is None and problem.are_spots is not None:
            single_cells = not problem.are_spots
        elif single_cells is None and not (single_cells := are_single_cells(own, fitted.mixture, defaults)):
            runtime.note(
                "The locations have no coordinates, and their counts look mixed, so they got shares of "
                "types. If they are single cells, give single_cells=True for probabilities."
            )
        if single_cells:
            genes = np.r_[genes, np.setdiff1d(variable, genes)]
            evidence = log_likelihoods(own, fitted.mixture.rates, defaults.label_molecules)
            populations = learn_make_up(
                sample[:, genes],
                pooled[genes],
                evidence,
                fitted.mixture.prior,
                len(fitted.types),
                is_unknown,
                defaults,
            )
            fitted = fitted._replace(genes=genes, populations=populations)
        if sections_differ(problem, fitted, defaults, runtime):
            fits = adapted(problem, fitted._replace(sections_differ=True), defaults, runtime)
        else:
            fits = BySection(fitted, (fitted,) * (problem.sections.max() + 1))
        if (nuclei := problem.classes) is not None and len(nuclei.classes) > 1:
            shares, _ = shares_by_section((sample[:, genes], problem.sections[rows]), fits, defaults)
            chances = learn_classes(shares, nuclei.counts[rows], defaults.prior_nuclei)
            fits = fits._replace(shared=fits.shared._replace(classes=nuclei.classes, chances=chances))
        return fits.shared, estimates_for(problem, fits, defaults, runtime)

    def summarize(self, problem: Locations, result: tuple[Fitted, xr.Dataset]) -> Mapping[str, xr.Dataset]:
        fitted, estimates = result
        return {"estimates": estimates, "learnt/locations": fitted.saved(problem.genes)}

    def transfer(self, views: Mapping[str, Any], fit: Fit, runtime: Runtime) -> Mapping[str, xr.Dataset]:
        """Keep the fit's types, genes and sizes, and its profiles in the sections that they fit."""
        problem = self.prepare(views, runtime)
        fitted = Fitted.loaded(fit["learnt/locations"], problem, runtime)
        fits = adapted(problem, fitted, self.defaults, runtime)
        return self.summarize(problem, (fitted, estimates_for(problem, fits, self.defaults, runtime)))

    def _expectations(self, problem: Locations, sample: sp.csr_array, runtime: Runtime) -> Expectations:
        totals = sample.sum(axis=0).astype(np.float64)
        if self.labels is not None:
            if self.reference is None:
                raise InputError(
                    f"The labels {self.labels!r} are a column of a reference, and none was given."
                )
            reference = Tissue.of(self.reference, layer=self.reference_layer)
            return from_reference(reference, self.labels, problem.genes, totals, self.defaults, runtime)
        if self.markers is not None:
            return from_markers(self.markers, problem.genes, totals, self.defaults, runtime)
        return from_built_in(sample, problem.genes, totals, self.defaults)


def _without_scarce_types(fitted: Fitted, least: float) -> Fitted:
    """Drop the types with a smaller share of the counts, but for the two commonest."""
    mixture = fitted.mixture
    abundance = normalised(mixture.prior, axis=0)
    n_types = len(fitted.types)
    kept = abundance >= min(least, np.sort(abundance[:n_types])[-2])
    kept[n_types:] = True
    mixture = mixture._replace(profiles=mixture.profiles[:, kept], prior=mixture.prior[kept])
    expected = fitted.expected.of_types(kept[:n_types])
    return fitted._replace(expected=expected, mixture=mixture, yields=fitted.yields[kept])

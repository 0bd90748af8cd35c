"""The genes, counts and geometry that gene modules are fitted to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from ...core.errors import InputError, listing, require_integer
from ...core.interfaces import DataProfile, View
from ...core.limits import require_memory
from ...core.presets import resolve_preset
from ...core.runtime import Runtime
from ...data.counts import Counts
from ...data.gene_classes import are_ribosomal_proteins
from ...data.library_sizes import uncut
from ...data.tissue import Tissue
from ...profiles.geospatial import Geospatial
from ...spatial.layout import Layout
from .defaults import PRESETS, GeneFilterDefaults, ModuleDefaults
from .gene_ranking import spatial_then_abundant, standardised_variance
from .sample import balanced_sample


@dataclass(frozen=True)
class Expression:
    """Counts of chosen genes on one or more sections. The other columns of `counts` only add to depth."""

    genes: np.ndarray
    counts: Counts
    #: Each gene's column in `counts`.
    columns: np.ndarray
    #: Each gene's class, from `Tissue.gene_classes`.
    classes: np.ndarray
    is_ribosomal_protein: np.ndarray
    #: Sections × genes. Only in a transfer can a section lack a gene.
    measured: np.ndarray
    layout: Layout
    #: In a transfer, the position of each gene among the fit's.
    matched: np.ndarray | None = None
    #: For each section, the share of the fit's counts that came from the genes which give depth here.
    coverage: np.ndarray | float = 1.0
    #: Each location's donor as a code, or -1, if the user named them.
    donors: np.ndarray | None = None

    def subset(self, rows: np.ndarray) -> Expression:
        """The same genes at fewer locations, given in ascending order. No counts are read."""
        if len(rows) == self.counts.shape[0]:
            return self
        present = np.unique(self.layout.sections[rows])
        layout = _layout_of(self.layout, rows)
        coverage = np.broadcast_to(self.coverage, len(self.measured))[present]
        return replace(
            self,
            counts=self.counts.subset(rows),
            measured=self.measured[present],
            layout=layout,
            coverage=coverage,
            donors=None if self.donors is None else self.donors[rows],
        )

    def loaded(self) -> Expression:
        """The same in memory, and small enough to send to a worker: the other genes share one column."""
        margins = self.counts.margins
        require_memory(24.0 * margins.gene_detections[self.columns].sum(), "Loading the modules' genes")
        chosen = self.counts.select(genes=self.columns)
        others = margins.location_totals - chosen @ np.ones(len(self.columns))
        matrix = sparse.hstack([chosen, sparse.csr_array(others[:, None], dtype=np.float32)], format="csr")
        return replace(self, counts=Counts.of(matrix), columns=np.arange(len(self.columns)))


@dataclass(frozen=True)
class ModuleGenes(DataProfile):
    """Chooses the genes of a module fit, among those that every section measured, as an `Expression`.

    Parameters
    ----------
    preset, genes, n_variable, min_locations, min_genes, graph_key, donor
        As in `spatialmodel.tl.modules`.
    """

    name: ClassVar[str] = "module_genes"
    preset: ModuleDefaults | str | Mapping[str, Any] | None = None
    genes: Iterable[str] | None = None
    n_variable: int | None = None
    min_locations: float | None = None
    min_genes: int = 1
    graph_key: str | None = None
    donor: str | None = None

    def __post_init__(self) -> None:
        resolve_preset(self.preset, PRESETS)
        require_integer("min_genes", self.min_genes, 0)
        if self.n_variable is not None:
            require_integer("n_variable", self.n_variable, 0)
        is_share = isinstance(self.min_locations, float) and 0 < self.min_locations < 1
        if self.min_locations is not None and not is_share:
            require_integer("min_locations, unless it is a share between 0 and 1,", self.min_locations, 0)

    @property
    def defaults(self) -> ModuleDefaults:
        """The constants of the preset."""
        return resolve_preset(self.preset, PRESETS)

    def usable(self, tissue: Tissue) -> np.ndarray:
        tissue = uncut(tissue)
        detections = tissue.counts.margins.location_detections
        has_depth = tissue.counts.only(tissue.shared_genes).margins.location_totals > 0
        if not has_depth.any() and detections.any():
            raise InputError("The sections have no measured gene in common. Analyse each panel by itself.")
        return has_depth & (detections >= self.min_genes)

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Expression]:
        # A transfer chooses no genes, and so does not ask the new table for the fit's graph.
        graph_key = self.graph_key if learnt is None or self.graph_key in tissue.table.obsp else None
        layout = Geospatial(graph_key).extract(tissue, runtime).value
        wide = uncut(tissue)
        # Each gene's column among all that give depth.
        places = wide.genes.get_indexer(tissue.genes)
        matched = donors = None
        coverage: np.ndarray | float = 1.0
        if learnt is None:
            counts = wide.counts.only(wide.shared_genes)
            depth = xr.Dataset({"depth_share": _depth_shares(wide, counts)})
            chosen = self._choose(tissue, counts, places, layout, runtime)
            donors = None if self.donor is None else pd.factorize(tissue.obs(self.donor))[0]
        else:
            chosen, matched = _match(tissue, learnt["gene"], places >= 0, self.defaults.gene_filter, runtime)
            counts, coverage = _shared_counts(wide, learnt, places[chosen])
            depth = learnt.drop_dims("gene")
        labels = tissue.gene_labels[chosen]
        expression = Expression(
            genes=labels.to_numpy(),
            counts=counts,
            columns=places[chosen],
            classes=tissue.gene_classes[chosen],
            is_ribosomal_protein=are_ribosomal_proteins(tissue.symbols[chosen]),
            measured=wide.measured[:, places[chosen]],
            layout=layout,
            matched=matched,
            coverage=coverage,
            donors=donors,
        )
        return View(expression, depth.assign_coords(labels.coords))

    def _choose(
        self, tissue: Tissue, counts: Counts, places: np.ndarray, layout: Layout, runtime: Runtime
    ) -> np.ndarray:
        """The genes' positions, in the order of their symbols, so that the table's order cannot matter."""
        defaults = self.defaults
        if (partial := tissue.is_gene & ~uncut(tissue).shared_genes[places]).any():
            names = listing(tissue.genes[partial])
            runtime.note(
                f"{partial.sum():,} genes are unmeasured in some section, and were left out: {names}."
            )
        by_name = tissue.gene_order
        rows = np.flatnonzero(balanced_sample(layout, counts.margins.location_totals, defaults))
        sample = counts.subset(rows)
        least = self._least_locations(layout)
        detections = np.where(tissue.is_gene & (places >= 0), counts.margins.gene_detections[places], 0)
        is_common = (detections >= least) & (sample.margins.gene_detections[places] > 0)
        variable = by_name[is_common[by_name]]
        n_variable = self.n_variable
        if n_variable is None:
            n_variable = defaults.n_variable if self.genes is None else 0
        if 0 < n_variable < len(variable):
            if defaults.scaling == "pearson":
                score = spatial_then_abundant(
                    sample, places[variable], _layout_of(layout, rows), defaults, runtime
                )
                # Copies of one gene share its reads, and each family would take up a factor.
                score[tissue.gene_classes[variable] == "pseudogene"] = -1
            else:
                score = standardised_variance(
                    sample, places[variable], defaults.gene_filter.vst_span, runtime
                )
            variable = variable[np.argsort(-score, kind="stable")]
        given = np.empty(0, int) if self.genes is None else _find(tissue, detections > 0, self.genes, runtime)
        chosen = by_name[np.isin(by_name, np.concatenate([variable[:n_variable], given]))]
        if len(chosen) < (fewest := defaults.gene_filter.min_genes):
            cause = (
                f"are seen in at least {least:,} locations (min_locations)" if n_variable else "were found"
            )
            raise InputError(f"Modules need at least {fewest} genes, and only {len(chosen)} {cause}.")
        return chosen

    def _least_locations(self, layout: Layout) -> int:
        n = len(layout.sections)
        if self.min_locations is not None:
            return max(1, int(np.ceil(self.min_locations * (n if self.min_locations < 1 else 1))))
        limits = self.defaults.gene_filter
        if self.defaults.scaling == "pearson":
            return int(np.clip(n // limits.seen_one_in, *limits.seen_bounds))
        spots = all(spacing.lattice != "irregular" for spacing in layout.spacings)
        least = int(np.ceil(n / limits.seen_one_in_spots))
        if spots and max(map(len, layout.members)) <= limits.max_spots:
            return least
        return min(limits.seen_at_high_resolution, least)


def _layout_of(layout: Layout, rows: np.ndarray) -> Layout:
    """`Layout.subset`, without the sections that it leaves empty."""
    if len(rows) == len(layout.sections):
        return layout
    part = layout.subset(rows)
    present, sections = np.unique(part.sections, return_inverse=True)
    names = tuple(layout.section_names[code] for code in present)
    return replace(part, sections=sections.astype(np.int32), section_names=names)


def _depth_shares(tissue: Tissue, counts: Counts) -> xr.DataArray:
    """Each measured gene's share of the counts, along a dimension of its own."""
    totals = counts.margins.gene_totals
    shares = tissue.gene_labels.copy(data=totals / totals.sum())[tissue.shared_genes]
    return shares.rename({name: f"depth_{name}" for name in shares.coords})


def _shared_counts(
    tissue: Tissue, learnt: xr.Dataset, fitted: np.ndarray
) -> tuple[Counts, np.ndarray | float]:
    """The counts of the genes that a fit's table had too, so that depth means the same. Also `coverage`."""
    if "depth_share" not in learnt:
        return tissue.counts, 1.0
    shares = learnt["depth_share"]
    shares = shares.rename({name: str(name).removeprefix("depth_") for name in shares.coords})
    columns = tissue.locate_genes(shares["gene"])
    found = (columns >= 0) & tissue.is_gene[columns]
    coverage = tissue.measured[:, columns[found]] @ shares.to_numpy()[found]
    return tissue.counts.only(np.isin(np.arange(len(tissue.genes)), [*columns[found], *fitted])), coverage


def _find(tissue: Tissue, has_counts: np.ndarray, genes: Iterable[str], runtime: Runtime) -> np.ndarray:
    """The columns of the given genes that have counts."""
    names = np.array(list(dict.fromkeys(genes)), dtype=object)
    columns = tissue.locate_genes(names)
    seen = (columns >= 0) & has_counts[columns]
    if not seen.any():
        raise InputError(f"None of the given genes has counts in the table: {listing(names)}.")
    if not seen.all():
        runtime.note(f"{np.sum(~seen):,} given genes have no counts to use: {listing(names[~seen])}.")
    return columns[seen]


def _match(
    tissue: Tissue, genes: xr.DataArray, readable: np.ndarray, limits: GeneFilterDefaults, runtime: Runtime
) -> tuple[np.ndarray, np.ndarray]:
    """The columns of a fit's genes that the table has, and those genes' positions in the fit."""
    names = genes.to_numpy()
    columns = tissue.locate_genes(genes)
    present = (columns >= 0) & (tissue.is_gene & readable)[columns]
    seen = present & (tissue.counts.margins.gene_totals[columns] > 0)
    # A small panel may overlap little of a whole-transcriptome fit and still be enough.
    needed = max(limits.min_genes, min(limits.enough_matched_share * len(names), limits.enough_matched))
    for name, measured in zip(tissue.sections.categories, tissue.measured[:, columns], strict=True):
        usable = seen & measured
        if usable.sum() < needed:
            where = "this table" if len(tissue.measured) == 1 else f"the section {name!r}"
            raise InputError(
                f"Only {usable.sum():,} of the fit's {len(names):,} genes have counts in {where}. "
                f"It lacks {listing(names[~usable])}."
            )
    if not present.all():
        found = f"{present.sum():,} of the fit's {len(names):,} genes"
        runtime.note(f"{found} are in this table. The maps rest on those alone.")
    return columns[present], np.flatnonzero(present)

"""Expression as a few numbers per location: principal components of the counts, or the user's embedding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ...core.errors import InputError, listing, require_choice, require_integer
from ...core.interfaces import DataProfile, View
from ...core.limits import require_memory
from ...core.presets import resolve_preset
from ...core.runtime import Runtime, each
from ...data.counts import Counts
from ...data.tissue import Tissue
from ...spatial.layout import Layout
from ...spatial.patches import canonical_order, sample_patches
from ..geospatial import Geospatial
from ..modality import numbers_in
from .batches import join_batches
from .defaults import MolecularDefaults
from .panels import as_stored, carry, locate, on_shared_genes
from .principal import SCALINGS, Genes, highly_variable_genes, spatially_variable_genes
from .projection import Projection, fingerprint_counts


class Embedding(NamedTuple):
    """What `Molecular` returns."""

    #: Locations × components, for each scaling of the genes. A user's embedding has one.
    scores: list[np.ndarray]
    #: A number for each location that depends on its own data alone, exactly.
    fingerprint: np.ndarray
    #: The genes that were used; None for an embedding that the user gave.
    genes: np.ndarray | None = None
    #: Genes × components, for the first scaling.
    loadings: np.ndarray | None = None
    #: Each section's batch, as a code. The scores are not corrected for it. None: one batch.
    batches: np.ndarray | None = None
    #: Given ascending rows and a number of components, their scores under other scalings and halved genes.
    replicates: Callable[[np.ndarray, int], list[np.ndarray]] | None = None
    #: In a transfer, a root of the covariance of what the table's missing genes leave open in `values`.
    doubt: np.ndarray | None = None
    #: The table's column of each gene that the fit used. In a transfer, -1 for one that the table lacks.
    columns: np.ndarray | None = None
    #: Learns again as from one batch, and so also from the genes that set the batches apart.
    as_one_batch: "Callable[[], View[Embedding]] | None" = None

    @property
    def values(self) -> np.ndarray:
        """Locations × components, under the first scaling."""
        return self.scores[0]


@dataclass(frozen=True)
class Molecular(DataProfile):
    """Normalised counts reduced by PCA, or an embedding from `obsm`, as an `Embedding`.

    Parameters
    ----------
    use_rep
        An `obsm` entry to use instead. The counts are then not read.
    n_components
        The most components to keep. Of `use_rep`, the first ones are kept.
    n_genes
        The most genes to use.
    genes
        `"spatial"` keeps the spatially variable genes, by Moran's I, and takes from them what a location's
        library size alone would give. `"variable"` is the published recipe: highly variable genes, by
        their log-normalised counts.
    scalings
        How genes are weighted, with a PCA for each: `"none"`, `"standard"` (unit variance), `"moran"`
        (by the root of Moran's I) or `"balanced"` (halfway between those two).
    batch_key
        The `obs` column that names each section's batch. By default each section is one.
    graph_key
        As in `Geospatial`.
    defaults
        The other constants.
    """

    name: ClassVar[str] = "molecular"
    use_rep: str | None = None
    n_components: int = 40
    n_genes: int = 2_000
    genes: Literal["spatial", "variable"] = "spatial"
    scalings: Sequence[str] = ("none",)
    batch_key: str | None = None
    graph_key: str | None = None
    defaults: MolecularDefaults = field(default_factory=MolecularDefaults)

    def __post_init__(self) -> None:
        object.__setattr__(self, "defaults", resolve_preset(self.defaults, {None: MolecularDefaults()}))
        require_integer("n_components", self.n_components, 1)
        require_integer("n_genes", self.n_genes, 1)
        require_choice("genes", self.genes, ("spatial", "variable"))
        others = (*self.defaults.replicate_scalings, *self.defaults.halved_scalings)
        for scaling in (*(self.scalings or [""]), *others):
            require_choice("Each of scalings", scaling, tuple(SCALINGS))
        if not isinstance(self.use_rep, str | None):
            raise InputError(f"use_rep names an entry of obsm; it cannot be a {type(self.use_rep).__name__}.")

    def restrict(self, tissue: Tissue, learnt: xr.Dataset) -> Tissue:
        return on_shared_genes(tissue, learnt, self.defaults.panels)

    def usable(self, tissue: Tissue) -> np.ndarray:
        if self.use_rep is None:
            return _shared_counts(tissue).margins.location_totals > 0
        return ~np.isnan(numbers_in(tissue, self.use_rep, self.n_components)).all(axis=1)

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Embedding]:
        if self.use_rep is not None:
            return self._from_obsm(tissue, self.use_rep, runtime, learnt)
        require_memory(12.0 * self.n_components * len(self.scalings) * len(tissue), "The embedding")
        counts = _shared_counts(tissue)
        if learnt is not None:
            total = float(np.median(counts.margins.location_totals))
            projection, doubt = carry(learnt, tissue, total, self.defaults.panels, runtime)
            columns, found = locate(learnt["gene"], tissue, tissue.shared_genes, fewest=0)
            embedding = _embedding(tissue, counts, projection, runtime)
            return View(embedding._replace(doubt=doubt, columns=np.where(found, columns, -1)), learnt)
        return self._learn(tissue, counts, runtime)

    def _learn(
        self, tissue: Tissue, counts: Counts, runtime: Runtime, *, is_one_batch: bool = False
    ) -> View[Embedding]:
        genes = self._choose_genes(tissue, counts, runtime, is_one_batch)
        projection = genes.projection(
            each(lambda scaling: genes.loadings(scaling, self.n_components), self.scalings)
        )
        replicates = partial(_replicates, genes, counts, projection.loadings[0])
        embedding = _embedding(tissue, counts, projection, runtime)
        embedding = embedding._replace(batches=genes.batches, replicates=replicates, columns=genes.columns)
        if genes.batches.any():
            again = partial(self._learn, tissue, counts, runtime, is_one_batch=True)
            embedding = embedding._replace(as_one_batch=again)
        return View(embedding, _recorded(projection, tissue, counts))

    def _choose_genes(self, tissue: Tissue, counts: Counts, runtime: Runtime, is_one_batch: bool) -> Genes:
        _report_unshared_genes(tissue, self.defaults, runtime)
        layout = Geospatial(self.graph_key).extract(tissue, runtime).value
        columns = tissue.gene_order
        columns = columns[counts.margins.gene_detections[columns] > 0]
        if self.genes == "variable":
            return highly_variable_genes(counts, layout, columns, self.n_genes, self.defaults)
        given = self._given_batches(tissue)
        given = 0 * given if is_one_batch else given
        return spatially_variable_genes(counts, layout, columns, self.n_genes, given, self.defaults)

    def _given_batches(self, tissue: Tissue) -> np.ndarray:
        """Each section's batch, as a code."""
        sections = tissue.sections
        if self.batch_key is None:
            return np.arange(len(sections.categories))
        batches = tissue.obs(self.batch_key).groupby(sections.codes)
        if (mixed := batches.nunique(dropna=False) > 1).any():
            raise InputError(
                f"A section belongs to one batch, but obs[{self.batch_key!r}] has several values in "
                f"{listing(sections.categories[mixed])}. Name the sections with section_key."
            )
        codes = pd.factorize(batches.first())[0]
        if (codes < 0).any():
            raise InputError(
                f"obs[{self.batch_key!r}] is missing for {listing(sections.categories[codes < 0])}."
            )
        return codes

    def _from_obsm(
        self, tissue: Tissue, key: str, runtime: Runtime, learnt: xr.Dataset | None
    ) -> View[Embedding]:
        values = numbers_in(tissue, key, self.n_components)
        if (wrong := ~np.isfinite(values).all(axis=1)).any():
            raise InputError(
                f"obsm[{key!r}] has missing or infinite values at {listing(tissue.locations[wrong])}."
            )
        if learnt is not None and learnt.sizes["component"] != values.shape[1]:
            raise InputError(
                f"obsm[{key!r}] has {values.shape[1]} columns, and the fit used {learnt.sizes['component']}."
            )
        embedding = Embedding([values], values.sum(axis=1))
        if learnt is None and self.genes == "spatial" and (given := self._given_batches(tissue)).any():
            layout = Geospatial(self.graph_key).extract(tissue, runtime).value
            embedding = embedding._replace(
                batches=_batches_of_embedding(embedding, layout, given, self.defaults)
            )
        return View(embedding, xr.Dataset(coords={"component": range(values.shape[1])}))


def _shared_counts(tissue: Tissue) -> Counts:
    """The counts of the genes that every section measured, so that totals mean the same everywhere."""
    shared = tissue.shared_genes
    return tissue.counts if (shared == tissue.is_gene).all() else tissue.counts.only(shared)


def _report_unshared_genes(tissue: Tissue, defaults: MolecularDefaults, runtime: Runtime) -> None:
    n_genes = tissue.is_gene.sum()
    n_shared = tissue.shared_genes.sum()
    if n_shared < min(defaults.fewest_shared_genes, defaults.least_shared_share * n_genes):
        raise InputError(f"The sections have only {n_shared} genes in common, too few to fit them together.")
    if n_shared < n_genes:
        runtime.note(
            f"{n_genes - n_shared:,} genes were not measured in every section. "
            "The domains were fitted without them."
        )


def _batches_of_embedding(
    embedding: Embedding, layout: Layout, given: np.ndarray, defaults: MolecularDefaults
) -> np.ndarray:
    rows = sample_patches(layout, embedding.fingerprint, defaults.sample_size, defaults.patch_size)
    rows = rows[canonical_order(embedding.fingerprint[rows], layout.subset(rows).graph)]
    return join_batches(
        embedding.values[rows], layout.subset(rows), given, None, defaults.batches
    ).corrected_with


def _embedding(tissue: Tissue, counts: Counts, projection: Projection, runtime: Runtime) -> Embedding:
    totals = counts.margins.location_totals
    scores = [np.empty((len(totals), own.shape[1]), np.float32) for own in projection.loadings]

    def read(span: slice) -> tuple[sp.csr_array, np.ndarray]:
        return counts.block(span), totals[span]

    blocks = runtime.stream(_project_block, counts.spans, projection, read=read, label="Embedding")
    for span, block in zip(counts.spans, blocks, strict=True):
        for whole, part in zip(scores, block, strict=True):
            whole[span] = part
    genes = tissue.genes.to_numpy(dtype=object)[projection.columns]
    return Embedding(scores, fingerprint_counts(counts), genes, projection.loadings[0])


def _project_block(block: tuple[sp.csr_array, np.ndarray], projection: Projection) -> list[np.ndarray]:
    return projection.apply(*block)


def _replicates(
    genes: Genes, counts: Counts, first: np.ndarray, rows: np.ndarray, n_components: int
) -> list[np.ndarray]:
    """The scores of some rows in an embedding of each of the `gene_subsets`."""
    loadings = genes.replicate_loadings(first[:, :n_components])
    if not loadings:
        return []
    scores = genes.projection(loadings).apply(counts.select(rows), counts.margins.location_totals[rows])
    return [own[:, columns.any(axis=0)] for own, columns in zip(scores, loadings, strict=True)]


def _recorded(projection: Projection, tissue: Tissue, counts: Counts) -> xr.Dataset:
    variables = {
        "loading": (("scaling", "gene", "component"), projection.loadings),
        "depth": projection.depth,
    }
    learnt = xr.Dataset(variables, tissue.gene_labels[projection.columns].coords)
    totals = tissue.gene_labels.copy(data=counts.margins.gene_totals)[tissue.shared_genes]
    learnt["group_counts"] = as_stored(totals).expand_dims("group")
    return learnt if projection.shares is None else learnt.assign(share=("gene", projection.shares))

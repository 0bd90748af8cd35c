"""Expression as a few numbers per location: principal components of the counts, or the user's embedding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ..core.counts import Counts
from ..core.errors import InputError, listing, require_choice, require_integer
from ..core.interfaces import DataProfile, View
from ..core.limits import require_memory
from ..core.runtime import Runtime
from ..core.tissue import Tissue, match_genes
from .geospatial import Geospatial
from .principal import SCALINGS, Projection, fingerprint_counts, learn_projection

#: The share of a fit's squared loadings that another section's genes must cover.
LEAST_OVERLAP = 0.3


class Embedding(NamedTuple):
    """The molecular profile."""

    #: Locations × components, for each scaling of the genes. A user's embedding has one.
    scores: list[np.ndarray]
    #: A number for each location that depends on its own data alone, exactly.
    fingerprint: np.ndarray
    #: The genes that were used; None for an embedding that the user gave.
    genes: np.ndarray | None = None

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
        `"spatial"` keeps the genes with the highest Moran's I. `"variable"` is the published recipe:
        the genes whose log-normalised counts vary most.
    scalings
        How genes are weighted, with a PCA for each: `"none"`, `"standard"` (unit variance, and the
        components learnt from neighbourhood means) or `"moran"` (by the root of Moran's I).
    """

    name: ClassVar[str] = "molecular"
    use_rep: str | None = None
    n_components: int = 40
    n_genes: int = 2_000
    genes: Literal["spatial", "variable"] = "spatial"
    scalings: Sequence[str] = ("none",)

    def __post_init__(self) -> None:
        require_integer("n_components", self.n_components, 1)
        require_integer("n_genes", self.n_genes, 1)
        require_choice("genes", self.genes, ("spatial", "variable"))
        for scaling in self.scalings or [""]:
            require_choice("Each of scalings", scaling, SCALINGS)
        if not isinstance(self.use_rep, str | None):
            raise InputError(f"use_rep names an entry of obsm; it cannot be a {type(self.use_rep).__name__}.")

    def usable(self, tissue: Tissue) -> np.ndarray:
        if self.use_rep is None:
            return tissue.counts.margins.location_totals > 0
        return ~np.isnan(self._given(tissue, self.use_rep)).all(axis=1)

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Embedding]:
        if self.use_rep is not None:
            return self._from_obsm(tissue, self.use_rep, learnt)
        counts = tissue.counts
        require_memory(12.0 * self.n_components * len(self.scalings) * len(tissue), "The embedding")
        if learnt is None:
            layout = Geospatial().extract(tissue, runtime).value
            by_name = np.argsort(tissue.genes.to_numpy(dtype=str))
            projection = learn_projection(
                counts, layout, by_name, runtime, self.n_components, self.n_genes, self.genes, self.scalings
            )
            learnt = _recorded(projection, tissue.genes)
        else:
            projection = _aligned(learnt, tissue.genes, runtime)
        genes = tissue.genes.to_numpy(dtype=object)[projection.columns]
        return View(
            Embedding(_projected(counts, projection, runtime), fingerprint_counts(counts), genes), learnt
        )

    def _given(self, tissue: Tissue, key: str) -> np.ndarray:
        value = tissue.obsm(key)
        if value.ndim != 2 or value.shape[1] == 0:
            raise InputError(f"obsm[{key!r}] must be locations × components, not of the shape {value.shape}.")
        try:
            if isinstance(value, pd.DataFrame):
                value = value.to_numpy(np.float64, na_value=np.nan)
            if sp.issparse(value):
                value = sp.csr_array(value)[:, : self.n_components].toarray()
            return np.array(value[:, : self.n_components], np.float64, order="C")
        except (TypeError, ValueError) as error:
            raise InputError(f"obsm[{key!r}] must hold numbers only: {error}.") from None

    def _from_obsm(self, tissue: Tissue, key: str, learnt: xr.Dataset | None) -> View[Embedding]:
        values = self._given(tissue, key)
        if (wrong := ~np.isfinite(values).all(axis=1)).any():
            raise InputError(
                f"obsm[{key!r}] has missing or infinite values at {listing(tissue.locations[wrong])}."
            )
        if learnt is not None and learnt.sizes["component"] != values.shape[1]:
            raise InputError(
                f"obsm[{key!r}] has {values.shape[1]} columns, and the fit used {learnt.sizes['component']}."
            )
        return View(
            Embedding([values], values.sum(axis=1)), xr.Dataset(coords={"component": range(values.shape[1])})
        )


def _projected(counts: Counts, projection: Projection, runtime: Runtime) -> list[np.ndarray]:
    """Locations × components, for each scaling."""
    spans, totals, loadings = counts.spans, counts.margins.location_totals, projection.loadings
    scores = [np.empty((len(totals), own.shape[1]), np.result_type(own, np.float32)) for own in loadings]

    def read(span: slice) -> tuple[sp.csr_array, np.ndarray]:
        return counts.block(span), totals[span]

    blocks = runtime.stream(_project_block, spans, projection, read=read, label="Embedding")
    for span, block in zip(spans, blocks, strict=True):
        for whole, part in zip(scores, block, strict=True):
            whole[span] = part
    return scores


def _project_block(block: tuple[sp.csr_array, np.ndarray], projection: Projection) -> list[np.ndarray]:
    return projection.apply(*block)


def _recorded(projection: Projection, genes: pd.Index) -> xr.Dataset:
    variables = {
        "loading": (("scaling", "gene", "component"), projection.loadings),
        "depth": projection.depth,
    }
    return xr.Dataset(variables, {"gene": genes.to_numpy(dtype=object)[projection.columns]})


def _aligned(learnt: xr.Dataset, genes: pd.Index, runtime: Runtime) -> Projection:
    """A fit's projection for a table with other genes. Scores are regressed on those that both have."""
    columns, loadings = match_genes(learnt["gene"].to_numpy(), genes), learnt["loading"].to_numpy()
    found = columns >= 0
    covered = (loadings[0, found] ** 2).sum() / (loadings[0] ** 2).sum()
    if covered < LEAST_OVERLAP:
        raise InputError(
            f"Only {found.sum():,} of the fit's {len(found):,} genes are in this table, too few to apply it. "
            f"It lacks {listing(learnt['gene'].to_numpy()[~found])}."
        )
    if not found.all():
        runtime.note(
            f"{np.count_nonzero(~found):,} of the fit's {len(found):,} genes are not in this table. "
            f"The others carry {covered:.0%} of the embedding."
        )
        loadings = np.linalg.pinv(loadings[:, found], rtol=0.1).mT @ (loadings.mT @ loadings)
    return Projection(columns[found], loadings, float(learnt["depth"]))

"""What the domain model reads from a table besides the public profiles."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import InputError
from ...core.interfaces import DataProfile, View
from ...core.limits import MAX_DOMAINS
from ...core.runtime import Runtime
from ...data.counts import Counts
from ...data.tissue import Tissue
from ...profiles.image import Image
from ...spatial.units import length_factors

#: What a spreadsheet, or `astype(str)`, leaves where nothing was marked.
_UNMARKED = ("", "nan", "<NA>")
_KNOWN_NUCLEI = 0.8


class ImageIfPresent(Image):
    """The composition, or None if the table has none, or in a transfer one of other classes."""

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Any]:
        if self.key not in tissue.table.obsm:
            return View(None)
        if learnt is not None:
            own = super().extract(tissue, runtime).value
            is_known = np.isin(own.classes, learnt["nucleus_class"].to_numpy())
            # Without some of the nuclei, the shares of the rest would not be the fit's.
            if own.counts[:, is_known].sum() < _KNOWN_NUCLEI * own.counts.sum():
                return View(None)
        return super().extract(tissue, runtime, learnt)


@dataclass(frozen=True)
class GivenLabels(DataProfile):
    """A column of labels that the user named, as a categorical. A transfer does without it."""

    column: str

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Any]:
        if learnt is not None:
            return View(None, learnt)
        given = tissue.labels(self.column).remove_unused_categories()
        # A gap turns whole numbers into floats.
        names = [
            str(int(name) if isinstance(name, float) and name.is_integer() else name).strip()
            for name in given.categories
        ]
        marked = [None if name in _UNMARKED else name for name in names]
        codes, distinct = pd.factorize(np.array(marked, dtype=object))
        if not 0 < len(distinct) <= MAX_DOMAINS:
            raise InputError(
                f"obs[{self.column!r}] must have 1 to {MAX_DOMAINS} labels, not {len(distinct):,}."
            )
        labels = pd.Categorical.from_codes(np.r_[codes, -1][given.codes], pd.Index(distinct, dtype=object))
        return View(labels, xr.Dataset(coords={"label": distinct}))


class Technique(NamedTuple):
    """How the locations were measured."""

    #: Numbers for each location that a domain should not merely follow, by name.
    covariates: dict[str, np.ndarray]
    #: The median total of counts. None if no counts were read.
    depth: float | None
    #: Each location's field of view, if known.
    fields: np.ndarray | None
    #: What each section's lengths are multiplied by, and the unit that this gives.
    length_factors: np.ndarray
    unit: str
    #: The entries of `obsm` that describe the image.
    appearances: list[str]
    #: The counts, if they were read, and the column of each gene that all sections measured.
    counts: Counts | None = None
    genes: xr.DataArray | None = None


@dataclass(frozen=True)
class Technical(DataProfile):
    """Depth, mitochondrial share, fields of view and the unit of length, as a `Technique`."""

    read_counts: bool = True

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Technique]:
        if not self.read_counts:
            return View(Technique({}, None, tissue.fields, *length_factors(tissue), tissue.appearances))
        totals = tissue.counts.margins.location_totals
        covariates = {"depth": np.log(totals)}
        mitochondrial = np.flatnonzero((tissue.gene_classes == "mitochondrial") & tissue.is_gene)
        if len(mitochondrial):
            share = tissue.counts.select(genes=mitochondrial).sum(axis=1) / totals
            covariates["mitochondrial share"] = np.sqrt(share)
        by_symbol = tissue.gene_order
        columns = by_symbol[tissue.shared_genes[by_symbol]]
        genes = tissue.gene_labels[columns].copy(data=columns)
        factors, unit = length_factors(tissue)
        depth = float(np.median(totals))
        return View(
            Technique(
                covariates, depth, tissue.fields, factors, unit, tissue.appearances, tissue.counts, genes
            )
        )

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
from ...data.labels import NO_MARK, label_text
from ...data.tissue import Tissue
from ...profiles.image import Image, view_of
from ...profiles.modality import Modality
from ...spatial.units import length_factors
from .defaults import WeightDefaults


@dataclass(frozen=True)
class ImageIfPresent(Image):
    """The composition, or None if the table has none, or in a transfer one of other classes."""

    known_nuclei: float = WeightDefaults.known_nuclei

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Any]:
        if self.key not in tissue.table.obsm:
            return View(None)
        own = self.read(tissue, learnt)
        if learnt is not None:
            is_known = np.isin(own.classes, learnt["nucleus_class"].to_numpy())
            if own.counts[:, is_known].sum() < self.known_nuclei * own.counts.sum():
                return View(None)
        return view_of(own, runtime, learnt)


@dataclass(frozen=True)
class BordersOnly(DataProfile):
    """The keys of the modalities that may move borders, but add no domain."""

    modalities: tuple[Modality, ...]

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Any]:
        return View(frozenset(own.key for own in self.modalities if not own.may_add_domains(tissue)))


@dataclass(frozen=True)
class GivenLabels(DataProfile):
    """A column of labels that the user named, as a categorical. A transfer does without it."""

    column: str

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Any]:
        if learnt is not None:
            return View(None, learnt)
        labels = given_labels(tissue, self.column)
        if not 0 < len(labels.categories) <= MAX_DOMAINS:
            raise InputError(
                f"obs[{self.column!r}] must have 1 to {MAX_DOMAINS} labels, not {len(labels.categories):,}."
            )
        return View(labels, xr.Dataset(coords={"label": labels.categories.to_numpy(dtype=object)}))


def given_labels(tissue: Tissue, column: str) -> pd.Categorical:
    """A column as a user typed it, with trimmed text categories that all occur. A blank is no label."""
    given = tissue.labels(column).remove_unused_categories()
    names = [label_text(name).strip() for name in given.categories]
    marked = [None if name in NO_MARK else name for name in names]
    codes, distinct = pd.factorize(np.array(marked, dtype=object))
    return pd.Categorical.from_codes(np.r_[codes, -1][given.codes], pd.Index(distinct, dtype=object))


class Technique(NamedTuple):
    """How the locations were measured."""

    #: Numbers for each location that a domain should not merely follow, by name.
    covariates: dict[str, np.ndarray]
    #: The median library size. None if no counts were read.
    library_size: float | None
    #: Each location's field of view, if known.
    fields: np.ndarray | None
    #: What each section's lengths are multiplied by, and the unit that this gives.
    length_factors: np.ndarray
    unit: str
    #: The counts, if they were read, and the column of each gene that all sections measured.
    counts: Counts | None = None
    genes: xr.DataArray | None = None


@dataclass(frozen=True)
class Technical(DataProfile):
    """Library size, mitochondrial share, fields of view and the unit of length, as a `Technique`."""

    read_counts: bool = True

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Technique]:
        if not self.read_counts:
            return View(Technique({}, None, tissue.fields, *length_factors(tissue)))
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
        library_size = float(np.median(totals))
        return View(Technique(covariates, library_size, tissue.fields, factors, unit, tissue.counts, genes))

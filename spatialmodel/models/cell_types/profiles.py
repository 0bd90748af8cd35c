"""What the cell-type models read from a table."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import xarray as xr

from ...core.errors import InputError
from ...core.interfaces import DataProfile, View
from ...core.runtime import Runtime
from ...data.counts import Counts
from ...data.gene_matching import match_genes
from ...data.tissue import Tissue
from ...profiles.image import Composition, Image, checked_counts, is_from_counts
from ...spatial.layout import Layout

#: So many neighbouring locations show whether a section is one of segmented cells.
_WINDOW = 2_000


class Mixtures(NamedTuple):
    """What `CountsAndNuclei` returns."""

    counts: Counts
    #: As `Tissue.gene_labels` and `Tissue.shared_genes`.
    genes: xr.DataArray
    is_measured: np.ndarray
    #: Locations × 1.
    n_nuclei: np.ndarray


class Locations(NamedTuple):
    """What `CountsOfCells` returns."""

    counts: Counts
    genes: xr.DataArray
    #: Whether every section measured a gene, and whether it is no mitochondrial one or the like.
    is_measured: np.ndarray
    is_ordinary: np.ndarray
    #: Each location's nuclei, and those by class, where the table has them.
    n_nuclei: np.ndarray | None
    classes: Composition | None
    #: Whether the layout or the nuclei show that a location is no single cell. None if neither can tell.
    are_spots: bool | None
    #: Each location's section, numbered from 0.
    sections: np.ndarray


def nuclei_counts(tissue: Tissue, column: str) -> np.ndarray:
    """Locations × 1. Only a part of a cohort may have no nuclei at all."""
    try:
        counted = tissue.obs(column)
    except InputError as error:
        raise InputError(f"{error} It must count the nuclei. sm.tl.cell_types needs no nuclei.") from None
    numbers = checked_counts(counted.to_frame(), f"obs[{column!r}]", tissue.locations)
    if not numbers.any() and not tissue.is_part:
        raise InputError(f"obs[{column!r}] counts no nuclei at any location.")
    return numbers


def fitted_columns(
    wanted: xr.DataArray, table: Mixtures | Locations, n_types: int, runtime: Runtime
) -> tuple[np.ndarray, np.ndarray]:
    """Mark those of a fit's genes that another table measured, and give their columns there."""
    columns = match_genes(wanted, table.genes)
    found = (columns >= 0) & table.is_measured[columns]
    missing = f"{np.count_nonzero(~found):,} of the fit's {len(found):,} genes are not in this table."
    if found.sum() < n_types:
        raise InputError(f"{missing} The others cannot tell {n_types} types apart.")
    if not found.all():
        runtime.note(missing)
    return found, columns[found]


@dataclass(frozen=True)
class CountsAndNuclei(DataProfile):
    """The raw counts, and the number of nuclei in `obs[n_nuclei]`, as `Mixtures`."""

    name: ClassVar[str] = "counts_and_nuclei"
    n_nuclei: str = "n_nuclei"

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Mixtures]:
        numbers = nuclei_counts(tissue, self.n_nuclei)
        return View(Mixtures(tissue.counts, tissue.gene_labels, tissue.shared_genes, numbers))


@dataclass(frozen=True)
class CountsOfCells(DataProfile):
    """The raw counts, with whatever the table knows of the cells at each location, as `Locations`."""

    use_nuclei: bool = True

    def usable(self, tissue: Tissue) -> np.ndarray:
        return tissue.counts.margins.location_totals > 0

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Locations]:
        n_nuclei = classes = None
        if (
            self.use_nuclei
            and "composition" in tissue.table.obsm
            and not is_from_counts(tissue.table, "composition")
        ):
            classes = Image().read(tissue, learnt)
            n_nuclei = classes.counts.sum(axis=1)
        elif self.use_nuclei and "n_nuclei" in tissue.table.obs:
            n_nuclei = checked_counts(tissue.obs("n_nuclei").to_frame(), "obs['n_nuclei']", tissue.locations)[
                :, 0
            ]
        are_spots = True if n_nuclei is not None and np.median(n_nuclei) >= 2 else _lie_as_spots(tissue)
        sections = np.unique(tissue.named_sections.codes, return_inverse=True)[1]
        genes = tissue.gene_labels, tissue.shared_genes, tissue.gene_classes == ""
        return View(Locations(tissue.counts, *genes, n_nuclei, classes, are_spots, sections))


def _lie_as_spots(tissue: Tissue) -> bool | None:
    """Judged in the middle of the largest section. Cell types need no coordinates."""
    if "spatial" not in tissue.table.obsm and tissue.data is tissue.table:
        return None
    codes = tissue.named_sections.codes
    places = tissue.coordinates[codes == np.bincount(codes).argmax(), :2]
    distances = np.abs(places - np.median(places, axis=0)).max(axis=1)
    nearest = np.argpartition(distances, min(_WINDOW, len(places)) - 1)[:_WINDOW]
    return not Layout.of(places[nearest]).is_segmented[0]

"""The genes and the scaled counts that gene modules are fitted to."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np
import xarray as xr

from ...core.errors import InputError, listing, require_choice, require_integer
from ...core.interfaces import DataProfile, View
from ...core.limits import require_memory
from ...core.runtime import Runtime, together
from ...core.tissue import Tissue, match_genes
from ...profiles.geospatial import Geospatial
from ...spatial.layout import Layout
from .frame import Frame
from .gene_ranking import spatial_then_abundant, standardised_variance
from .scaling import Scaled, pearson_residuals, per_ten_thousand, section_totals

SCALINGS = {"pearson": pearson_residuals, "per_10000": per_ten_thousand}
N_VARIABLE = 2_000
MIN_GENES = 3
# A gene with no counts in a section where this many are expected was not measured there.
SURELY_SEEN = 25
# The largest Visium array. A section with more locations, or with no lattice, has high resolution.
MAX_SPOTS = 14_336


class Expression(NamedTuple):
    """The chosen genes, their scaled counts, and the geometry."""

    genes: np.ndarray
    scaled: Scaled
    layout: Layout
    frame: Frame
    #: In a transfer, the position of each gene among the first section's.
    matched: np.ndarray | None = None


@dataclass(frozen=True)
class ScaledExpression(DataProfile):
    """Chooses genes and scales their counts, as an `Expression`.

    Parameters
    ----------
    scaling
        `"pearson"`: residuals of the clearly spatial genes, and then of the most abundant. `"per_10000"`:
        STModule's relative counts, with variable genes ranked by Seurat's vst.
    genes, n_variable, min_locations, min_genes
        As in `spatialmodel.tl.modules`.
    """

    name: ClassVar[str] = "scaled_expression"
    scaling: str = "pearson"
    genes: Iterable[str] | None = None
    n_variable: int | None = None
    min_locations: float | None = None
    min_genes: int = 1

    def __post_init__(self) -> None:
        require_choice("scaling", self.scaling, SCALINGS)
        require_integer("min_genes", self.min_genes, 0)
        if self.n_variable is not None:
            require_integer("n_variable", self.n_variable, 0)
        if not (
            self.min_locations is None
            or (isinstance(self.min_locations, float) and 0 < self.min_locations < 1)
        ):
            require_integer("min_locations, unless it is a share between 0 and 1,", self.min_locations, 0)

    def usable(self, tissue: Tissue) -> np.ndarray:
        return tissue.counts.margins.location_detections >= max(self.min_genes, 1)

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Expression]:
        layout = Geospatial().extract(tissue, runtime).value

        @cache
        def framed() -> Frame:
            points = layout.coordinates / layout.pitch[layout.sections, None]
            return Frame.build(points, layout.sections, tissue.counts.margins.location_totals)

        if learnt is None:
            columns, matched = self._choose(tissue, layout, framed, runtime), None
        else:
            columns, matched = _match(tissue, learnt["gene"].to_numpy(), runtime)
        scaled, frame = together(
            lambda: SCALINGS[self.scaling](tissue.counts, columns, layout.sections, runtime), framed
        )
        if not scaled.streamed:
            require_memory(12.0 * tissue.counts.margins.gene_detections[columns].sum(), "Scaling the counts")
        genes = tissue.genes[columns].to_numpy(dtype=object)
        return View(Expression(genes, scaled, layout, frame, matched), xr.Dataset(coords={"gene": genes}))

    def _choose(
        self, tissue: Tissue, layout: Layout, framed: Callable[[], Frame], runtime: Runtime
    ) -> np.ndarray:
        """The genes' columns, in the order of their names, so that the table's order cannot matter."""
        by_name, least = tissue.genes.argsort(), self._least_locations(layout)
        by_name = by_name[_measured_everywhere(tissue, layout, runtime)[by_name]]
        variable = by_name[tissue.counts.margins.gene_detections[by_name] >= least]
        n_variable = self.n_variable if self.n_variable is not None else N_VARIABLE * (self.genes is None)
        if 0 < n_variable < len(variable):
            if self.scaling == "pearson":
                scaled = pearson_residuals(tissue.counts, variable, layout.sections, runtime)
                score = spatial_then_abundant(scaled, framed(), runtime)
            else:
                score = standardised_variance(tissue.counts, variable, runtime)
            variable = variable[np.argsort(-score, kind="stable")]
        given = np.empty(0, int) if self.genes is None else _find(tissue, self.genes, runtime)
        columns = by_name[np.isin(by_name, np.concatenate([variable[:n_variable], given]))]
        if len(columns) < MIN_GENES:
            cause = (
                f"are seen in at least {least:,} locations (min_locations)" if n_variable else "were found"
            )
            raise InputError(f"Modules need at least {MIN_GENES} genes, and only {len(columns)} {cause}.")
        return columns

    def _least_locations(self, layout: Layout) -> int:
        n = len(layout.sections)
        if self.min_locations is not None:
            return max(1, int(np.ceil(self.min_locations * (n if self.min_locations < 1 else 1))))
        if self.scaling == "pearson":
            return int(np.clip(n // 50, 2, 20))
        spots = all(spacing.lattice != "irregular" for spacing in layout.spacings)
        tenth = int(np.ceil(n / 10))
        return tenth if spots and max(map(len, layout.members)) <= MAX_SPOTS else min(50, tenth)


def _measured_everywhere(tissue: Tissue, layout: Layout, runtime: Runtime) -> np.ndarray:
    """False for the genes that some section's panel lacks. Joining tables fills those with zeros."""
    totals = section_totals(tissue.counts, layout.sections, runtime)
    lacking = np.any(
        (totals == 0) & (np.outer(totals.sum(axis=1), totals.sum(axis=0)) > SURELY_SEEN * totals.sum()),
        axis=0,
    )
    if lacking.any():
        names = listing(tissue.genes[lacking])
        runtime.note(f"{lacking.sum():,} genes seem unmeasured in some section, and were left out: {names}.")
    return ~lacking


def _seen(tissue: Tissue, names: np.ndarray) -> np.ndarray:
    """Each name's column, or -1 for a gene that is absent or has no counts."""
    columns = match_genes(names, tissue.genes)
    return np.where(tissue.counts.margins.gene_totals[columns] > 0, columns, -1)


def _find(tissue: Tissue, genes: Iterable[str], runtime: Runtime) -> np.ndarray:
    names = np.array(list(dict.fromkeys(genes)), dtype=object)
    columns = _seen(tissue, names)
    if (columns < 0).all():
        raise InputError(f"None of the given genes has counts in the table: {listing(names)}.")
    if (columns < 0).any():
        runtime.note(
            f"{np.sum(columns < 0):,} given genes have no counts in the table: {listing(names[columns < 0])}."
        )
    return columns[columns >= 0]


def _match(tissue: Tissue, names: np.ndarray, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
    columns = _seen(tissue, names)
    matched = np.flatnonzero(columns >= 0)
    found = f"{len(matched):,} of the fit's {len(names):,} genes"
    # A small panel may overlap little of a whole-transcriptome fit and still be enough.
    if len(matched) < max(MIN_GENES, min(len(names) / 2, 30)):
        raise InputError(f"Only {found} have counts in this table. It lacks {listing(names[columns < 0])}.")
    if len(matched) < len(names):
        runtime.note(f"{found} have counts in this table. The maps rest on those alone.")
    return columns[matched], matched

"""Finds the changes that the neighbours' transcripts could explain, in segmented cells.

Segmentation gives each cell some molecules of the cells around it. They raise the neighbours' genes, and
dilute its own. A change is put down to them if the largest likely spill-over would give as large a one.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
import xarray as xr

from ...core.errors import InputError
from ...core.interfaces import DataProfile, View
from ...core.runtime import Runtime
from ...data.counts import Counts
from ...data.tissue import Tissue
from ...profiles.geospatial import Geospatial
from ...spatial.layout import Layout
from .defaults import DEFAULTS
from .table import Status


class Cells(NamedTuple):
    """All the locations, and the rows of the tested ones. If those are all, they have no other layout."""

    counts: Counts
    rows: np.ndarray
    layout: Layout | None


class Surroundings(NamedTuple):
    """All the cells of the tissue, among which the tested ones lie."""

    counts: Counts
    totals: np.ndarray
    #: The tested cells' rows; and those × all cells, the largest share of its counts that each may pass on.
    rows: np.ndarray
    spill: sp.csr_array

    @classmethod
    def of(cls, cells: Cells, tested: Layout) -> "Surroundings | None":
        """None for spots, bins and beads, which were not segmented."""
        counts, rows, layout = cells.counts, cells.rows, cells.layout or tested
        is_segmented = layout.is_segmented
        if not is_segmented.any():
            return None
        totals = counts.margins.location_totals
        graph = layout.graph[rows]
        share = np.minimum(
            DEFAULTS.most_passed_on / graph.sum(axis=1).clip(1),
            DEFAULTS.most_received * totals[rows] / (graph @ totals).clip(1),
        )
        share = (share * is_segmented[layout.sections[rows]]).astype(np.float32)
        return cls(counts, totals, rows, sp.csr_array(sp.diags_array(share) @ graph))

    def subset(self, mask: np.ndarray) -> "Surroundings":
        return self._replace(rows=self.rows[mask], spill=self.spill[mask])

    def changes(self, contrasts: Iterable[tuple[np.ndarray, np.ndarray]], sections: np.ndarray) -> np.ndarray:
        """2 × genes × contrasts: the score of the cells' own counts, and that of the largest spill-over.

        Each contrast has the tested cells' centred weights, and their sides. What passes between the cells
        of one side changes nothing.
        """
        n = len(self.totals)
        edges = self.spill.tocoo()
        section_totals = np.bincount(sections, self.totals[self.rows]).clip(1)
        columns = []
        for weights, sides in contrasts:
            side_of = np.full(n, -1, np.int8)
            side_of[self.rows] = sides
            passed = weights[edges.row] * edges.data * (sides[edges.row] != side_of[edges.col])
            dilution = np.bincount(sections[edges.row], passed * self.totals[edges.col], len(section_totals))
            own, foreign = np.zeros((2, n), np.float32)
            own[self.rows] = weights
            foreign[:] = np.bincount(edges.col, passed, n)
            foreign[self.rows] -= (dilution / section_totals)[sections] * (sides >= 0)
            columns += [own, foreign]

        def summed(span: slice) -> np.ndarray:
            return self.counts.block(span).T @ np.column_stack([column[span] for column in columns])

        scores = sum(part.astype(float) for part in Runtime.current().threads(summed, self.counts.spans))
        return np.moveaxis(np.reshape(scores, (self.counts.shape[1], -1, 2)), -1, 0)


@dataclass(frozen=True)
class Neighbours(DataProfile):
    """Every location with counts, whether or not it is tested, as `Cells`."""

    name: ClassVar[str] = "neighbours"

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Cells]:
        if tissue.whole is not None and tissue.rows is not None:
            # Locations that are left out need no valid counts or coordinates.
            with suppress(InputError):
                kept = tissue.whole.in_tissue & (tissue.whole.counts.margins.location_totals > 0)
                kept[tissue.rows] = True
                if kept.sum() > len(tissue):
                    cells = tissue.whole.subset(kept)
                    layout = Geospatial().extract(cells, runtime).value
                    return View(Cells(cells.counts, (np.cumsum(kept) - 1)[tissue.rows], layout))
        return View(Cells(tissue.counts, np.arange(len(tissue)), None))


def spillover_sums(
    around: Surroundings | None,
    contrasts: Iterable[tuple[np.ndarray, np.ndarray]],
    sections: np.ndarray,
    shape: tuple[int, int],
) -> np.ndarray:
    """`Surroundings.changes`, which add up over the parts of a cohort. `shape` is genes × contrasts."""
    return np.zeros((2, *shape)) if around is None else around.changes(contrasts, sections)


def spilt(changes: np.ndarray, pvalue: np.ndarray) -> np.ndarray:
    """Mark the apparent changes that spill-over explains, by their `spillover_sums`."""
    own, foreign = changes
    return (pvalue < DEFAULTS.alpha) & (own * foreign > own**2)


def note_spillover(status: np.ndarray, note: Callable[[str], None]) -> None:
    if (status == Status.FROM_NEIGHBOURS).any():
        note(
            "The transcripts of neighbouring cells could explain some apparent changes. Those tests have the "
            "status 'from neighbours', and are not called."
        )

"""Where the locations are, and which are neighbours."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..core.runtime import each
from .graph import Positions, Spacing, are_segmented, measure_spacing, neighbour_graph


@dataclass(frozen=True)
class Layout:
    """The geometry of one or more sections. Spacing and graph are worked out at first use."""

    coordinates: np.ndarray
    #: Each location's index into `section_names`.
    sections: np.ndarray
    section_names: tuple[str, ...]
    given_graph: sp.csr_array | None = None

    @classmethod
    def of(cls, coordinates: np.ndarray, sections: np.ndarray | None = None) -> "Layout":
        """Build a layout from arrays. `sections` may hold any labels."""
        labels = np.zeros(len(coordinates), np.int32) if sections is None else sections
        names, codes = np.unique(labels, return_inverse=True)
        return cls(np.asarray(coordinates, np.float64), codes.astype(np.int32), tuple(map(str, names)))

    def subset(self, rows: np.ndarray) -> "Layout":
        """Some of the locations. A given graph is cut down to them; any other is built anew."""
        given = None if self.given_graph is None else self.given_graph[rows][:, rows]
        return Layout(self.coordinates[rows], self.sections[rows], self.section_names, given)

    def __getstate__(self) -> dict[str, object]:
        # Search trees are large, and equal ones do not pickle to equal bytes.
        return {name: value for name, value in vars(self).items() if name != "_positions"}

    @cached_property
    def members(self) -> list[np.ndarray]:
        """The rows of each section."""
        sizes = np.bincount(self.sections, minlength=len(self.section_names))
        return np.split(np.argsort(self.sections, kind="stable"), np.cumsum(sizes)[:-1])

    @cached_property
    def _positions(self) -> list[Positions]:
        return each(lambda rows: Positions.of(self.coordinates[rows]), self.members)

    @cached_property
    def spacings(self) -> list[Spacing]:
        """Each section's pitch, in its own units, and kind of lattice."""
        return each(measure_spacing, self._positions)

    @property
    def is_segmented(self) -> np.ndarray:
        """For each section: whether it has segmented cells, and not spots, bins or beads."""
        is_irregular = [spacing.lattice == "irregular" for spacing in self.spacings]
        return np.array([own and are_segmented(self._positions[i]) for i, own in enumerate(is_irregular)])

    @property
    def pitch(self) -> np.ndarray:
        """Each section's typical distance between neighbours."""
        return np.array([spacing.pitch for spacing in self.spacings])

    @cached_property
    def graph(self) -> sp.csr_array:
        """Symmetric 0/1 adjacency within sections: float32, sorted int32 indices, no diagonal."""
        if self.given_graph is not None:
            source, target = self.given_graph.nonzero()
            within = self.sections[source] == self.sections[target]
            source = source[within]
            target = target[within]
        else:
            parts = zip(self.members, self._positions, self.spacings, strict=True)
            edges = each(lambda part: part[0].astype(np.int32)[neighbour_graph(*part[1:])], parts)
            source, target = np.concatenate(edges).T
            vars(self).pop("_positions", None)  # Nothing needs the trees any more.
        n = len(self.sections)
        keep = source != target
        source = source[keep].astype(np.int32)
        target = target[keep].astype(np.int32)
        directed = sp.csr_array((np.ones(len(source), bool), (source, target)), shape=(n, n))
        graph = sp.csr_array(directed + directed.T, dtype=np.float32)
        graph.sort_indices()
        return graph

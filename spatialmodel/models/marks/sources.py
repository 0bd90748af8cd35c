"""What is known of each location: expression at several scales, nuclei, other measurements and position."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...spatial.layout import Layout
from ...spatial.patches import group_nearby
from ...spatial.pooling import pool
from .defaults import MarkDefaults

EXPRESSION = "expression"
#: A second embedding of the expression, in which the genes of high counts weigh more.
ABUNDANT = "abundant genes"
NUCLEI = "nuclei"
POSITION = "position"


class Source(NamedTuple):
    """A measurement, averaged over neighbours so many times."""

    measurement: str
    steps: float

    @property
    def is_own(self) -> bool:
        """Whether it differs from one location to the next."""
        return self.steps == 0 and self.measurement != POSITION


class Points(NamedTuple):
    """Some locations as the kernels see them."""

    #: Locations × columns, in lengths of the source's kernel.
    values: dict[Source, np.ndarray]
    sections: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Points":
        return Points({source: own[rows] for source, own in self.values.items()}, self.sections[rows])

    def joined(self, other: "Points") -> "Points":
        values = {source: np.vstack([own, other.values[source]]) for source, own in self.values.items()}
        return Points(values, np.r_[self.sections, other.sections])


@dataclass(frozen=True)
class Sources:
    """Every location's sources. In a large section, neighbours form a site and share the smooth ones."""

    own: Points
    smooth: Points
    #: Each location's row in `smooth`.
    site: np.ndarray
    #: What each averaged measurement was divided by.
    lengths: Mapping[Source, float]

    @classmethod
    def of(
        cls,
        measurements: Mapping[str, np.ndarray],
        layout: Layout,
        fingerprint: np.ndarray,
        defaults: MarkDefaults,
        lengths: Mapping[Source, float] | None = None,
    ) -> "Sources":
        """`measurements` are centred. `lengths` are a fit's, in a transfer."""
        site, leaders = _sites(layout, fingerprint, defaults)
        own: dict[Source, np.ndarray] = {}
        smooth: dict[Source, np.ndarray] = {}
        lengths = dict(lengths or {})
        for source, values in _pooled(measurements, layout, defaults):
            kept = values if source.is_own else values[leaders]
            length = lengths.setdefault(source, defaults.length * spread(kept))
            (own if source.is_own else smooth)[source] = kept / np.float32(length)
        position = np.empty(layout.coordinates.shape, np.float32)
        for rows in filter(len, layout.members):
            centred = layout.coordinates[rows] - layout.coordinates[rows].mean(axis=0)
            position[rows] = centred / (defaults.position_length * spread(centred))
        smooth[Source(POSITION, 0)] = position[leaders]
        return cls(Points(own, layout.sections), Points(smooth, layout.sections[leaders]), site, lengths)

    def at(self, rows: np.ndarray) -> Points:
        own = self.own.take(rows)
        return Points(own.values | self.smooth.take(self.site[rows]).values, own.sections)


def spread(centred: np.ndarray) -> float:
    """The root of the columns' total variance, or 1 if they have none."""
    return float(np.sqrt(np.einsum("ij,ij->", centred, centred, dtype=np.float64) / len(centred))) or 1.0


def _pooled(
    measurements: Mapping[str, np.ndarray], layout: Layout, defaults: MarkDefaults
) -> Iterator[tuple[Source, np.ndarray]]:
    for name, values in measurements.items():
        done = 0.0
        for steps in sorted(defaults.expression_steps if name == EXPRESSION else defaults.other_steps):
            values = pool(values, layout.graph, steps - done)
            done = steps
            yield Source(name, steps), values


def _sites(layout: Layout, fingerprint: np.ndarray, defaults: MarkDefaults) -> tuple[np.ndarray, np.ndarray]:
    """Each location's site, and the location that stands for each site: the nearest to its centre."""
    leader = np.arange(len(fingerprint))
    for rows in layout.members:
        size = min(len(rows) // defaults.large_section, defaults.largest_site)
        if size > 1:
            points = layout.coordinates[rows]
            groups = group_nearby(Layout.of(points), fingerprint[rows], size)
            centres = np.column_stack([np.bincount(groups, axis) for axis in points.T])
            offsets = points - (centres / np.bincount(groups)[:, None])[groups]
            order = np.lexsort([np.einsum("ij,ij->i", offsets, offsets), groups])
            leader[rows] = rows[order[np.searchsorted(groups[order], groups)]]
    leaders, site = np.unique(leader, return_inverse=True)
    return site, leaders

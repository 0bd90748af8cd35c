"""Finds one section's spacing and neighbours from its coordinates, in any unit and orientation."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..core.limits import require_memory
from ..core.runtime import by_rows

N_NEIGHBOURS = 6
# In pitches: short of the second shell of neighbours, at √2 on squares and √3 on hexagons.
_REACH = 1.3
_SAMPLE = 20_000


class Spacing(NamedTuple):
    """The typical distance between neighbours, and the kind of layout."""

    pitch: float
    lattice: Literal["square", "hexagonal", "irregular"]


@dataclass(frozen=True)
class Positions:
    """A section's distinct points in sorted order, and each location's index among them."""

    tree: KDTree
    index: np.ndarray

    @classmethod
    def of(cls, coordinates: np.ndarray) -> "Positions":
        order = sorted_rows(coordinates)
        ordered = coordinates[order]
        first = np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)]
        index = np.empty(len(order), np.int64)
        index[order] = np.cumsum(first) - 1
        return cls(_tree(ordered[first]), index)

    def nearest(self, chosen: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The distances and indices of the chosen points' `k` nearest, each point itself first."""
        k = min(k, self.tree.n)
        distances = np.empty((len(chosen), k))
        neighbours = np.empty((len(chosen), k), np.int32)

        def query(rows: slice) -> None:
            distances[rows], neighbours[rows] = self.tree.query(self.tree.data[chosen[rows]], k)

        by_rows(query, len(chosen), 2_048)
        return distances, neighbours


def sorted_rows(keys: np.ndarray) -> np.ndarray:
    """The order that sorts by the last column, and then by those before it. Only ties need `lexsort`."""
    order = np.argsort(keys[:, -1])
    same = np.diff(keys[order, -1]) == 0
    tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    order[tied] = order[tied][np.lexsort([order[tied], *keys[order[tied]].T])]
    return order


def are_packed(nearest: np.ndarray) -> bool:
    """Whether the distances to the nearest neighbours are those of equal beads, most of which touch.

    The ratio was 0.86 for Slide-seq, and at most 0.69 in eleven sections of cells, whose sizes vary.
    """
    closest, median = np.quantile(nearest, [0.05, 0.5])
    return bool(closest > 0.8 * median)


def are_segmented(positions: Positions) -> bool:
    """Whether locations on no lattice lie as segmented cells do, and are not packed as beads are."""
    n = positions.tree.n
    return not are_packed(positions.nearest(np.arange(0, n, n // _SAMPLE + 1), 2)[0][:, -1])


def measure_spacing(coordinates: np.ndarray | Positions) -> Spacing:
    """Recognise a lattice by its shells of neighbours. Medians keep stray spots from mattering."""
    positions = coordinates if isinstance(coordinates, Positions) else Positions.of(coordinates)
    if positions.tree.n < 2:
        return Spacing(1.0, "irregular")
    sample = np.sort(np.random.default_rng(0).permutation(positions.tree.n)[:_SAMPLE])
    distances = positions.nearest(sample, 9)[0][:, 1:]
    pitch = _upper_median(distances[:, 0])
    for _ in range(3):  # Jitter makes the very nearest neighbour nearer than the pitch.
        shell = distances[(distances > 0.5 * pitch) & (distances < 1.25 * pitch)]
        pitch = _upper_median(shell)
    scaled = distances / pitch
    first_shell = np.abs(scaled - 1) < 0.2
    regular = np.mean(np.abs(scaled[:, 0] - 1) < 0.2) > 0.75 and first_shell.sum(axis=1).mean() > 2.5
    if not regular:
        # On a lattice too, the third and fourth neighbours are one pitch away.
        return Spacing(float(np.median(distances[:, :4].mean(axis=1))), "irregular")
    diagonals = np.count_nonzero(np.abs(scaled - np.sqrt(2)) < 0.15)
    return Spacing(float(pitch), "square" if diagonals > 0.25 * first_shell.sum() else "hexagonal")


def neighbour_graph(positions: Positions, spacing: Spacing) -> np.ndarray:
    """Return pairs of neighbours, edges × 2, each in at least one direction."""
    if positions.tree.n < 2:
        pairs = np.empty((0, 2), np.int64)
    elif spacing.lattice == "irregular":
        pairs = _nearest_pairs(positions)
    else:
        pairs = _lattice_pairs(positions.tree.data, spacing)
    return _with_duplicates(pairs, positions.index)


def _upper_median(values: np.ndarray) -> float:
    """In a small section, `np.quantile` would take longer than finding the neighbours."""
    middle = len(values) // 2
    return np.partition(values, middle)[middle]


def _tree(points: np.ndarray) -> KDTree:
    return KDTree(points, balanced_tree=False, compact_nodes=False)


def _lattice_pairs(points: np.ndarray, spacing: Spacing) -> np.ndarray:
    points = (points - points[0]) / spacing.pitch
    tree = _tree(points)
    pairs = tree.query_pairs(_REACH, output_type="ndarray")
    if spacing.lattice != "square" or len(points) < 4:
        return pairs
    # Jitter brings some diagonals within reach. Unlike a side, a diagonal passes close to another corner.
    long = np.flatnonzero(np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1) > 1.1)
    if len(long) == 0:
        return pairs
    ends = points[pairs[long]]
    from_middle, near = tree.query(ends.mean(axis=1), k=4)
    from_ends = np.linalg.norm(points[near][:, :, None] - ends[:, None], axis=-1).min(axis=-1)
    diagonal = ((from_middle < 0.85) & (from_ends > 0.6)).any(axis=1)
    return np.delete(pairs, long[diagonal], axis=0)


def _nearest_pairs(positions: Positions) -> np.ndarray:
    """Join each point to its nearest ones, ties included, but not across a gap."""
    n = positions.tree.n
    k = min(N_NEIGHBOURS, n - 1)
    distances, neighbours = positions.nearest(np.arange(n), k + 4)
    radius = distances[:, k].copy()
    usual = np.median(distances[:, 1:3])

    def pairs(rows: slice) -> np.ndarray:
        # An edge far longer than those at either end, or than the section's usual ones, spans a gap.
        longest = np.minimum(np.minimum(radius[rows, None], 8 * usual), 2 * radius[neighbours[rows, 1:]])
        source, rank = np.nonzero(distances[rows, 1:] <= longest * (1 + 1e-6))
        return np.column_stack([source + rows.start, neighbours[rows][source, rank + 1]]).astype(np.int32)

    return np.concatenate(by_rows(pairs, n))


def _with_duplicates(pairs: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Turn pairs of points into pairs of locations. Duplicates join each other and share neighbours."""
    copies = np.bincount(position)
    located = np.argsort(position).astype(np.int32)
    start = np.cumsum(copies) - copies
    if copies.max() == 1:
        return located[pairs]
    repeated = np.flatnonzero(copies > 1)
    left, right = np.concatenate([pairs, np.column_stack([repeated, repeated])]).T
    sizes = copies[left] * copies[right]
    require_memory(64.0 * sizes.sum(), f"Joining {copies.max():,} locations that share one position")
    pair = np.repeat(np.arange(len(sizes)), sizes)
    i, j = np.divmod(np.arange(sizes.sum()) - (np.cumsum(sizes) - sizes)[pair], copies[right][pair])
    return np.column_stack([located[start[left][pair] + i], located[start[right][pair] + j]])

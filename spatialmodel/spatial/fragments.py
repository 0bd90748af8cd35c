"""The separate pieces of tissue in a section, such as the cores of a microarray, and the crumbs between."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ..core.runtime import by_rows
from .layout import Layout

# A fragment with fewer locations, or a smaller share of the largest, is a crumb of the nearest piece.
_FEWEST = 20
_LEAST_SHARE = 0.005
# An edge this many times longer than those around it holds no pieces together.
_LONGEST_BOND = 1.5
_SMOOTHING_ROUNDS = 3


class Fragments(NamedTuple):
    """Each location's piece; the locations in crumbs, and the nearest one in a piece to each."""

    piece: np.ndarray
    strays: np.ndarray
    hosts: np.ndarray


def fragments(points: np.ndarray, graph: sp.csr_array) -> Fragments:
    """Divide one section where its graph falls apart."""
    component = connected_components(graph, directed=False)[1]
    size = np.bincount(component)
    # Where even the largest is small, as in an array of fine cores, a third of it is a piece too.
    fewest = np.clip(size.max() / 3, 3, _FEWEST)
    is_piece = size >= max(_LEAST_SHARE * size.max(), fewest)
    is_piece[size.argmax()] = True
    members = np.flatnonzero(is_piece[component])
    strays = np.flatnonzero(~is_piece[component])
    hosts = members[nearest(points[members], points[strays])[1]] if len(strays) else strays
    component[strays] = component[hosts]
    return Fragments((np.cumsum(is_piece) - 1)[component], strays, hosts)


def tissue_pieces(layout: Layout) -> np.ndarray:
    """Number the separate pieces of tissue of all sections, from 0."""
    codes = np.zeros(len(layout.sections), np.int32)
    used = 0
    bonds = _bonds(layout.coordinates, layout.graph)
    component = connected_components(bonds, directed=False)[1]
    for rows in filter(len, layout.members):
        codes[rows] = used
        if np.ptp(component[rows]):
            graph = bonds[rows][:, rows] if len(rows) < len(codes) else bonds
            codes[rows] += fragments(layout.coordinates[rows], graph).piece
        used = codes[rows].max() + 1
    return codes


def _bonds(points: np.ndarray, graph: sp.csr_array) -> sp.csr_array:
    """The graph without its overlong edges. Cells at a narrow gap find some of their neighbours across it."""
    source, target = graph.nonzero()
    lengths = np.sqrt(sum((axis[source] - axis[target]) ** 2 for axis in points.T))
    degree = np.bincount(source, minlength=len(points)).clip(1)
    usual = np.bincount(source, lengths, len(points)) / degree
    for _ in range(_SMOOTHING_ROUNDS):
        usual = graph @ usual / degree
    # The sparser end decides, so that loose stroma stays joined to a dense tumour.
    holds = lengths <= _LONGEST_BOND * np.maximum(usual[source], usual[target])
    return sp.csr_array((holds[holds], (source[holds], target[holds])), graph.shape)


def nearest(targets: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's distance to the nearest target, and that target's index."""
    tree = KDTree(targets, balanced_tree=False)
    distances, indices = zip(*by_rows(lambda rows: tree.query(points[rows]), len(points)), strict=True)
    return np.concatenate(distances), np.concatenate(indices)

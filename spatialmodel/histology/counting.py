"""Which locations each nucleus counts towards."""

import numpy as np
from scipy.spatial import KDTree

from ..spatial.graph import Spacing
from .defaults import DEFAULTS

_NEAREST = DEFAULTS.composition.nearest_margin
# In pitches: to the corners of a lattice's cell, and as far as iIMPACT counts.
_NEAREST_RADIUS = {"hexagonal": _NEAREST / np.sqrt(3), "square": _NEAREST / np.sqrt(2), "irregular": 1.0}
_OVERLAP_RADIUS = {"hexagonal": np.sqrt(3) / 2, "square": 1 / np.sqrt(2), "irregular": np.sqrt(3) / 2}


def pair_up(
    nuclei: np.ndarray, locations: np.ndarray, spacing: Spacing, assign: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nucleus and the location of each count.

    "nearest" counts a nucleus once, unless it is off the tissue. "overlap" counts it into every location
    within a radius, as iIMPACT does.
    """
    tree = KDTree(locations, balanced_tree=False)
    if assign == "overlap":
        radius = DEFAULTS.composition.overlap_margin * _OVERLAP_RADIUS[spacing.lattice] * spacing.pitch
        pairs = KDTree(nuclei, balanced_tree=False).sparse_distance_matrix(
            tree, radius, output_type="ndarray"
        )
        return pairs["i"], pairs["j"]
    distance, nearest = tree.query(
        nuclei, distance_upper_bound=_NEAREST_RADIUS[spacing.lattice] * spacing.pitch
    )
    counted = np.flatnonzero(np.isfinite(distance))
    return counted, nearest[counted]

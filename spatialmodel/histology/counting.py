"""Which locations each nucleus counts towards."""

import numpy as np
from scipy.spatial import KDTree

from ..spatial.graph import Spacing

# In pitches. A lattice's cell ends at its corners, and a tenth more allows for jitter.
_NEAREST_REACH = {"hexagonal": 1.1 / np.sqrt(3), "square": 1.1 / np.sqrt(2), "irregular": 1.0}
_OVERLAP_REACH = {"hexagonal": np.sqrt(3) / 2, "square": 1 / np.sqrt(2), "irregular": np.sqrt(3) / 2}


def pair_up(
    nuclei: np.ndarray, locations: np.ndarray, spacing: Spacing, assign: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nucleus and the location of each count.

    "nearest" counts a nucleus once, unless it is off the tissue. "overlap" counts it into every location
    in reach, as iIMPACT does.
    """
    tree = KDTree(locations, balanced_tree=False)
    if assign == "overlap":
        reach = 1.01 * _OVERLAP_REACH[spacing.lattice] * spacing.pitch
        pairs = KDTree(nuclei, balanced_tree=False).sparse_distance_matrix(tree, reach, output_type="ndarray")
        return pairs["i"], pairs["j"]
    distance, nearest = tree.query(
        nuclei, distance_upper_bound=_NEAREST_REACH[spacing.lattice] * spacing.pitch
    )
    counted = np.flatnonzero(np.isfinite(distance))
    return counted, nearest[counted]

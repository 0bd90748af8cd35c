"""Names each nucleus for its size, shape and stain.

The thresholds are fixed. Real nuclei form a continuum, which clustering would cut elsewhere on each slide.
"""

import numpy as np

from .defaults import DEFAULTS
from .features import DARKNESS, LOG_AREA, LOG_ELONGATION

_MORPHOLOGY = DEFAULTS.morphology
#: Each criterion's feature, its threshold, and the words for below and above it, in the order of a name.
_CRITERIA = {
    "size": (LOG_AREA, np.log(_MORPHOLOGY.large), "small", "large"),
    "shape": (LOG_ELONGATION, np.log(_MORPHOLOGY.elongated), "round", "elongated"),
    "stain": (DARKNESS, _MORPHOLOGY.dark, "pale", "dark"),
}
#: Each further type comes from dividing one type by one criterion, the most telling first.
_SPLITS = (
    ("", "shape"),
    ("round", "size"),
    ("small round", "stain"),
    ("large round", "stain"),
    ("elongated", "size"),
    ("small elongated", "stain"),
    ("large elongated", "stain"),
)


def morphotypes(features: np.ndarray, n_types: int) -> np.ndarray:
    """Return each nucleus's type, such as "small round dark". There are eight at most."""
    names = np.full(len(features), "", object)
    for divided, criterion in _SPLITS[: n_types - 1]:
        column, threshold, *words = _CRITERIA[criterion]
        below, above = (f"{word} {divided}" if criterion == "size" else f"{divided} {word}" for word in words)
        rows = names == divided
        names[rows] = np.where(features[rows, column] < threshold, below.strip(), above.strip())
    return np.where(names == "", "nucleus", names)

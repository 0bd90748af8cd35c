"""Genes' counts on the scale that every map shows."""

import numpy as np

from ..data.tissue import Tissue

UNIT = "log(1 + scaled counts)"
# One count in a shallow location scales to an extreme value, which must not wash out the rest.
_TAIL = 0.02


def depths(tissue: Tissue) -> np.ndarray:
    """Each location's total over the genes that all sections measured."""
    return tissue.counts.only(tissue.shared_genes).margins.location_totals


def usual_depth(totals: np.ndarray) -> float:
    """The median total of the locations that are not empty."""
    return float(np.median(totals[totals > 0])) if totals.any() else 1.0


def scaled_log(counts: np.ndarray, totals: np.ndarray, depth: float) -> np.ndarray:
    """log(1 + counts at the given depth), for genes × locations. An empty location has no value."""
    scaled = counts * (depth / np.where(totals > 0, totals, np.nan)).astype(np.float32)
    return np.log1p(scaled, out=scaled)


def gene_limits(values: np.ndarray) -> tuple[float, float]:
    """A gene's colour scale: from a low quantile, to a high one of the locations that have a count."""
    known = values[np.isfinite(values)]
    if not (known > 0).any():
        return 0.0, 1.0
    low = float(np.quantile(known, _TAIL, method="lower"))
    high = float(np.quantile(known[known > 0], 1 - _TAIL, method="higher"))
    return low if low < high else 0.0, high

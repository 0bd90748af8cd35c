"""The locations and genes from which profiles are learnt."""

import numpy as np
import scipy.sparse as sp

from ...data.counts import Counts


def sample_rows(
    counts: Counts, n_locations: int, n_entries: float = np.inf, among: np.ndarray | None = None
) -> np.ndarray:
    """Ascending rows that span all library sizes, within both limits. Empty locations are left out."""
    margins = counts.margins
    rows = np.arange(counts.shape[0]) if among is None else among
    # An order that the counts set, so that the sample does not depend on the rows' own.
    rows = rows[np.lexsort((margins.location_detections[rows], margins.location_totals[rows]))]
    rows = rows[margins.location_totals[rows] > 0]
    step = max(1, len(rows) / n_locations, margins.location_detections[rows].sum() / n_entries)
    return np.sort(rows[np.arange(0, len(rows) - 0.5, step).astype(int)])


def overdispersed(counts: sp.csr_array, n_genes: int, min_detection: float = 0.01) -> np.ndarray:
    """The genes whose Pearson residuals vary most, among those seen often enough to tell."""
    depth = counts.sum(axis=1).astype(np.float64).clip(1)
    totals = counts.sum(axis=0).astype(np.float64)
    seen = np.bincount(counts.indices, minlength=len(totals))
    share = np.maximum(totals, 1) / depth.sum()
    chi_squared = (counts.power(2).T @ (1 / depth)) / share - totals
    candidates = np.flatnonzero(seen >= max(2, min_detection * len(depth)))
    return np.sort(candidates[np.argsort(-chi_squared[candidates], kind="stable")[:n_genes]])

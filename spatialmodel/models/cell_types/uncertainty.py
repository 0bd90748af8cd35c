"""Intervals for the shares. A location's are as sure as if `precision` of its cells had been counted."""

import numpy as np
from scipy.special import betaincinv

from .defaults import DEFAULTS, CellTypeDefaults


def precision_of(totals: np.ndarray, defaults: CellTypeDefaults) -> np.ndarray:
    """Sampling noise falls with the counts of the genes used, and the differences between cells do not."""
    return defaults.precision * (totals + 1) / (totals + defaults.precision_half_counts)


def intervals(
    shares: np.ndarray, precision: np.ndarray | None, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper ends. A single cell has no `precision`, and its true shares are 0 or 1."""
    tail = (1 - level) / 2
    if precision is None:
        missing = np.where(np.isnan(shares), np.nan, 0)
        return missing + (shares > 1 - tail), missing + (shares > tail)
    cells = precision[:, None]
    shape = cells * shares + 1e-3, cells * (1 - shares).clip(0) + 1e-3
    # A small cell leaves few counts, so a type that the tissue has may hide at any location.
    abundance = np.nansum(shares, axis=0) / max(np.isfinite(precision).sum(), 1)
    hidden = DEFAULTS.hidden_cells * abundance / (abundance + DEFAULTS.hidden_half_share)
    lower, upper = betaincinv(*shape, tail), betaincinv(shape[0] + hidden, shape[1], 1 - tail)
    # Cells are whole, so a small part of one is none.
    lower = np.where(cells * lower < DEFAULTS.hidden_cells, 0, lower)
    upper = np.where(cells * (1 - upper) < 0.5, 1, upper)
    return np.minimum(lower, shares), np.maximum(upper, shares)

"""Colours that stay the same from one picture to the next, and that colour-blind readers can tell apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..results.palette import PALETTE as PALETTE
from ..results.palette import palette as palette

MISSING = "#d0d0d0"
ZONE = "#1a1a1a"
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"
# From pale to dark, so that the few locations with a count of a sparse gene stand out from the rest.
EXPRESSION = "YlGnBu"
# Doubt is rare and seldom far below a half, so it gets the bright end of a short scale.
CONFIDENCE = "viridis_r"
CONFIDENCE_RANGE = (0.5, 1.0)
RAISED = "#b2182b"
LOWERED = "#2166ac"
_LEAST_OTHER_SIDE = 0.1


def label_colours(table: Any, column: str, names: Sequence[str]) -> list[str]:
    """Colour `names` by position, or as the user chose in scanpy's `uns[f"{column}_colors"]`."""
    from matplotlib.colors import to_hex

    colours = dict(zip(names, palette(len(names)), strict=True))
    chosen = table.uns.get(f"{column}_colors", ())
    if len(chosen) and column in table.obs:
        present = pd.Categorical(table.obs[column]).categories
        # Unused categories were dropped by hand, and their colours were not.
        if len(present) < len(chosen) == len(names):
            present = pd.Index(names)
        if len(chosen) >= len(present):
            colours |= {str(name): to_hex(colour) for name, colour in zip(present, chosen, strict=False)}
    return [colours[name] for name in names]


def as_bytes(colours: Any) -> np.ndarray:
    """Any of matplotlib's colours as n × 4 RGBA bytes."""
    from matplotlib.colors import to_rgba_array

    return np.rint(255 * to_rgba_array(colours)).astype(np.uint8)


def symmetric_limit(values: np.ndarray) -> float:
    """The end of a diverging scale: a few extreme locations must not wash out the rest."""
    sizes = np.abs(values[np.isfinite(values)])
    return float(np.quantile(sizes, 0.995) or sizes.max() or 1) if sizes.size else 1.0


def scale_for(values: np.ndarray) -> tuple[str, tuple[float, float]]:
    """The colour map and the limits of any numbers: diverging if they lie on both sides of zero."""
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite, [0.005, 0.995]).tolist() if finite.size else (0, 1)
    limit = max(-low, high)
    # A map of shares or counts may dip a little below zero where it was interpolated.
    if min(-low, high) > _LEAST_OTHER_SIDE * limit:
        return DIVERGING, (-limit, limit)
    return SEQUENTIAL, (low, high if high > low else low + 1)


def ramp(cmap: str) -> list[str]:
    """Colours along a scale, from low to high."""
    import matplotlib as mpl

    return [mpl.colors.to_hex(colour) for colour in mpl.colormaps[cmap](np.linspace(0, 1, 17))]


def share_limits(shares: np.ndarray) -> tuple[float, float]:
    """From 0 to nearly the largest share, but so far that a type which is absent stays pale."""
    return 0.0, float(max(np.quantile(np.r_[np.nan_to_num(shares), 0], 0.999), 0.2))

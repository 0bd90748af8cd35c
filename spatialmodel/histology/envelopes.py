"""How dark the darkest nuclei are in each part of a slide, on a grid of blocks."""

import numpy as np
from scipy import ndimage

from .defaults import DEFAULTS, RankFilter

_NORMALISATION = DEFAULTS.normalisation


def envelope(darkness: np.ndarray, window: RankFilter = _NORMALISATION.window) -> np.ndarray:
    """A closing by ranks. Unlike a blur it keeps the edge of a pale area in place, and it ignores dust."""
    darkest = ndimage.percentile_filter(darkness, 100 - window.outliers, window.side)
    return ndimage.percentile_filter(darkest, window.outliers, window.side)


def has_nuclei(staining: np.ndarray, min_share: float) -> np.ndarray:
    """Mark the blocks with over `min_share` of the best-stained ones' staining."""
    faintest = min(_NORMALISATION.min_haematoxylin, staining.max())
    best = np.quantile(staining[staining >= faintest], _NORMALISATION.best_quantile)
    return staining >= max(faintest, min_share * best)


def relative(staining: np.ndarray, stained: np.ndarray, quantile: float) -> np.ndarray:
    """Each block's value as a multiple of a quantile. A block without nuclei takes its neighbour's."""
    nearest = ndimage.distance_transform_edt(~stained, return_distances=False, return_indices=True)
    ratio = staining[tuple(nearest)] / np.quantile(staining[stained], quantile)
    return ratio.clip(*_NORMALISATION.limits).astype(np.float32)

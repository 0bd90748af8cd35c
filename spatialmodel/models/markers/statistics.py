"""From the fits of all genes to their test statistics."""

import numpy as np
from scipy.stats import norm

from ...core.runtime import each
from ...data.counts import Counts
from .genes import Fits, Shared
from .selection import Border, Evidence, kept_share, supplied_by_borders
from .spatial import Deviates
from .support import Support
from .table import CRITICAL, Status, tested


def independent_tests(fits: Fits) -> Fits:
    """Wald's tests, or the likelihood ratio's where one side has no counts."""
    scale = np.sqrt(np.where(fits["status"] == Status.OK, fits["variance"], fits["ratio"]))
    statistic = fits["effect"] / scale
    return {
        "se": np.sqrt(fits["variance"]),
        "half_width": CRITICAL * scale,
        "statistic": statistic,
        "pvalue": 2 * norm.sf(np.abs(statistic)),
    }


def spatial_tests(fits: Fits, kept: np.ndarray | float) -> Fits:
    """Test the share `kept` of each effect. Its interval holds the values that the test would not reject."""
    deviates = Deviates(fits["trial_effects"], fits["trial_deviates"])
    return {
        "se": np.sqrt(fits["nugget"] * fits["variance"] + fits["field"]) / kept,
        "half_width": deviates.effect_at(CRITICAL) / kept,
        "statistic": kept * _spatial_z(fits),
        "pvalue": 2 * norm.sf(deviates.of(kept * np.abs(fits["effect"]))),
    }


def borders(fits: Fits, shared: Shared, counts: Counts, fitted: np.ndarray) -> np.ndarray:
    """Contrasts × the fields of `Border`. `fitted` marks the genes that the labels were fitted to."""
    assert shared.geometry is not None
    piece = shared.geometry.piece
    read = tested(fits["status"]) & fitted[:, None]
    strength = read * np.sign(fits["effect"]) * np.sqrt(np.abs(fits["deviance"]))
    weights = strength / np.maximum(np.linalg.norm(strength, axis=0) * fits["spread"][:, None], 1e-9)
    scores = np.concatenate(each(lambda span: counts.block(span) @ weights, counts.spans))

    def measure(k: int) -> Border:
        rate = np.bincount(piece, scores[:, k]) / np.bincount(piece, shared.sizes)
        residual = (scores[:, k] - rate[piece] * shared.sizes) / np.sqrt(shared.sizes)
        return Border.of(shared.comparisons[k].side, residual if read[:, k].any() else None, shared.graph)

    return np.array(each(measure, range(read.shape[1])), float)


def kept_after_fitting(
    fits: Fits, fitted: np.ndarray, sizes: np.ndarray, border_sums: np.ndarray, support: Support
) -> np.ndarray:
    """Genes × contrasts: the share of each statistic that the fitting of the labels does not explain.

    `sizes` has each contrast's numbers of locations on both sides, and `border_sums` its `borders`.
    """
    done = tested(fits["status"])
    z = _spatial_z(fits)
    inflation = fits["nugget"] + fits["field"] / fits["ratio"]
    kept = np.ones(z.shape)
    for k in np.flatnonzero(done[fitted].any(axis=0)):
        columns = z[:, k], fits["deviance"][:, k], inflation[:, k], fits["smooth_share"], fitted
        genes = Evidence(*(values[done[:, k]] for values in columns))
        supplied = supplied_by_borders(genes, sizes[k], Border(*border_sums[k]), support.rivals)
        kept[done[:, k], k] = kept_share(genes, supplied, int(sizes[k].sum()))
    return np.minimum(kept, support.kept[:, None])


def _spatial_z(fits: Fits) -> np.ndarray:
    return fits["effect"] / np.sqrt(fits["nugget"] * fits["ratio"] + fits["field"])

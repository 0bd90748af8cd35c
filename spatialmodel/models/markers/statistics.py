"""From the fits of all genes to their test statistics."""

import numpy as np
import scipy.sparse as sp
from scipy.stats import norm

from ...core.counts import Counts
from ...core.runtime import each
from .genes import Fits, Shared
from .selection import Genes, shrinkage
from .table import Status, tested


def statistics(fits: Fits, shared: Shared, graph: sp.csr_array, counts: Counts, fitted: np.ndarray) -> Fits:
    """Return each effect's standard error, statistic, p-value and the reach of its 95% interval.

    `fitted` marks the genes that the labels were fitted to.
    """
    effect, wald, ratio = fits["effect"], fits["variance"], fits["ratio"]
    if shared.geometry is None:
        se = np.sqrt(wald)
        statistic = deviate = effect / np.sqrt(np.where(fits["status"] == Status.OK, wald, ratio))
    else:
        statistic = effect / np.sqrt(fits["nugget"] * ratio + fits["field"])
        kept, chosen = np.ones(effect.shape), fitted[:, None] & tested(fits["status"])
        if chosen.any():
            z = np.maximum(np.abs(statistic), fits["deviate"])
            kept = _kept(fits, z, chosen, shared, graph, counts, shared.geometry.root)
        se, statistic = np.sqrt(fits["nugget"] * wald + fits["field"]) / kept, kept * statistic
        # The deviate is concave in the effect, so these chords err on the safe side.
        upper_half = np.maximum(2 * kept - 1, 0)
        deviate = upper_half * fits["deviate"] + 2 * (kept - upper_half) * fits["halfway"]
    return {
        "se": se,
        "reach": norm.isf(0.025) * se,
        "statistic": statistic,
        "pvalue": 2 * norm.sf(np.abs(deviate)),
    }


def _kept(
    fits: Fits,
    z: np.ndarray,
    chosen: np.ndarray,
    shared: Shared,
    graph: sp.csr_array,
    counts: Counts,
    root: np.ndarray,
) -> np.ndarray:
    """The part of each statistic that the fitting of the labels does not explain."""
    kept = np.ones(z.shape)
    strength = chosen * np.sign(fits["effect"]) * np.sqrt(np.abs(fits["deviance"]))
    weights = strength / np.maximum(np.linalg.norm(strength, axis=0) * fits["spread"][:, None], 1e-9)
    scores = np.concatenate(each(lambda span: counts.block(span) @ weights, counts.spans))
    inflation = fits["nugget"] + fits["field"] / fits["ratio"]

    def shrink(k: int) -> None:
        columns = z[:, k], fits["deviance"][:, k], inflation[:, k], fits["smooth_share"]
        genes = Genes(*(values[chosen[:, k]] for values in (*columns, counts.margins.gene_totals)))
        rate = np.bincount(root, scores[:, k]) / np.bincount(root, shared.sizes)
        residual = (scores[:, k] - rate[root] * shared.sizes) / np.sqrt(shared.sizes)
        kept[chosen[:, k], k] = shrinkage(genes, shared.comparisons[k].side, residual, graph)

    each(shrink, np.flatnonzero(chosen.any(axis=0)))
    return kept

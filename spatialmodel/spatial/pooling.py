"""Averages values over neighbours, by diffusion on the graph."""

from functools import cache, partial

import numpy as np
import scipy.sparse as sp
from scipy.stats import binom

from ..core.compiled import compiled
from ..core.runtime import PIECE, Runtime, each

#: Terms of the diffusion's series that weigh less than this are left out.
_NEGLIGIBLE = 1e-5


def pool(values: np.ndarray, graph: sp.csr_array, steps: float) -> np.ndarray:
    """Diffuse `values` over a 0/1 graph, at most half a step at a time so that no pattern is inverted.

    With Y a round of twice the length, r rounds are ((1 + Y) / 2)^r. Its Chebyshev series has binomial
    coefficients, so Clenshaw's recurrence needs only about 3√r passes over the graph.
    """
    rounds = int(np.ceil(2 * steps))
    if rounds == 0 or graph.nnz == 0:
        return values
    series = _chebyshev_series(rounds)
    values = np.ascontiguousarray(values, np.float32)
    edges = graph.indptr.astype(np.uint32), graph.indices.astype(np.uint32)
    # Neighbours lie far apart in the sampler's order. Taken by their lowest neighbour, they stay in cache.
    lowest = np.minimum(np.arange(len(values)), graph.indices.take(graph.indptr[:-1], mode="clip"))
    walk = np.argsort(lowest, kind="stable").astype(np.uint32)
    parts = np.array_split(walk, min(Runtime.current().n_jobs, 1 + len(walk) // PIECE))
    newer = series[-1] * values
    older = np.zeros(values.shape, np.float32)
    for term in range(len(series) - 2, -1, -1):
        weights = np.array([series[term], 2 if term else 1, 2 * steps / rounds], np.float32)
        each(partial(_recur, *edges, weights, values, newer, older), parts)
        newer, older = older, newer
    return newer


@cache
def _chebyshev_series(rounds: int) -> np.ndarray:
    series = binom.pmf(np.arange(rounds, 2 * rounds + 1), 2 * rounds, 0.5)
    series[1:] *= 2
    series = series[series > _NEGLIGIBLE]
    return (series / series.sum()).astype(np.float32)


@compiled(fastmath=True)
def _recur(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    newer: np.ndarray,
    older: np.ndarray,
    sites: np.ndarray,
) -> None:
    """Replace `older` by a · values + b · Y · newer − older, for `weights` a, b and Y's length in steps."""
    a, b, length = weights
    for i in sites:
        given = values[i]
        own = newer[i]
        out = older[i]
        edge = np.int64(indptr[i])
        stop = np.int64(indptr[i + 1])
        share = b * length / np.float32(stop - edge + 1)
        for c in range(len(out)):
            out[c] = a * given[c] + b * own[c] - out[c]
        # Four neighbours at a time save most of the stores. The site itself fills the last four.
        for first in range(edge, stop, 4):
            p = newer[indices[first]]
            q = newer[indices[first + 1] if first + 1 < stop else i]
            r = newer[indices[first + 2] if first + 2 < stop else i]
            s = newer[indices[first + 3] if first + 3 < stop else i]
            for c in range(len(out)):
                out[c] += share * (p[c] + q[c] + r[c] + s[c] - np.float32(4) * own[c])

"""Decides which sections need a correction between them.

Centring every section would erase real differences, as between the upper and the deep half of a cortex.
So sections count as one batch wherever the data show that nothing technical sets them apart.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from ...spatial.layout import Layout
from ...spatial.patches import group_nearby, summing
from .defaults import BatchDefaults

#: A few counts on both sides keep the ratios of rare genes near 1.
_PSEUDOCOUNT = 3


class Batches(NamedTuple):
    """Two codes for each section."""

    #: The batch whose correction it gets.
    corrected_with: np.ndarray
    #: The sections that it is centred with while components are learnt, so that no batch effect becomes one.
    centred_with: np.ndarray


def join_batches(
    values: np.ndarray, layout: Layout, given: np.ndarray, totals: np.ndarray | None, defaults: BatchDefaults
) -> Batches:
    """Join the batches that nothing technical sets apart.

    Parameters
    ----------
    values
        Locations × genes or components, for a sample in an order that the data decide.
    given
        Each section's batch according to the user.
    totals
        Given batches × genes, the summed counts. None for an embedding.
    """
    if given.max() == 0:
        return Batches(given, given)
    tiles = group_nearby(layout, np.arange(len(values)), defaults.tile_size)
    batch = given[layout.sections]
    tile_batch = batch[np.unique(tiles, return_index=True)[1]]
    alike = _overlapping(summing(tiles, mean=True) @ values, tile_batch, defaults)
    change = np.full(alike.shape, np.inf) if totals is None else _median_change(totals, defaults)
    alike |= change < defaults.least_batch_effect
    joined = connected_components(sp.csr_array(alike), directed=False)[1]
    nearest = np.minimum(change, change.T).min(axis=1)
    is_technical = np.bincount(joined, np.isfinite(nearest) & (nearest > defaults.sure_batch_effect)) > 0
    corrected_with, centred_with = _with_uniform_joined(
        values, layout.graph, joined[batch], is_technical, defaults
    )
    return Batches(corrected_with[joined][given], centred_with[joined][given])


def batch_effects(observed: np.ndarray, expected: np.ndarray, fitted: np.ndarray) -> tuple[np.ndarray, float]:
    """Each gene's log2 ratio, and their robust standard deviation beyond the noise of both sides' counts."""
    expected = expected * observed.sum() / max(expected.sum(), 1e-12)
    ratios = np.log2((observed + _PSEUDOCOUNT) / (expected + _PSEUDOCOUNT))
    ratios -= np.median(ratios)
    sampling = np.median(1 / (observed + _PSEUDOCOUNT) + 1 / (fitted + _PSEUDOCOUNT)) / np.log(2) ** 2
    return ratios, float(np.sqrt(max((1.48 * np.median(np.abs(ratios))) ** 2 - sampling, 0)))


def _overlapping(tiles: np.ndarray, batch: np.ndarray, defaults: BatchDefaults) -> np.ndarray:
    """Batches × batches: whether tiles of the two are as alike as tiles within one."""
    from sklearn.neighbors import kneighbors_graph

    nearest = sp.csr_array(kneighbors_graph(tiles, min(defaults.n_neighbours, len(tiles) - 1)))
    members = summing(batch)
    matched = members @ ((nearest * nearest.T) @ members.T > 0).astype(np.float32)
    needed = np.maximum(defaults.least_overlap * np.bincount(batch), defaults.fewest_mutual)
    return matched.toarray() >= needed[:, None]


def _median_change(totals: np.ndarray, defaults: BatchDefaults) -> np.ndarray:
    """Batches × batches: the typical log2 ratio of a well-counted gene, less the part that is sampling."""
    change = np.full((len(totals),) * 2, np.inf)
    for first, second in zip(*np.triu_indices(len(totals), 1), strict=True):
        pair = totals[[first, second]]
        pair = pair[:, pair.min(axis=0) >= defaults.well_counted]
        if pair.shape[1] >= defaults.fewest_genes:
            ratios = np.log2(pair[0] / pair[1])
            observed = np.median(np.abs(ratios - np.median(ratios)))
            sampling = np.median(np.sqrt((1 / pair).sum(axis=0)))
            change[first, second] = np.sqrt(max(observed**2 - sampling**2, 0))
    return change


def _with_uniform_joined(
    values: np.ndarray,
    graph: sp.csr_array,
    batch: np.ndarray,
    is_technical: np.ndarray,
    defaults: BatchDefaults,
) -> Batches:
    """New codes for the batches. One of a single kind of tissue shares the correction of the nearest other.

    Its batch effect and its biology cannot be told apart, unless most genes differ: `is_technical`.
    """
    mean = summing(batch, mean=True)
    means = mean @ values
    centred = values - means[batch]
    shared = np.einsum("ij,ij->i", centred, graph @ centred) / max(graph.nnz / len(values), 1)
    distance = cdist(means, means, "sqeuclidean")
    own = mean @ np.einsum("ij,ij->i", centred, centred)
    least = np.minimum(defaults.least_variation * distance.mean(axis=1), defaults.least_autocorrelation * own)
    is_varied = mean @ shared > least
    varied = np.flatnonzero(is_varied | is_technical)
    if not is_varied.any():
        return Batches(*np.zeros((2, len(means)), np.intp))
    return Batches(distance[:, varied].argmin(axis=1), np.arange(len(means)))

"""Cell types' proportions from the counts alone, by latent Dirichlet allocation.

Location s draws its counts from Σ_k θ_sk β_k, where β_k is type k's profile over genes.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree
from scipy.special import digamma

from ...core.compiled import compiled
from ...core.errors import InputError
from ...core.runtime import Runtime
from ...data.counts import Counts

N_GENES = 1_000
#: Profiles are learnt on at most this many locations, and then applied to all.
N_LOCATIONS = 10_000
# Dirichlet priors. Proportions' is weak, and favours few types at a location.
_PROPORTION_PRIOR = 0.5
_PROFILE_PRIOR = 0.01
_ROUNDS = 60
_SHARING_ROUNDS = 60


class Topics(NamedTuple):
    #: Locations × types. NaN where a location has no counts of the genes used.
    proportions: np.ndarray
    #: The positions of the genes used, and genes × types.
    genes: np.ndarray
    profiles: np.ndarray


def fit_topics(counts: Counts, usable: np.ndarray, n_types: int, runtime: Runtime) -> Topics:
    """Fit by variational Bayes from the purest locations. Types come in order of abundance."""
    margins = counts.margins
    # An order that the counts set, so that the sample does not depend on the rows' own.
    rows = np.lexsort((margins.location_detections, margins.location_totals))
    rows = rows[usable[rows] & (margins.location_totals[rows] > 0)]
    sample = counts.select(np.sort(rows[:: max(1, -(-len(rows) // N_LOCATIONS))])) if len(rows) else None
    genes = np.empty(0, int) if sample is None else _overdispersed(sample)
    if sample is None or n_types > min(len(genes), sample.shape[0]):
        raise InputError(
            f"{n_types} types cannot be told apart with {len(rows)} locations and {len(genes)} genes."
        )
    sample = sample[:, genes]
    sample = sample[sample.sum(axis=1) > 0]
    profiles = _corners(sample, n_types, runtime.rng)
    shares = np.ones((sample.shape[0], n_types))
    with runtime.progress("Learning cell types", _ROUNDS) as bar:
        for _ in range(_ROUNDS):
            shares, by_gene = _share_out(sample, profiles, shares, 2)
            profiles = (by_gene + _PROFILE_PRIOR) / (by_gene + _PROFILE_PRIOR).sum(axis=0)
            bar.update()
    profiles = np.ascontiguousarray(profiles[:, np.argsort(-shares.sum(axis=0))])
    parts = runtime.stream(
        _proportions,
        counts.spans,
        profiles,
        read=lambda span: counts.block(span)[:, genes],
        label="Deconvolving",
    )
    return Topics(np.where(usable[:, None], np.concatenate(list(parts)), np.nan), genes, profiles)


def _overdispersed(counts: sp.csr_array) -> np.ndarray:
    """The genes whose Pearson residuals vary most, among those seen often enough to tell."""
    depth = counts.sum(axis=1, dtype=np.float64)
    totals = counts.sum(axis=0, dtype=np.float64)
    seen = np.bincount(counts.indices, minlength=len(totals))
    share = np.maximum(totals, 1) / depth.sum()
    chi_squared = (counts.power(2).T @ (1 / depth)) / share - totals
    candidates = np.flatnonzero(seen >= max(2, 0.01 * len(depth)))
    return np.sort(candidates[np.argsort(-chi_squared[candidates], kind="stable")[:N_GENES]])


def _corners(counts: sp.csr_array, n_types: int, rng: np.random.Generator) -> np.ndarray:
    """Mixtures fill a simplex whose corners are the types. Return the profiles nearest those corners."""
    from sklearn.utils.extmath import randomized_svd

    depth = counts.sum(axis=1, dtype=np.float64)
    totals = counts.sum(axis=0, dtype=np.float64)
    scaled = sp.diags_array(depth**-0.5) @ counts @ sp.diags_array(totals**-0.5)
    left, values, _ = randomized_svd(scaled, n_types, n_oversamples=20, random_state=rng.integers(2**31))
    scores = left * values / np.sqrt(depth)[:, None]
    # Noise throws single locations beyond the corners, so each is pooled with those most like it.
    k = max(1, min(20, len(scores) // (10 * n_types)))
    alike = KDTree(scores).query(scores, k=range(1, k + 1))[1]
    pooled = scores[alike].mean(axis=1)
    profiles = []
    for _ in range(n_types):
        lengths = np.linalg.norm(pooled, axis=1)
        corner = lengths.argmax()
        direction = pooled[corner] / max(lengths[corner], 1e-300)
        pooled = pooled - np.outer(pooled @ direction, direction)
        profile = counts[alike[corner]].sum(axis=0, dtype=np.float64)
        profiles.append(0.9 * profile / profile.sum() + 0.1 * totals / totals.sum())
    return np.column_stack(profiles)


def _proportions(block: sp.csr_array, profiles: np.ndarray) -> np.ndarray:
    shares, _ = _share_out(block, profiles, np.ones((block.shape[0], profiles.shape[1])), _SHARING_ROUNDS)
    return np.where(np.diff(block.indptr)[:, None] > 0, shares / shares.sum(axis=1, keepdims=True), np.nan)


def _share_out(
    counts: sp.csr_array, profiles: np.ndarray, shares: np.ndarray, rounds: int
) -> tuple[np.ndarray, np.ndarray]:
    """Update the locations' Dirichlet posteriors. Also return the counts that each type took, by gene."""
    arrays = counts.indptr.astype(np.int64), counts.indices.astype(np.int32), counts.data
    for _ in range(rounds):
        by_location, by_gene = _split(*arrays, np.exp(digamma(shares)), profiles)
        shares = by_location + _PROPORTION_PRIOR
    return shares, by_gene


@compiled(fastmath=True)
def _split(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, weights: np.ndarray, profiles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Divide each count among the types in proportion to weight × profile."""
    by_location = np.zeros(weights.shape)
    by_gene = np.zeros(profiles.shape)
    for row in range(len(weights)):
        for entry in range(indptr[row], indptr[row + 1]):
            gene = indices[entry]
            total = 0.0
            for k in range(weights.shape[1]):
                total += weights[row, k] * profiles[gene, k]
            ratio = data[entry] / total
            for k in range(weights.shape[1]):
                part = ratio * weights[row, k] * profiles[gene, k]
                by_location[row, k] += part
                by_gene[gene, k] += part
    return by_location, by_gene

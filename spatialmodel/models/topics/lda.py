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
from .defaults import TopicDefaults


class Topics(NamedTuple):
    #: The positions of the genes used, and genes × types.
    genes: np.ndarray
    profiles: np.ndarray


def fit_topics(counts: Counts, n_types: int, defaults: TopicDefaults, runtime: Runtime) -> Topics:
    """Fit by variational Bayes from the purest locations. Types come in order of abundance."""
    margins = counts.margins
    # An order that the counts set, so that the sample does not depend on the rows' own.
    rows = np.lexsort((margins.location_detections, margins.location_totals))
    rows = rows[margins.location_totals[rows] > 0]
    step = max(1, -(-len(rows) // defaults.n_locations))
    sample = counts.select(np.sort(rows[::step])) if len(rows) else None
    genes = np.empty(0, int) if sample is None else _overdispersed(sample, defaults)
    if sample is None or n_types > min(len(genes), sample.shape[0]):
        raise InputError(
            f"{n_types} types cannot be told apart with {len(rows)} locations and {len(genes)} genes."
        )
    sample = sample[:, genes]
    sample = sample[sample.sum(axis=1) > 0]
    profiles = _corners(sample, n_types, defaults, runtime.rng)
    shares = np.ones((sample.shape[0], n_types))
    with runtime.progress("Learning cell types", defaults.profile_iterations) as bar:
        for _ in range(defaults.profile_iterations):
            shares, by_gene = _share_out(sample, profiles, shares, 2, defaults.proportion_prior)
            by_gene += defaults.profile_prior
            profiles = by_gene / by_gene.sum(axis=0)
            bar.update()
    return Topics(genes, np.ascontiguousarray(profiles[:, np.argsort(-shares.sum(axis=0))]))


def proportions(counts: Counts, topics: Topics, defaults: TopicDefaults, runtime: Runtime) -> np.ndarray:
    """Locations × types. NaN where a location has no counts of the genes used."""
    parts = runtime.stream(
        _proportions,
        counts.spans,
        topics.profiles,
        defaults,
        read=lambda span: counts.block(span)[:, topics.genes],
        label="Deconvolving",
    )
    return np.concatenate(list(parts))


def _overdispersed(counts: sp.csr_array, defaults: TopicDefaults) -> np.ndarray:
    """The genes whose Pearson residuals vary most, among those seen often enough to tell."""
    depth = counts.sum(axis=1, dtype=np.float64)
    totals = counts.sum(axis=0, dtype=np.float64)
    seen = np.bincount(counts.indices, minlength=len(totals))
    share = np.maximum(totals, 1) / depth.sum()
    chi_squared = (counts.power(2).T @ (1 / depth)) / share - totals
    candidates = np.flatnonzero(seen >= max(2, defaults.min_detection * len(depth)))
    return np.sort(candidates[np.argsort(-chi_squared[candidates], kind="stable")[: defaults.n_genes]])


def _corners(
    counts: sp.csr_array, n_types: int, defaults: TopicDefaults, rng: np.random.Generator
) -> np.ndarray:
    """Mixtures fill a simplex whose corners are the types. Return the profiles nearest those corners."""
    from sklearn.utils.extmath import randomized_svd

    depth = counts.sum(axis=1, dtype=np.float64)
    totals = counts.sum(axis=0, dtype=np.float64)
    scaled = sp.diags_array(depth**-0.5) @ counts @ sp.diags_array(totals**-0.5)
    left, values, _ = randomized_svd(scaled, n_types, n_oversamples=20, random_state=rng.integers(2**31))
    scores = left * values / np.sqrt(depth)[:, None]
    # Noise throws single locations beyond the corners, so each is pooled with those most like it.
    k = max(1, min(defaults.n_pooled, len(scores) // (10 * n_types)))
    alike = KDTree(scores).query(scores, k=range(1, k + 1))[1]
    pooled = scores[alike].mean(axis=1)
    smoothing = defaults.start_smoothing
    profiles = []
    for _ in range(n_types):
        lengths = np.linalg.norm(pooled, axis=1)
        corner = lengths.argmax()
        direction = pooled[corner] / max(lengths[corner], 1e-300)
        pooled = pooled - np.outer(pooled @ direction, direction)
        profile = counts[alike[corner]].sum(axis=0, dtype=np.float64)
        profiles.append((1 - smoothing) * profile / profile.sum() + smoothing * totals / totals.sum())
    return np.column_stack(profiles)


def _proportions(block: sp.csr_array, profiles: np.ndarray, defaults: TopicDefaults) -> np.ndarray:
    start = np.ones((block.shape[0], profiles.shape[1]))
    shares, _ = _share_out(block, profiles, start, defaults.proportion_iterations, defaults.proportion_prior)
    return np.where(np.diff(block.indptr)[:, None] > 0, shares / shares.sum(axis=1, keepdims=True), np.nan)


def _share_out(
    counts: sp.csr_array, profiles: np.ndarray, shares: np.ndarray, rounds: int, prior: float
) -> tuple[np.ndarray, np.ndarray]:
    """Update the locations' Dirichlet posteriors. Also return the counts that each type took, by gene."""
    arrays = counts.indptr.astype(np.int64), counts.indices.astype(np.int32), counts.data
    for _ in range(rounds):
        by_location, by_gene = _split(*arrays, np.exp(digamma(shares)), profiles)
        shares = by_location + prior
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

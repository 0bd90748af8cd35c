"""Types from the counts alone, by latent Dirichlet allocation: the mixture with free profiles."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

from ...core.errors import InputError
from ...core.runtime import Runtime
from ...data.counts import Counts
from .defaults import TopicDefaults
from .mixture import Mixture, mean_shares, normalised, split
from .sampling import overdispersed, sample_rows


class Topics(NamedTuple):
    #: The positions of the genes used, and genes × types.
    genes: np.ndarray
    profiles: np.ndarray


def fit_topics(counts: Counts, n_types: int, defaults: TopicDefaults, runtime: Runtime) -> Topics:
    """Fit by variational Bayes from the purest locations. Types come in order of abundance."""
    rows = sample_rows(counts, defaults.n_locations)
    sample = counts.select(rows) if len(rows) else None
    genes = (
        np.empty(0, int)
        if sample is None
        else overdispersed(sample, defaults.n_genes, defaults.min_detection)
    )
    if sample is None or n_types > min(len(genes), sample.shape[0]):
        raise InputError(
            f"{n_types} types cannot be told apart with {len(rows)} locations and {len(genes)} genes."
        )
    sample = sample[:, genes]
    sample = sample[sample.sum(axis=1) > 0]
    profiles = _corners(sample, n_types, defaults, runtime.rng)
    made = None
    with runtime.progress("Learning cell types", defaults.profile_iterations) as bar:
        for _ in range(defaults.profile_iterations):
            made, by_gene, _ = split(sample, _mixture(profiles, defaults), 2, made)
            profiles = normalised(by_gene + defaults.profile_prior, axis=0)
            bar.update()
    return Topics(genes, np.ascontiguousarray(profiles[:, np.argsort(-by_gene.sum(axis=0))]))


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
    shares = mean_shares(block, _mixture(profiles, defaults), defaults.proportion_iterations)
    return np.where(np.diff(block.indptr)[:, None] > 0, shares, np.nan)


def _mixture(profiles: np.ndarray, defaults: TopicDefaults) -> Mixture:
    return Mixture(profiles, np.zeros(len(profiles)), np.full(profiles.shape[1], defaults.proportion_prior))

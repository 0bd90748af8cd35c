"""Learns genes and principal components from a bounded sample of the counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ...core.errors import InputError
from ...core.runtime import each, together
from ...data.counts import Counts
from ...spatial.layout import Layout
from ...spatial.moran import moran
from ...spatial.patches import (
    canonical_order,
    group_nearby,
    merged_layout,
    sample_patches,
    summing,
    within_groups,
)
from ...spatial.pooling import pool
from .batches import Batches, join_batches
from .defaults import MolecularDefaults
from .projection import Projection, expected_at_depth, fingerprint_counts, normalise

#: Each weighting of the genes, as powers of a gene's standard deviation and of its Moran's I.
SCALINGS = {"balanced": (-0.5, 0.25), "none": (0, 0), "standard": (-1, 0), "moran": (0, 0.5)}


class Sample(NamedTuple):
    """Some locations' normalised counts, in an order that the data decide."""

    values: sp.csr_array
    layout: Layout
    #: Each original row's total, and the row of `values` that it went into.
    totals: np.ndarray
    groups: np.ndarray


class Genes(NamedTuple):
    """The chosen genes, with all that their components are learnt from."""

    columns: np.ndarray
    #: Sampled locations × genes, centred within batches, and perhaps averaged over neighbours.
    values: np.ndarray
    #: Each gene's standard deviation before that, and its Moran's I less what chance could give.
    deviation: np.ndarray
    autocorrelation: np.ndarray
    depth: float
    shares: np.ndarray | None
    #: Each section's batch.
    batches: np.ndarray
    defaults: MolecularDefaults

    def weights(self, scaling: str) -> np.ndarray:
        """Genes × 1."""
        by_deviation, by_autocorrelation = SCALINGS[scaling]
        weights = np.maximum(self.deviation, 1e-6) ** by_deviation * self.autocorrelation**by_autocorrelation
        return weights[:, None].astype(np.float32)

    def loadings(self, scaling: str, n_components: int) -> np.ndarray:
        """Genes × components."""
        from sklearn.utils.extmath import randomized_svd

        weights = self.weights(scaling)
        rank = min(n_components, *self.values.shape)
        iterations = self.defaults.svd_iterations
        return weights * randomized_svd(self.values * weights.T, rank, n_iter=iterations, random_state=0)[2].T

    def replicate_loadings(self, loadings: np.ndarray) -> list[np.ndarray]:
        """Those of each of the `gene_subsets`, by power iteration from `loadings`. Other genes get zeros."""
        start = self.values.T @ _orthonormal(self.values @ loadings)

        def of_subset(subset: tuple[str, np.ndarray]) -> np.ndarray:
            scaling, kept = subset
            weights = self.weights(scaling)[kept]
            axes = _orthonormal(weights * start[kept])
            values = self.values.take(kept, axis=1)
            for _ in range(self.defaults.replicate_iterations):
                axes = _orthonormal(weights * (values.T @ (values @ (weights * axes))))
            own = np.zeros_like(loadings)
            own[kept, : axes.shape[1]] = weights * axes
            return own

        return each(of_subset, gene_subsets(len(self.columns), self.defaults))

    def projection(self, loadings: Sequence[np.ndarray]) -> Projection:
        return Projection(self.columns, np.stack(loadings), self.depth, self.shares)


def highly_variable_genes(
    counts: Counts, layout: Layout, columns: np.ndarray, n_genes: int, defaults: MolecularDefaults
) -> Genes:
    """The published choice: highly variable genes, by their log-normalised counts within sections."""
    depth = float(np.median(counts.margins.location_totals))
    sample = _sample(counts, layout, columns, depth, defaults)
    sections = sample.layout.sections
    variance = moran(sample.values, sample.layout.graph, sections).variance
    best = _highest(variance, _varying(variance), n_genes)
    centred = within_groups(sample.values[:, best].toarray(), sections)
    batches = np.zeros(len(layout.section_names), np.intp)
    equal = np.ones(len(best))
    return Genes(columns[best], centred, np.sqrt(variance[best]), equal, depth, None, batches, defaults)


def spatially_variable_genes(
    counts: Counts,
    layout: Layout,
    columns: np.ndarray,
    n_genes: int,
    given: np.ndarray,
    defaults: MolecularDefaults,
) -> Genes:
    """The genes in which neighbours resemble each other, beyond library size and batch.

    The order of `columns` breaks ties, and `given` has each section's batch according to the user.
    """
    depth = float(np.median(counts.margins.location_totals))
    shares = counts.margins.gene_totals[columns] / counts.margins.location_totals.sum()
    sample = _sample(counts, layout, columns, depth, defaults)
    graph = sample.layout.graph

    def residuals(genes: np.ndarray) -> np.ndarray:
        weights, expected = expected_at_depth(sample.totals, shares[genes], depth)
        return sample.values[:, genes].toarray() - (summing(sample.groups, mean=True) @ weights) @ expected

    batches = Batches(given, given)
    if given.max() > 0:
        abundant = _highest(shares, shares > 0, n_genes)
        totals = counts.totals_by(given[layout.sections], given.max() + 1, columns[abundant])
        batches = join_batches(residuals(abundant), sample.layout, given, totals, defaults.batches)
    batch = batches.centred_with[sample.layout.sections]

    screened = moran(sample.values, graph, batch)
    tested = _often_seen(sample.values, _varying(screened.variance), defaults)
    abundant = _highest(shares, tested, min(n_genes, defaults.fewest_genes))
    candidates = np.union1d(_highest(np.nan_to_num(screened.statistic), tested, n_genes), abundant)
    centred = within_groups(residuals(candidates), batch)

    standard_error = np.sqrt(2 / max(graph.nnz, 2))
    of_residuals = moran(centred, graph)
    statistic = np.nan_to_num(of_residuals.statistic)
    shuffled = moran(sample.values[_shuffled_within(batch)], graph, batch).statistic[tested]
    chosen = _discoveries(statistic, shuffled, defaults.false_discovery_rate)
    if chosen.sum() < defaults.fewest_genes:
        chosen |= np.isin(candidates, abundant)
    best = _highest(statistic, chosen, n_genes)
    lowered = statistic[best] - defaults.autocorrelation_margin * standard_error
    autocorrelation = np.maximum(lowered, defaults.least_autocorrelation * standard_error)
    genes = candidates[best]
    pooled = pool(centred.take(best, axis=1), graph, defaults.pooling)
    deviation = np.sqrt(of_residuals.variance[best])
    corrected = batches.corrected_with
    return Genes(
        columns[genes], pooled, deviation, autocorrelation, depth, shares[genes], corrected, defaults
    )


def gene_subsets(n_genes: int, defaults: MolecularDefaults) -> list[tuple[str, np.ndarray]]:
    """Each replicate's scaling, and the positions of its genes: all of them, or a random half."""
    rng = np.random.default_rng(0)
    subsets = [(scaling, np.arange(n_genes)) for scaling in defaults.replicate_scalings]
    for scaling in defaults.halved_scalings:
        halves = np.array_split(rng.permutation(n_genes), 2)
        subsets += [(scaling, np.sort(half)) for half in halves if len(half)]
    return subsets


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return np.linalg.qr(columns)[0]


def _highest(score: np.ndarray, allowed: np.ndarray, most: int) -> np.ndarray:
    """The ascending positions of the allowed entries that score highest."""
    order = np.argsort(np.where(allowed, -score, np.inf), kind="stable")
    return np.sort(order[: min(most, allowed.sum())])


def _varying(variance: np.ndarray) -> np.ndarray:
    varies = variance > 1e-8
    if not varies.any():
        raise InputError("No gene varies between locations, so there are no domains to find.")
    return varies


def _often_seen(values: sp.csr_array, varies: np.ndarray, defaults: MolecularDefaults) -> np.ndarray:
    """Two neighbours that share a gene's only counts would give it the highest Moran's I of all."""
    seen = np.bincount(values.indices, minlength=values.shape[1])
    enough = max(defaults.fewest_detections, defaults.least_detected_share * values.shape[0])
    return varies & (seen >= min(enough, np.median(seen[varies])))


def _discoveries(observed: np.ndarray, shuffled: np.ndarray, rate: float) -> np.ndarray:
    """The highest statistics, as far down as few of the shuffled ones reach. Sparse genes have long tails."""
    ranked = np.sort(observed)[::-1]
    by_chance = 1 + len(shuffled) - np.searchsorted(np.sort(shuffled), ranked)
    passed = ranked[by_chance <= rate * np.arange(1, len(ranked) + 1)]
    return observed >= passed.min(initial=2 * np.abs(shuffled).max())


def _shuffled_within(batch: np.ndarray) -> np.ndarray:
    """A random order of the rows that leaves each in its batch."""
    order = np.empty(len(batch), np.intp)
    order[np.argsort(batch, kind="stable")] = np.lexsort([np.random.default_rng(0).random(len(batch)), batch])
    return order


def _sample(
    counts: Counts, layout: Layout, columns: np.ndarray, depth: float, defaults: MolecularDefaults
) -> Sample:
    fingerprint = fingerprint_counts(counts)
    largest = max(1, len(fingerprint) // defaults.fewest_groups)
    pooled = int(np.clip(np.ceil(defaults.least_library_size / depth), 1, largest))
    rows = sample_patches(layout, fingerprint, defaults.sample_size * pooled, defaults.patch_size * pooled)
    totals = counts.margins.location_totals[rows]

    def grouped() -> tuple[np.ndarray, Layout]:
        sample = layout if len(rows) == len(fingerprint) else layout.subset(rows)
        if pooled > 1:
            groups = group_nearby(sample, fingerprint[rows], pooled)
        else:
            groups = np.argsort(canonical_order(fingerprint[rows], sample.graph))
        return groups, merged_layout(sample, sample.graph, groups)

    (groups, merged), values = together(
        grouped, lambda: normalise(counts.select(rows), totals, columns, depth)
    )
    return Sample(summing(groups, mean=True) @ values, merged, totals, groups)

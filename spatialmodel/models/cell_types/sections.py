"""Gives each section profiles of its own, where one set does not fit them all.

Patients differ in each gene's level much as platforms do. Under another patient's factors, a tumour's genes
pass for whichever type has most of them.
"""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ...core.runtime import Runtime
from .defaults import CellTypeDefaults
from .fitted import BySection, Fitted
from .learning import gene_weights, learn
from .marker_lists import foreign_types
from .mixture import log_likelihoods, normalised, split, weighted
from .populations import find_populations, learn_make_up
from .profiles import Locations
from .sampling import overdispersed, sample_rows


def sections_differ(table: Locations, shared: Fitted, defaults: CellTypeDefaults, runtime: Runtime) -> bool:
    """Whether the profiles that were learnt from all the sections miss any of them.

    They then serve none: to fit one section's genes, they may have given another's to the wrong types.
    """
    samples = _samples(table, defaults)
    if len(samples) < 2:
        return False
    misses = runtime.threads(
        lambda rows: _misses(table.counts.select(rows, shared.genes), shared, defaults),
        [rows for rows in samples if len(rows) >= defaults.least_of_section],
        label="Comparing sections",
    )
    return sum(misses) > 0


def adapted(table: Locations, shared: Fitted, defaults: CellTypeDefaults, runtime: Runtime) -> BySection:
    """A section's profiles depend on the fit and its own counts, and not on the table's other sections."""

    def for_section(rows: np.ndarray) -> Fitted:
        if len(rows) < defaults.least_of_section:
            return shared
        sample = table.counts.select(rows, shared.genes)
        has_counts = sample[:, : len(shared.weights)].nnz > 0
        if not has_counts or not (shared.sections_differ or _misses(sample, shared, defaults)):
            return shared
        is_kept = np.ones(len(shared.types), bool)
        if shared.is_built_in:
            # One patient's goblet cells would take the tumour of another, who shares one of their markers.
            whole = table.counts.only(table.is_measured & table.is_ordinary).select(rows)
            is_kept = ~np.isin(shared.types, foreign_types(whole, table.genes, defaults))
        return _learnt_again(sample, shared, is_kept, defaults) if is_kept.sum() > 1 else shared

    fits = runtime.threads(for_section, _samples(table, defaults), label="Fitting types to each section")
    return BySection(shared, tuple(fits))


def _samples(table: Locations, defaults: CellTypeDefaults) -> list[np.ndarray]:
    members = pd.Series(table.sections).groupby(table.sections).indices
    return [
        sample_rows(table.counts, defaults.n_sampled_of_section, defaults.n_entries, members[code])
        for code in range(len(members))
    ]


def _misses(sample: sp.csr_array, fitted: Fitted, defaults: CellTypeDefaults) -> bool:
    """Whether no shares of the types add up to the genes' totals."""
    sample, mixture = weighted(sample, fitted.weights), fitted.mixture
    found = sample.sum(axis=0).astype(np.float64)
    made = split(sample, mixture, defaults.final_rounds).by_location.sum(axis=0)
    unexplained = max(found.sum() - made.sum(), 0)
    due = mixture.profiles @ made + unexplained * normalised(mixture.background, axis=0)
    # Twice the root of a count has a variance of about one by chance.
    excess = 4 * (np.sqrt(found) - np.sqrt(due)) ** 2 - np.minimum(due, 1)
    return bool(excess.sum() > defaults.most_misfit * found.sum())


def _learnt_again(
    sample: sp.csr_array, shared: Fitted, is_kept: np.ndarray, defaults: CellTypeDefaults
) -> Fitted:
    """From the reference or the markers. A start from the shared profiles would keep their mistakes."""
    weights = gene_weights(sample.sum(axis=0)[: len(shared.weights)], shared.limit)
    own, expected = weighted(sample, weights), shared.expected.of_types(is_kept)
    mixture, yields = learn(own, expected, weights[:, None] * shared.unknown, defaults)
    fitted = shared._replace(expected=expected, mixture=mixture, yields=yields, weights=weights)
    if shared.populations is None:
        return fitted
    # A fixed seed, so that a transfer finds the same populations.
    variable = overdispersed(sample, defaults.n_population_genes)
    pooled = find_populations(sample, variable, defaults, np.random.default_rng(0))
    likest = shared.populations.membership(sp.csr_array(pooled.T), defaults).argmax(axis=1)
    is_unknown = shared.populations.cells[likest, len(shared.types) :].sum(axis=1) > 0
    evidence = log_likelihoods(own, mixture.rates, defaults.label_molecules)
    n_types = len(expected.types)
    populations = learn_make_up(sample, pooled, evidence, mixture.prior, n_types, is_unknown, defaults)
    return fitted._replace(populations=populations)

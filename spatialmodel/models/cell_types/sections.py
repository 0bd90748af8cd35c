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
from .mixture import log_likelihoods, normalised, split, weighted
from .populations import count_make_up
from .profiles import Locations
from .sampling import sample_rows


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
        if has_counts and (shared.sections_differ or _misses(sample, shared, defaults)):
            return _learnt_again(sample, shared, defaults)
        return shared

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


def _learnt_again(sample: sp.csr_array, shared: Fitted, defaults: CellTypeDefaults) -> Fitted:
    """From the reference or the markers. A start from the shared profiles would keep their mistakes."""
    weights = gene_weights(sample.sum(axis=0)[: len(shared.weights)], shared.limit)
    own = weighted(sample, weights)
    mixture, yields = learn(own, shared.expected, weights[:, None] * shared.unknown, defaults)
    fitted = shared._replace(mixture=mixture, yields=yields, weights=weights)
    if shared.populations is None:
        return fitted
    evidence = log_likelihoods(own, mixture.rates, defaults.label_molecules)
    may_hold = shared.populations.cells > 0
    return fitted._replace(
        populations=count_make_up(shared.populations, sample, evidence, mixture.prior, may_hold, defaults)
    )

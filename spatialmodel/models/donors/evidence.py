"""Each donor's expression of the tested genes, kept so that a test can be seen donor by donor."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from .comparisons import Comparison
from .defaults import DEFAULTS
from .quasi import size_factors


def donor_evidence(
    tests: xr.Dataset,
    comparisons: Sequence[Comparison],
    samples: pd.DataFrame,
    counts: np.ndarray,
    measured: np.ndarray,
    every_gene: np.ndarray | None,
) -> xr.Dataset:
    """A row for each test that is `shown`, and a column for each donor and condition. The others are NaN.

    `counts` and `measured` are samples × genes. `every_gene` is as `Pseudobulk.uncut`.
    """
    visit = samples.groupby(["condition", "donor"], observed=True).ngroup().to_numpy()
    visits = samples.iloc[np.unique(visit, return_index=True)[1]]
    sizes = np.full((len(comparisons), len(visits)), np.nan)
    contrasts: list[int] = []
    genes: list[int] = []
    levels = [np.empty((0, len(visits)))]
    n_tested = max(1, int(tests["pvalue"].notnull().any("gene").sum()))
    n_shown = max(DEFAULTS.pseudobulk.n_shown, DEFAULTS.pseudobulk.most_levels // (n_tested * len(visits)))
    for number, comparison in enumerate(comparisons):
        pvalues = pd.Series(tests["pvalue"].to_numpy()[:, number])
        if not len(strongest := pvalues.dropna().nsmallest(n_shown).index):
            continue
        rows = comparison.samples
        known = np.where(measured[rows][:, strongest], counts[rows][:, strongest], np.nan)
        levels.append(np.full((len(strongest), len(visits)), np.nan))
        levels[-1][:, visit[rows]] = 1e6 * known.T / library_sizes(counts, measured, every_gene, rows)
        sizes[number, visit[rows]] = samples["n_locations"].to_numpy()[rows]
        contrasts += [number] * len(strongest)
        genes += strongest.tolist()
    return xr.Dataset(
        {
            "by_donor": (("shown", "sample"), np.vstack(levels, dtype=np.float32)),
            "shown_contrast": ("shown", np.array(contrasts, np.int32)),
            "shown_gene": ("shown", tests["gene"].to_numpy()[genes]),
            "sizes": (("contrast", "sample"), sizes),
        },
        {
            "sample_donor": ("sample", visits["donor"].to_numpy(object)),
            "sample_condition": ("sample", visits["condition"].to_numpy(object)),
        },
        {
            "conditions": list(samples["condition"].cat.categories),
            "is_slope": comparisons[0].question.reference is None,
        },
    )


def library_sizes(
    counts: np.ndarray, measured: np.ndarray, every_gene: np.ndarray | None, rows: np.ndarray
) -> np.ndarray:
    """Some samples' size factors, on the scale of totals. Panels with no count in common have only those."""
    shared = counts[rows] * measured[rows].all(axis=0) if every_gene is None else every_gene[rows]
    if not shared.any(axis=1).all():
        return counts[rows].sum(axis=1)
    factors = size_factors(shared, np.ones((len(shared), 1)))
    return factors * shared.sum() / factors.sum()

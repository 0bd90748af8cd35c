"""Carries a projection to a table with other genes: from a whole transcriptome to a panel, or back."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from ...core.errors import InputError, listing
from ...core.runtime import Runtime
from ...data.genes import infer_measured
from ...data.tissue import Tissue
from .defaults import PanelDefaults
from .projection import Projection, mean_log

_MEASURED = "measured_"


class Carried(NamedTuple):
    """A fit's projection on another table's genes."""

    projection: Projection
    #: Directions × components: a root of the covariance of what the missing genes leave open.
    doubt: np.ndarray | None = None


def as_stored(sums: xr.DataArray) -> xr.DataArray:
    """Counts of all measured genes get a dimension of their own, to stand beside the genes that were used."""
    return sums.rename({name: f"{_MEASURED}{name}" for name in sums.coords})


def from_stored(sums: xr.DataArray) -> xr.DataArray:
    return sums.rename({name: str(name).removeprefix(_MEASURED) for name in sums.coords})


def on_shared_genes(tissue: Tissue, learnt: xr.Dataset, defaults: PanelDefaults) -> Tissue:
    """The tissue without the genes that the fit's table lacked, so that a total means the same in both."""
    if "group_counts" not in learnt:
        return tissue
    fitted = from_stored(learnt["group_counts"])
    columns, found = locate(fitted["gene"], tissue, tissue.is_gene, defaults.fewest_genes)
    # A table that was cut from a joined one has zeros for the genes of other panels.
    totals = np.stack([fitted.sum("group")[found], tissue.counts.margins.gene_totals[columns[found]]])
    return tissue.only_genes(np.isin(np.arange(len(tissue.genes)), columns[found][infer_measured(totals)[1]]))


def carry(
    learnt: xr.Dataset, tissue: Tissue, total: float, defaults: PanelDefaults, runtime: Runtime
) -> Carried:
    """`total` is a typical location's count of the genes that all of the tissue's sections measured."""
    has_groups = learnt.sizes.get("group", 0) > 1
    columns, found = locate(
        learnt["gene"], tissue, tissue.shared_genes, 0 if has_groups else defaults.fewest_genes
    )
    loadings = learnt["loading"].to_numpy()
    if not found.all():
        covered = (loadings[0, found] ** 2).sum() / (loadings[0] ** 2).sum()
        runtime.note(
            f"{np.count_nonzero(~found):,} of the fit's {len(found):,} genes are not in this table. "
            f"The others carry {covered:.0%} of the embedding."
        )
    coverage = 1.0
    if "group_counts" in learnt:
        groups = from_stored(learnt["group_counts"])
        located, is_shared = locate(groups["gene"], tissue, tissue.shared_genes, defaults.fewest_genes)
        if has_groups and not is_shared.all():
            return _kriged(learnt, groups, np.where(is_shared, located, -1), total, defaults)
        coverage -= float(groups[:, ~is_shared].sum() / groups.sum())
    if not found.all():
        # With no record of how genes vary together, the loadings stand in for it.
        inverse = np.linalg.pinv(loadings[:, found], rtol=defaults.least_singular_value)
        loadings = inverse.mT @ (loadings.mT @ loadings)
    shares = learnt["share"].to_numpy()[found] / coverage if "share" in learnt else None
    return Carried(Projection(columns[found], loadings, float(learnt["depth"]) * coverage, shares))


def locate(
    genes: xr.DataArray, tissue: Tissue, measured: np.ndarray, fewest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each of the fit's genes' column, and whether it is there."""
    columns = tissue.locate_genes(genes)
    found = (columns >= 0) & measured[columns]
    if found.sum() < min(fewest, len(found) / 2):
        raise InputError(
            f"Only {found.sum():,} of the fit's {len(found):,} genes are in this table, too few to apply it. "
            f"It lacks {listing(genes.to_numpy()[~found])}."
        )
    return columns, found


def _kriged(
    learnt: xr.Dataset, groups: xr.DataArray, columns: np.ndarray, total: float, defaults: PanelDefaults
) -> Carried:
    """Predict the missing genes' part of the scores from the others, by how they vary between the groups.

    `columns` has each measured gene's place in the table, or -1.
    """
    counts = groups.to_numpy().astype(np.float64)
    whole = counts.sum(axis=1, keepdims=True)
    shared = np.maximum(counts[:, columns >= 0].sum(axis=1, keepdims=True), 1)
    coverage = shared.sum() / whole.sum()
    depth = float(learnt["depth"] * coverage)
    loadings = np.zeros((learnt.sizes["scaling"], counts.shape[1], learnt.sizes["component"]), np.float32)
    used = groups.indexes["gene"].get_indexer(learnt["gene"].to_numpy())
    loadings[:, used] = learnt["loading"].to_numpy()
    gene_totals = counts.sum(axis=0) * (columns >= 0)
    ranked = np.lexsort([-gene_totals, ~np.isin(np.arange(len(columns)), used)])
    ranked = ranked[gene_totals[ranked] > 0]
    read = np.sort(ranked[: max(np.isin(ranked, used).sum(), defaults.enough_genes)])
    weights = whole / whole.sum()

    def deviations(means: np.ndarray) -> np.ndarray:
        logs = np.array([mean_log(row, depth / total) for row in means])
        return np.sqrt(weights) * (logs - weights.T @ logs)

    seen = deviations(total * counts[:, read] / shared)
    as_fitted = deviations(total / coverage * counts[:, used] / whole)
    missing = as_fitted @ loadings[:, used] - seen @ loadings[:, read]

    shares = gene_totals[read] / shared.sum()
    averaged = learnt.attrs["averaged"]
    noise = _noise(total * shares, depth / total, averaged, defaults.dispersion)
    left, lengths, right = np.linalg.svd(seen / noise, full_matrices=False)
    # The groups' own counting noise would make them seem told apart.
    floor = averaged * total / shared.sum() * (np.sqrt(len(counts)) + np.sqrt(len(read))) ** 2
    signal = np.maximum(lengths**2 - floor, 0)
    predicted = (right.T * np.sqrt(signal) / (1 + signal) / noise[:, None]) @ left.T @ missing
    doubt = missing[0] - (left * (1 - 1 / np.sqrt(1 + signal))) @ left.T @ missing[0]
    completed = (loadings[:, read] + predicted).astype(np.float32)
    return Carried(Projection(columns[read], completed, depth, shares), doubt)


def _noise(means: np.ndarray, factor: float, averaged: float, dispersion: float) -> np.ndarray:
    """The standard deviation of a normalised gene's mean over so many locations of one kind."""
    slope = (mean_log(1.1 * means, factor) - mean_log(means, factor)) / (0.1 * means)
    return np.sqrt((means + dispersion * means**2) / averaged) * slope

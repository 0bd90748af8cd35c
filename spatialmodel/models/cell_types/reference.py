"""Reads the types' mean profiles from a reference of labelled cells."""

import re

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from ...core.errors import InputError, listing
from ...core.runtime import Runtime
from ...data.gene_matching import match_genes
from ...data.genes import text_with_gaps, unique_names
from ...data.tissue import Tissue
from .defaults import CellTypeDefaults
from .expectations import Expectations
from .mixture import normalised


def from_reference(
    reference: Tissue,
    column: str,
    genes: xr.DataArray,
    totals: np.ndarray,
    defaults: CellTypeDefaults,
    runtime: Runtime,
) -> Expectations:
    """`totals` is the section's count of each of `genes`, and 0 for one that may not be used."""
    try:
        labels = _labels(reference, column, defaults, runtime)
        columns = _shared_genes(reference, genes, totals, defaults, runtime)
        summed, sizes = _summed(reference, labels, columns[columns >= 0], defaults)
    except InputError as error:
        cause = re.sub(r"\blayer=", "reference_layer=", str(error)).replace("--layer", "--reference-layer")
        raise InputError(f"The reference cannot be used. {cause}") from None
    counts = np.zeros((len(genes), len(sizes)))
    counts[columns >= 0] = summed
    is_known = counts.sum(axis=1) > 0
    rates = normalised(counts + 0.3 * is_known[:, None], axis=0)
    rates += defaults.smoothing * (normalised(counts, axis=0).mean(axis=1, keepdims=True) - rates)
    is_marker = _markers(rates, is_known, totals, defaults.n_markers)
    types = tuple(unique_names(labels.categories))
    return Expectations(types, rates, is_known, is_marker, sizes**defaults.size_power, counts)


def _labels(reference: Tissue, column: str, defaults: CellTypeDefaults, runtime: Runtime) -> pd.Categorical:
    """Each cell's type. Those of types with too few cells are missing."""
    if column not in reference.table.obs:
        raise InputError(f"Its obs has no column {column!r}. It has {listing(reference.table.obs, most=20)}.")
    labels = pd.Categorical(reference.table.obs[column]).remove_unused_categories()
    is_named = [bool(name.strip()) for name in text_with_gaps(labels.categories)]
    labels = labels.set_categories(labels.categories[is_named])
    numbers = labels.value_counts()
    if len(numbers) > defaults.max_types:
        raise InputError(f"obs[{column!r}] has {len(numbers):,} values, and so does not hold cell types.")
    if len(rare := numbers[numbers < defaults.min_cells]):
        named = ", ".join(f"{str(name)!r} has {number}" for name, number in rare.head(8).items())
        runtime.note(
            f"Types with fewer than {defaults.min_cells} cells in the reference were left out: {named}. "
            "Join them to a relative to keep their cells."
        )
    if len(numbers) - len(rare) < 2:
        raise InputError(
            f"obs[{column!r}] needs two types or more, of at least {defaults.min_cells} cells each."
        )
    return labels.set_categories(labels.categories[numbers.to_numpy() >= defaults.min_cells])


def _shared_genes(
    reference: Tissue, genes: xr.DataArray, totals: np.ndarray, defaults: CellTypeDefaults, runtime: Runtime
) -> np.ndarray:
    """The reference's column for each of the section's genes, or -1."""
    columns = match_genes(genes, reference.gene_labels)
    columns[totals == 0] = -1
    own, other = _species(genes), _species(reference.gene_labels)
    mismatch = f"The reference's genes are named as in {other}, and the section's as in {own}."
    differs = own is not None and other is not None and own != other
    if (n_shared := np.count_nonzero(columns >= 0)) < defaults.min_shared_genes:
        advice = "Is it of another species?" if differs else "Ids and symbols are matched if var has both."
        raise InputError(
            f"It shares {n_shared} genes with the section, and {defaults.min_shared_genes} are needed. "
            f"It has {listing(reference.genes, 3)}, and the section {listing(genes.to_numpy(), 3)}. "
            + f"{mismatch} " * differs
            + advice
        )
    if differs:
        runtime.note(
            f"{mismatch} If it is of another species, the types are less sure: "
            f"{n_shared:,} genes were matched by their symbols alone.",
            "doubt",
        )
    is_few = n_shared < max(defaults.few_shared_genes, 0.2 * len(reference.genes))
    if is_few and n_shared < 0.2 * np.count_nonzero(totals):
        runtime.note(f"The reference shares only {n_shared:,} genes with the section.", "doubt")
    return columns


def _species(genes: xr.DataArray) -> str | None:
    """ "human" or "mouse" by Ensembl's ids or else by the symbols' case. None if neither says."""
    step = max(1, len(genes) // 200)
    ids = pd.Index(genes.coords.get("gene_id", genes).to_numpy()[::step], object)
    symbols = pd.Index(genes.coords.get("gene_symbol", genes).to_numpy()[::step], object)
    for names, patterns in [
        (ids, (r"ENSG\d", r"ENSMUSG\d")),
        (symbols, ("[A-Z]{2,7}[^a-z]{0,5}$", "[A-Z][a-z]")),
    ]:
        for species, pattern in zip(("human", "mouse"), patterns, strict=True):
            if np.mean(names.str.match(pattern)) > 0.6:
                return species
    return None


def _summed(
    reference: Tissue, labels: pd.Categorical, columns: np.ndarray, defaults: CellTypeDefaults
) -> tuple[np.ndarray, np.ndarray]:
    """Genes × types, in which every cell of a type weighs the same, and the types' mean library sizes."""
    n_types = len(labels.categories)
    chosen = np.zeros(len(labels), bool)
    for code in range(n_types):
        rows = np.flatnonzero(labels.codes == code)
        chosen[rows[:: -(-len(rows) // defaults.max_cells)]] = True
    codes = labels.codes[chosen]
    summed = np.zeros((n_types, len(columns)))
    sizes = np.zeros(n_types)
    for span, block in reference.subset(chosen).counts.blocks():
        block = block[:, columns]
        totals = block.sum(axis=1)
        entries = 1 / totals.clip(1), (codes[span], np.arange(len(totals)))
        summed += (sp.csr_array(entries, (n_types, len(totals))) @ block).toarray()
        sizes += np.bincount(codes[span], totals, n_types)
    if not sizes.all():
        raise InputError(
            f"The cells of {listing(labels.categories[sizes == 0])} have none of the section's genes."
        )
    return normalised(summed).T * sizes, sizes / np.bincount(codes)


def _markers(rates: np.ndarray, is_known: np.ndarray, totals: np.ndarray, n_markers: int) -> np.ndarray:
    """Each type's genes with the largest fold change against the others, favouring those seen often."""
    known = np.flatnonzero(is_known)
    if len(known) <= n_markers * rates.shape[1]:
        return is_known
    own = rates[known]
    mean = own.mean(axis=1, keepdims=True)
    others = (own.sum(axis=1, keepdims=True) - own) / (own.shape[1] - 1)
    expected = own * np.sqrt(totals[known, None] / mean)
    score = np.log(own / others) * expected**0.25
    is_marker = np.zeros_like(is_known)
    is_marker[known[np.argpartition(-score, n_markers, axis=0)[:n_markers]]] = True
    return is_marker

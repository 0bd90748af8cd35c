"""Turns lists of markers into rough profiles, and chooses the built-in types that a section has."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import xarray as xr

from ...core.errors import InputError, NoData, listing
from ...core.runtime import Runtime
from ...data.cell_markers import built_in_types, find_markers
from .defaults import CellTypeDefaults
from .expectations import Expectations

#: With no more markers than this, their correlations cannot show that a type is absent.
_FEW_MARKERS = 3


class BuiltIn(NamedTuple):
    """The built-in types, as a section shows them."""

    #: Genes × types.
    markers: np.ndarray
    #: Whether the section bears a type out, and whether it is of the section's organ.
    is_evident: np.ndarray
    is_at_home: np.ndarray

    @classmethod
    def of(cls, sample: sp.csr_array, genes: xr.DataArray, defaults: CellTypeDefaults) -> "BuiltIn":
        totals = sample.sum(axis=0).astype(np.float64)
        member = _membership({name: own.markers for name, own in built_in_types().items()}, genes, totals)
        return cls(member, *_plausible(sample, member, totals, defaults))


def from_markers(
    markers: Mapping[str, Sequence[str]],
    genes: xr.DataArray,
    totals: np.ndarray,
    defaults: CellTypeDefaults,
    runtime: Runtime,
) -> Expectations:
    """`totals` is the section's count of each of `genes`, and 0 for one that may not be used."""
    if not isinstance(markers, Mapping):
        raise InputError(f"markers must map each type to its genes, and not be a {type(markers).__name__}.")
    member = _membership(markers, genes, totals)
    is_seen = member.any(axis=0)
    types = np.array(list(markers), object)
    unseen = f"The section has no counts of any marker of {listing(types[~is_seen])}."
    if is_seen.sum() < 2:
        raise InputError(
            f"{unseen} Two types are needed. Its genes are named like {listing(genes.to_numpy(), 3)}."
        )
    if not is_seen.all():
        runtime.note(f"{unseen} Those types were left out.")
    return _expectations(types[is_seen], member[:, is_seen].astype(float), defaults)


def from_built_in(
    sample: sp.csr_array, genes: xr.DataArray, totals: np.ndarray, defaults: CellTypeDefaults
) -> Expectations:
    """The built-in types whose markers the section bears out."""
    types = built_in_types()
    lists = {name: own.markers for name, own in types.items()}
    lists |= {f"lineage of {name}": own.lineage_genes for name, own in types.items()}
    member, of_lineage = np.hsplit(_membership(lists, genes, totals), 2)
    is_kept, _ = _plausible(sample, member, totals, defaults)
    if is_kept.sum() < 2:
        raise NoData(
            f"The table has {member.any(axis=1).sum()} of the built-in markers of human and mouse, and they "
            "do not show two cell types. Give a reference, or markers of your own."
        )
    levels = np.maximum(member, defaults.lineage_level * of_lineage)
    return _expectations(np.array(list(types), object)[is_kept], levels[:, is_kept], defaults)


def foreign_types(sample: sp.csr_array, genes: xr.DataArray, defaults: CellTypeDefaults) -> list[str]:
    """The built-in types that belong to other organs, and that the section does not bear out."""
    listed = BuiltIn.of(sample, genes, defaults)
    return list(compress(built_in_types(), ~listed.is_evident & ~listed.is_at_home))


def _membership(markers: Mapping[str, Sequence[str]], genes: xr.DataArray, totals: np.ndarray) -> np.ndarray:
    """Genes × types."""
    member = np.zeros((len(genes), len(markers)), bool)
    for column, rows in enumerate(find_markers(markers, genes).values()):
        member[rows, column] = totals[rows] > 0
    return member


def _expectations(types: np.ndarray, levels: np.ndarray, defaults: CellTypeDefaults) -> Expectations:
    is_marker = levels.sum(axis=1) > 0
    return Expectations(tuple(types), levels + defaults.off_level, is_marker, is_marker, np.ones(len(types)))


def _plausible(
    sample: sp.csr_array, member: np.ndarray, totals: np.ndarray, defaults: CellTypeDefaults
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the built-in types whose markers vary together, and the types of the organ that those show.

    One of another organ needs most of its markers to.
    """
    genes = np.flatnonzero(member.any(axis=1))
    member = member[genes]
    correlation = _correlation_with_types(sample, genes, member)
    least = max(defaults.least_correlation, 3 / np.sqrt(sample.shape[0]))
    best = correlation.max(axis=1, keepdims=True)
    supports = member & (correlation >= np.maximum(defaults.near_best * best, least))
    supports |= member & (
        totals[genes, None] > defaults.abundant * totals.sum() / np.maximum(np.count_nonzero(totals), 1)
    )

    organs = [set(own.organs) for own in built_in_types().values()]
    # Microglia share most of their markers with macrophages, and those are no sign of a brain.
    is_alien = np.array([[bool(own) and not (other and other <= own) for own in organs] for other in organs])
    telling = member & ~(member @ is_alien)
    n_telling, n_supporting = telling.sum(axis=0), (telling & supports).sum(axis=0)
    is_evident = n_supporting >= np.maximum(defaults.support_elsewhere * n_telling, _FEW_MARKERS)
    found = set().union(
        *(own for own, evident in zip(organs, is_evident, strict=True) if evident and len(own) == 1)
    )
    found = found or {"other"}
    homes = [set(own.organs or found) - set(own.rare_in) for own in built_in_types().values()]
    is_at_home = np.array([bool(home & found) for home in homes])

    n_markers = member.sum(axis=0)
    is_supported = supports.sum(axis=0) >= np.maximum(defaults.support_at_home * n_markers, 2)
    is_unclaimed = member & (member.sum(axis=1, keepdims=True) == 1) & (best < 0.3)
    is_untested = (n_markers <= _FEW_MARKERS) & is_unclaimed.any(axis=0)
    return is_evident | (is_at_home & (is_supported | is_untested)), is_at_home


def _correlation_with_types(sample: sp.csr_array, genes: np.ndarray, member: np.ndarray) -> np.ndarray:
    """Genes × types: the correlation of a gene's Pearson residuals with the type's other markers'."""
    depth = sample.sum(axis=1).clip(1)
    counts = sample[:, genes].toarray()
    expected = np.outer(depth / depth.sum(), counts.sum(axis=0)) + np.float32(1e-9)
    residuals = ((counts - expected) / np.sqrt(expected + expected**2 / 4)).clip(-5, 5)
    trend = np.linalg.qr(np.column_stack([np.ones_like(depth), np.log(depth)]))[0]
    residuals -= trend @ (trend.T @ residuals)
    residuals /= np.linalg.norm(residuals, axis=0).clip(1e-9)
    weights = member.astype(np.float32)
    covariance = residuals.T @ (residuals @ weights)
    variance = (weights * covariance).sum(axis=0) - weights * (2 * covariance - 1)
    has_others = weights.sum(axis=0) > weights
    return has_others * (covariance - weights) / np.sqrt(variance.clip(1e-6))

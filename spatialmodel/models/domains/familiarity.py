"""Finds the tissue that is like none of a fit's, by all its genes.

The embedding cannot: the genes that mark a new kind of tissue did not vary in the fit, and have no loadings.
So tiles of the tissue are compared with blends of the fit's landmarks, allowing each gene a batch effect.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import xarray as xr
from scipy.sparse.csgraph import connected_components

from ...core.runtime import by_rows, each
from ...data.counts import Counts
from ...data.gene_matching import match_genes
from ...profiles.molecular.batches import batch_effects
from ...spatial.patches import group_nearby, summing
from ...spatial.pooling import pool
from .defaults import FamiliarityDefaults, steps_of_width
from .embedding.alignment import nearest_blend
from .embedding.observations import Observations
from .kinship import kinship
from .profiles import Technique
from .zones import number_zones


class Tiles(NamedTuple):
    """Compact groups of sites."""

    #: 2 × tiles × genes: the counts of two halves of each tile's sites, whose noise is independent.
    halves: np.ndarray
    n_sites: np.ndarray
    touching: sp.csr_array

    def subset(self, rows: np.ndarray) -> "Tiles":
        return Tiles(self.halves[:, rows], self.n_sites[rows], self.touching[rows][:, rows])


class Familiar(NamedTuple):
    """How each site compares with a fit's tissue."""

    is_new: np.ndarray
    #: From 0 to 1: how far the fit's labels can be trusted in the site's batch.
    trust: np.ndarray
    #: For each batch: whether its genes' levels differ from the fit's as another patient's or platform's do.
    is_distant: np.ndarray


def sum_counts(technique: Technique, groups: np.ndarray, n_groups: int) -> xr.DataArray:
    """Groups × the genes that every section measured. `groups` has a code for each location."""
    assert technique.counts is not None
    assert technique.genes is not None
    totals = technique.counts.totals_by(groups, n_groups, technique.genes.to_numpy())
    return xr.DataArray(totals.astype(np.float32), technique.genes.coords, ("group", "gene"))


def compare(
    data: Observations,
    technique: Technique,
    batch: np.ndarray,
    fitted: xr.DataArray,
    limits: FamiliarityDefaults,
) -> Familiar:
    """Compare the sites with `fitted`, a result of `sum_counts`. `batch` has each site's."""
    assert technique.counts is not None
    columns, known = _telling_genes(technique, fitted, limits.n_genes)
    library_size = technique.counts.margins.gene_totals[columns].sum() / len(data)
    size = max(
        min(limits.counts_in_a_tile / library_size, len(data) / (batch.max() + 1) / limits.fewest_tiles),
        limits.sites_in_a_tile,
        len(data) * len(columns) / limits.most_entries,
    )
    tile = group_nearby(data.layout, np.arange(len(data)), size)
    tiles = _tiles(tile, data, technique.counts, columns)
    is_new = np.zeros(len(data), bool)
    trust = np.ones(len(data), np.float32)
    is_distant = np.zeros(batch.max() + 1, bool)
    for code in range(batch.max() + 1):
        sites = np.flatnonzero(batch == code)
        # So few sites show no kinship with any tissue, and are too few for a new area.
        if len(sites) < limits.smallest_area[0]:
            continue
        own = tiles.subset(np.unique(tile[sites]))
        sample = own.halves[:, :: -(-len(own.n_sites) // limits.most_tiles)]
        factors, is_distant[code], typical = _on_familiar_tissue(sample, known, limits)
        akin = kinship(sample.sum(axis=0), known, limits) if is_distant[code] else 1
        trust[sites] = np.clip(akin / limits.full_kinship, 0, 1)
        if akin < limits.least_kinship:
            is_new[sites] = True
        elif len(areas := _new_areas(own, _with_factors(known, factors), typical, limits)):
            profiles = np.vstack([areas, _profiles(known * factors, limits.depth)])
            likeliest = _likeliest(profiles, technique.counts, columns, data, sites, size, limits)
            is_new[sites] = _without_specks(likeliest < len(areas), data.graph[sites][:, sites], limits)
    return Familiar(is_new, trust, is_distant)


def _telling_genes(technique: Technique, fitted: xr.DataArray, n_genes: int) -> tuple[np.ndarray, np.ndarray]:
    """The shared genes that are high somewhere on either side: their columns, and the fit's counts."""
    assert technique.counts is not None
    assert technique.genes is not None
    places = match_genes(fitted["gene"], technique.genes["gene"])
    columns = technique.genes.to_numpy()[places[places >= 0]]
    known = fitted.to_numpy()[:, places >= 0].astype(np.float64)
    highest = (known / np.maximum(known.sum(axis=1, keepdims=True), 1)).max(axis=0)
    margins = technique.counts.margins
    # A gene of a small patch is rare, but has several counts wherever it has one.
    repeats = (margins.gene_totals - margins.gene_detections)[columns]
    chosen = np.union1d(*(np.argsort(-score, kind="stable")[:n_genes] for score in (repeats, highest)))
    return columns[chosen], known[known[:, chosen].any(axis=1)][:, chosen]


def _tiles(tile: np.ndarray, data: Observations, counts: Counts, columns: np.ndarray) -> Tiles:
    n_sites = np.bincount(tile)
    half = np.empty(len(tile), np.intp)
    half[np.argsort(tile, kind="stable")] = np.arange(len(tile)) % 2
    sums = counts.totals_by((half * len(n_sites) + tile)[data.site], 2 * len(n_sites), columns)
    members = summing(tile)
    return Tiles(sums.reshape(2, len(n_sites), -1), n_sites, members @ data.graph @ members.T)


def _profiles(counts: np.ndarray, depth: float) -> np.ndarray:
    totals = np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    return np.log2(1 + counts * (depth * counts.shape[-1] / totals))


def _with_factors(known: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The fit's counts as this batch would have given them, at the same depths."""
    return known * factors * (known.sum(axis=1) / (known @ factors))[:, None]


def _noise(counts: np.ndarray, depth: float) -> np.ndarray:
    """The squared length of each deep profile's Poisson noise."""
    factor = depth * counts.shape[1] / counts.sum(axis=1, keepdims=True)
    return (counts * (factor / ((1 + counts * factor) * np.log(2))) ** 2).sum(axis=1)


def _novelty(halves: np.ndarray, known: np.ndarray, depth: float) -> tuple[np.ndarray, np.ndarray]:
    """Each tile's squared distance from the nearest blend of `known`, free of noise, and that blend."""
    corners = _profiles(known, depth)
    weights = nearest_blend(_profiles(halves.sum(axis=0), depth), corners)
    blends = weights @ corners
    first, second = _profiles(halves, depth) - blends
    novelty = (first * second).sum(axis=1) - weights**2 @ _noise(known, depth)
    return np.where(halves.any(axis=2).all(axis=0), novelty, 0), blends


def _on_familiar_tissue(
    halves: np.ndarray, known: np.ndarray, limits: FamiliarityDefaults
) -> tuple[np.ndarray, bool, float]:
    """Each gene's batch effect, whether they are large, and a typical novelty that they leave.

    All are read from the tiles that are most like the fit's, since most of a section may be new.
    """
    counts = halves.sum(axis=0)
    depths = counts.sum(axis=1)
    factors = np.ones(known.shape[1])
    novelty, blends = _novelty(halves, known, limits.depth)
    is_plain = novelty <= _far(known, limits)
    # Where some tissue is the fit's as it stands, a batch effect must not grow to explain the rest.
    is_anchored = is_plain.mean() >= limits.plain_share
    for _ in range(limits.n_rounds):
        familiar = is_plain if is_anchored else novelty <= np.quantile(novelty, limits.familiar_share)
        shares = 2 ** blends[familiar] - 1
        expected = (depths[familiar] / shares.sum(axis=1)) @ shares / factors
        ratios, spread = batch_effects(counts[familiar].sum(axis=0), expected, known.sum(axis=0))
        factors = 2**ratios
        novelty, blends = _novelty(halves, _with_factors(known, factors), limits.depth)
    typical = max(np.quantile(novelty[is_plain] if is_anchored else novelty, limits.familiar_share), 0)
    # A few genes that differ far more than the rest may be a donor's own, or the markers of other tissue.
    mean = known.sum(axis=0)
    bound = limits.outlier * spread
    whole, clipped = _profiles(mean * 2 ** np.array([ratios, ratios.clip(-bound, bound)]), limits.depth)
    outlying = ((whole - clipped) ** 2).sum()
    is_distant = spread > limits.batch_effect or outlying > _far(known, limits)
    return factors, bool(is_distant), float(typical)


def _far(known: np.ndarray, limits: FamiliarityDefaults) -> float:
    """The squared distance from `known` at which new tissue begins."""
    return limits.novelty * float(_profiles(known, limits.depth).var(axis=0).sum())


def _new_areas(tiles: Tiles, known: np.ndarray, typical: float, limits: FamiliarityDefaults) -> np.ndarray:
    """A profile for each connected area of tiles that lies far from every blend of `known`."""
    least = _far(known, limits) + limits.times_typical * typical
    novelty = by_rows(
        lambda rows: _novelty(tiles.halves[:, rows], known, limits.depth)[0], len(tiles.n_sites), 2_048
    )
    odd = tiles.subset(np.flatnonzero(np.concatenate(novelty) > least))
    if not len(odd.n_sites):
        return np.empty((0, known.shape[1]))
    areas = summing(connected_components(odd.touching, directed=False)[1])
    sizes = areas @ odd.n_sites
    largest = np.argsort(-sizes, kind="stable")[: 4 * limits.most_areas]
    halves = np.stack([areas[largest] @ half for half in odd.halves])
    of_area, blends = _novelty(halves, known, limits.depth)
    smallest = np.clip(limits.smallest_share * tiles.n_sites.sum(), *limits.smallest_area)
    is_new = (of_area > limits.core * least) & (sizes[largest] >= smallest)
    # An area was found by its core, and its border lies nearer to the known tissue than halfway.
    cores = _profiles(halves.sum(axis=0), limits.depth)
    return (blends + limits.border * (cores - blends))[is_new][: limits.most_areas]


def _without_specks(is_new: np.ndarray, graph: sp.csr_array, limits: FamiliarityDefaults) -> np.ndarray:
    """A few cells of a new area's kind lie in many a known domain."""
    areas = number_zones(is_new, graph) + 1
    return is_new & (np.bincount(areas)[areas] >= limits.smallest_area[0])


def _likeliest(
    profiles: np.ndarray,
    counts: Counts,
    columns: np.ndarray,
    data: Observations,
    sites: np.ndarray,
    tile_size: float,
    limits: FamiliarityDefaults,
) -> np.ndarray:
    """For each of `sites`, the profile under which the counts around it are likeliest."""
    shares = 2**profiles - (1 - limits.pseudocount)
    logs = np.log(shares / shares.sum(axis=1, keepdims=True))
    logs = (logs - logs.mean(axis=0)).T.astype(np.float32)
    rows = np.flatnonzero(np.isin(data.site, sites))
    own = counts.subset(rows)

    def per_count(span: slice) -> np.ndarray:
        block = own.block(span)[:, columns]
        return block @ logs / np.maximum(block.sum(axis=1), 1)[:, None]

    by_row = np.vstack(each(per_count, own.spans))
    by_site = summing(np.searchsorted(sites, data.site[rows]), mean=True) @ by_row
    return pool(by_site, data.graph[sites][:, sites], steps_of_width(np.sqrt(tile_size / 2))).argmax(axis=1)

"""The level of a gene set at each location, as a smooth map with its uncertainty.

The level is the set's count over what genes of like abundance predict for it. Both are sums of counts, so
their ratio does not follow depth, as a mean of logarithms does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
import xarray as xr

from ...core.errors import InputError, listing
from ...core.interfaces import DataProfile, Model, View
from ...core.limits import require_memory
from ...core.runtime import Runtime
from ...data.library_sizes import PANEL_GENES, library_sizes, recorded_total, uncut
from ...data.tissue import Tissue
from ...profiles.geospatial import Geospatial
from ...spatial.patches import group_nearby, summing
from ...spatial.pooling import pool
from ..markers.composition import undecided, why_undecided
from .locality import neighbours_together


@dataclass(frozen=True)
class SignatureDefaults:
    """The constants of `Signature`."""

    #: Steps of averaging over neighbours, among which cross-validation chooses.
    poolings: tuple[float, ...] = (0.5, 1, 2, 4, 8, 16, 32, 64)
    #: Rare and abundant genes follow depth differently, so controls are matched in this many classes.
    abundance_classes: int = 10
    #: The fewest genes in a class, so that no one gene's own pattern shows through.
    class_size: int = 100
    #: On a panel, control genes are compared over patches of this many locations, at most so many.
    patch_size: int = 50
    most_patches: int = 128
    #: A control has a pattern of its own past these multiples of its noise and of the median one's pattern.
    over_noise: float = 3.0
    over_usual: float = 20.0
    #: Random probes times locations, for a smoother's weight on the location itself to about 2%.
    probe_values: int = 200_000


DEFAULTS = SignatureDefaults()


class SetCounts(NamedTuple):
    """Locations × sets: each set's weighted count, and what its control genes predict."""

    observed: np.ndarray
    expected: np.ndarray
    names: list[str]
    #: For each set, the genes that it lists and those that were scored.
    n_listed: np.ndarray
    n_genes: np.ndarray
    #: The genes of any set.
    genes: np.ndarray
    #: The sets whose rise or fall only a depth from outside the table could tell.
    is_undecided: np.ndarray


class _Patches(NamedTuple):
    """For each patch of nearby locations: its genes' totals, its number of locations, and its section."""

    totals: np.ndarray
    sizes: np.ndarray
    sections: np.ndarray


@dataclass(frozen=True)
class GeneSetCounts(DataProfile):
    """The counts of gene sets and of their controls, as `SetCounts`."""

    name: ClassVar[str] = "gene_set_counts"
    gene_sets: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def usable(self, tissue: Tissue) -> np.ndarray:
        return library_sizes(tissue) > 0

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[SetCounts]:
        tissue = uncut(tissue)
        totals = tissue.counts.margins.gene_totals * tissue.shared_genes
        depth = recorded_total(tissue)
        members = {}
        for name, genes in self.gene_sets.items():
            found = np.isin(np.arange(len(totals)), tissue.locate_genes(genes)) & (totals > 0)
            if found.any():
                members[name] = found
            if depth is None and found.sum() == np.count_nonzero(totals):
                raise InputError(
                    f"{name!r} holds every gene of the table, so nothing is left to compare with."
                )
        self._report_losses(members, tissue, runtime)

        require_memory(64.0 * len(members) * (len(tissue) + len(totals)), f"Scoring {len(members):,} sets")
        # A gene's weight gives its Poisson noise the same variance as any other's, so none takes over.
        weights = np.where(totals > 0, 1 / np.sqrt(totals.clip(1)), 0)
        in_sets = np.column_stack(list(members.values()))
        is_undecided = np.zeros(len(members), bool)
        if depth is None:
            controls = (totals > 0)[:, None] & ~in_sets
            if np.count_nonzero(totals) <= PANEL_GENES:
                patches = _patches(tissue, runtime)
                controls = np.column_stack([_steady(own, patches.totals) for own in controls.T])
                is_undecided = _undecided_sets(in_sets, patches, totals > 0)
            matched = [_matched(*sides, weights, totals) for sides in zip(in_sets.T, controls.T, strict=True)]
            sums = _weighted_sums(tissue, weights[:, None] * np.column_stack([in_sets, *matched]), runtime)
            observed, expected = np.hsplit(sums, 2)
        else:
            # The genes that were cut away say more about the depth than the few that are left.
            observed = _weighted_sums(tissue, weights[:, None] * in_sets, runtime)
            sizes = library_sizes(tissue)
            expected = np.outer(sizes / sizes.sum(), observed.sum(axis=0, dtype=float)).astype(np.float32)
        n_listed = np.array([len(self.gene_sets[name]) for name in members])
        n_genes = np.array([found.sum() for found in members.values()])
        used = tissue.genes.to_numpy(dtype=object)[in_sets.any(axis=1)]
        if is_undecided.any():
            subject = f"{listing(np.array(list(members))[is_undecided].tolist())} got no map"
            runtime.note(why_undecided(subject, "their totals in obs['total_counts']"))
        return View(SetCounts(observed, expected, list(members), n_listed, n_genes, used, is_undecided))

    def _report_losses(self, members: Mapping[str, np.ndarray], tissue: Tissue, runtime: Runtime) -> None:
        if not members:
            listed = [gene for genes in self.gene_sets.values() for gene in genes]
            raise InputError(
                f"None of the genes ({listing(listed, 3)}) has counts and was measured in every section. "
                f"Do they use the table's kind of name ({listing(tissue.genes, 3)})?"
            )
        kept = {name: members[name].sum() if name in members else 0 for name in self.gene_sets}
        short = [
            f"{name}: {kept[name]} of {len(genes)}"
            for name, genes in self.gene_sets.items()
            if kept[name] < len(genes)
        ]
        if short:
            runtime.note(
                f"Only genes with counts, which every section measured, were scored: {listing(short)}."
            )


@dataclass(frozen=True)
class Signature(Model):
    """Smooth maps of gene sets. `tl.signature` explains the settings."""

    name: ClassVar[str] = "signature"
    result_kind: ClassVar[str] = "signature"
    default_inference: ClassVar[Any] = "direct"
    default_key: ClassVar[str] = "signature"

    gene_sets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    pooling: float | None = None
    graph_key: str | None = None

    def __post_init__(self) -> None:
        if self.pooling is not None and not 0 < self.pooling < np.inf:
            raise InputError(f"pooling must be a positive number of steps, not {self.pooling!r}.")

    def profiles(self) -> Mapping[str, DataProfile]:
        return {"sets": GeneSetCounts(self.gene_sets), "geospatial": Geospatial(self.graph_key)}

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> tuple[SetCounts, sp.csr_array]:
        return views["sets"], views["geospatial"].graph

    def compute(self, problem: tuple[SetCounts, sp.csr_array], runtime: Runtime) -> xr.Dataset:
        """Smooth at each pooling, and keep for each set the map that cross-validates best."""
        counts, graph = problem
        order, graph = neighbours_together(graph)
        counts = counts._replace(observed=counts.observed[order], expected=counts.expected[order])
        n_probes = int(np.clip(DEFAULTS.probe_values // len(counts.observed), 1, 256))
        probes = runtime.rng.choice(np.array([-1, 1], np.float32), (len(counts.observed), n_probes))
        poolings = DEFAULTS.poolings if self.pooling is None else [self.pooling]
        maps = runtime.threads(_smoothed, poolings, counts, graph, probes, label="Signatures")
        best = next(maps)
        for other in maps:
            best = other.where(other["error"] < best["error"], best)
        return best.drop_vars("error").isel(location=np.argsort(order))

    def summarize(
        self, problem: tuple[SetCounts, sp.csr_array], result: xr.Dataset
    ) -> Mapping[str, xr.Dataset]:
        counts = problem[0]
        estimates = result.assign_coords(signature=np.array(counts.names, object))
        for name in "value", "sd":
            estimates[name] = estimates[name].where(xr.Variable("signature", ~counts.is_undecided))
        estimates["status"] = "signature", np.where(counts.is_undecided, "depth unknown", "ok").astype(object)
        if len(self.gene_sets) == 1:
            estimates = estimates.assign({name: estimates[name].variable[:, 0] for name in ("value", "sd")})
        estimates["n_listed"] = "signature", counts.n_listed
        estimates["n_genes"] = "signature", counts.n_genes
        estimates["used"] = xr.DataArray(np.ones(len(counts.genes), bool), {"gene": counts.genes})
        return {"estimates": estimates.assign_attrs(from_counts=True)}


def _weighted_sums(tissue: Tissue, weights: np.ndarray, runtime: Runtime) -> np.ndarray:
    weights = weights.astype(np.float32)
    counts = tissue.counts
    return np.vstack(list(runtime.threads(lambda span: counts.block(span) @ weights, counts.spans)))


def _patches(tissue: Tissue, runtime: Runtime) -> _Patches:
    layout = Geospatial().extract(tissue, runtime).value
    size = max(DEFAULTS.patch_size, len(tissue) / DEFAULTS.most_patches)
    patch = group_nearby(layout, tissue.counts.margins.location_totals, size)
    _, firsts, sizes = np.unique(patch, return_index=True, return_counts=True)
    sections = np.unique(layout.sections[firsts], return_inverse=True)[1]
    return _Patches(tissue.counts.totals_by(patch, len(sizes)), sizes, sections)


def _undecided_sets(in_sets: np.ndarray, patches: _Patches, scored: np.ndarray) -> np.ndarray:
    """Mark the sets most of whose genes are `undecided` between the deeper patches and the shallower."""
    logs = np.log((patches.totals[:, scored] + 0.5) / patches.sizes[:, None])
    logs -= (summing(patches.sections, mean=True) @ logs)[patches.sections]
    depth = np.median(logs, axis=1)
    middle = (depth.min() + depth.max()) / 2
    is_deep = depth > middle
    if not is_deep.any():
        return np.zeros(in_sets.shape[1], bool)
    changes = logs[is_deep].mean(axis=0) - logs[~is_deep].mean(axis=0)
    deepening = np.median(changes, keepdims=True)
    doubtful = undecided((changes - deepening)[:, None], np.ones((len(changes), 1), bool), deepening)[:, 0]
    return in_sets[scored][doubtful].sum(axis=0) > in_sets.sum(axis=0) / 2


def _steady(controls: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """Leave out the controls with a strong pattern of their own, which would show, inverted, in the set."""
    # The root of a count has the same noise at any level.
    roots = np.sqrt(patches[:, controls] + 3 / 8)
    level = roots.mean(axis=0)
    depth = np.median(roots / level, axis=1)
    for _ in range(4):  # The steadier half of the genes give the depth, and that shows which those are.
        level = depth @ roots / (depth @ depth)
        scatter = np.mean((roots / level - depth[:, None]) ** 2, axis=0)
        noise = 1 / (4 * level**2)
        steadier = scatter - noise <= np.median(scatter - noise)
        weights = np.minimum(level[steadier], 5) ** 2
        depth = np.average((roots / level)[:, steadier], axis=1, weights=weights)
    # Where many controls have a pattern, the median one is the noisiest of the others.
    usual = max(np.median(scatter - 2 * noise), 0)
    steady = controls.copy()
    steady[controls] = steadier | (scatter <= DEFAULTS.over_noise * noise + DEFAULTS.over_usual * usual)
    return steady


def _matched(
    members: np.ndarray, controls: np.ndarray, weights: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """By gene: the multiples of `weights` with which the controls predict the members' weighted sum."""
    n_classes = int(np.clip(controls.sum() // DEFAULTS.class_size, 1, DEFAULTS.abundance_classes))
    # Each class ends at a control gene, so that none is empty however many totals are tied.
    ends = np.unique(np.quantile(totals[controls], np.arange(1, n_classes + 1) / n_classes, method="lower"))
    classes = np.searchsorted(ends[:-1], totals)
    in_set, in_controls = (np.bincount(classes, weights * totals * side) for side in (members, controls))
    return controls * (in_set / in_controls)[classes]


def _smoothed(pooling: float, counts: SetCounts, graph: sp.csr_array, probes: np.ndarray) -> xr.Dataset:
    """The maps, their generalised cross-validation errors, and Wahba's Bayesian standard deviations."""
    n_sets = len(counts.names)
    pooled = pool(np.hstack([counts.observed, counts.expected, probes]), graph, pooling)
    observed, expected, echoes = np.hsplit(pooled, [n_sets, 2 * n_sets])
    own_weight = min(float((probes * echoes).mean()), 0.99)
    # A sliver of an average location keeps the ratio finite where no control has a count.
    floor = 1e-3 * own_weight * counts.expected.mean(axis=0)
    expected = expected.clip(0) + floor
    level = (observed.clip(0) + floor) / expected

    squares = ((counts.observed - level * counts.expected) ** 2).sum(axis=0, dtype=np.float64)
    # The variance of a count is taken to be proportional to its mean.
    dispersion = squares / (1 - own_weight) / counts.observed.sum(axis=0, dtype=np.float64)
    unit = dispersion * own_weight / expected
    by_location = ("location", "signature")
    return xr.Dataset(
        {
            "value": (by_location, level),
            "sd": (by_location, np.sqrt(unit * (level + unit)).astype(np.float32)),
            "pooling": ("signature", np.full(n_sets, float(pooling))),
            "error": ("signature", squares / (1 - own_weight) ** 2),
        }
    )

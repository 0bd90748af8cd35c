"""The level of a gene set at each location, as a smooth map with its uncertainty.

The level is the set's count over what genes of like abundance predict for it. Both are sums of counts, so
their ratio does not follow depth, as a mean of logarithms does.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
import xarray as xr

from ...core.errors import InputError, listing
from ...core.fit import Fit
from ...core.interfaces import DataProfile, Model, View
from ...core.limits import require_memory
from ...core.runtime import Runtime
from ...data.library_sizes import PANEL_GENES, library_sizes, numbers, recorded_total, uncut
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
    #: The depth that shows this is found in so many rounds. Genes above this root count weigh the same in it.
    depth_rounds: int = 4
    full_weight: float = 5.0
    #: Random probes times locations, for a smoother's weight on the location itself to about 2%.
    probe_values: int = 200_000
    most_probes: int = 256
    #: This share of an average location is added to both counts, for where no control has a count.
    pseudocount: float = 1e-3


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
    """The counts of gene sets and of their controls, as `SetCounts`.

    It learns each gene's total, and each set's members and controls. These fix the weights and the level 1.
    """

    name: ClassVar[str] = "gene_set_counts"
    gene_sets: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def usable(self, tissue: Tissue) -> np.ndarray:
        return library_sizes(tissue) > 0

    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[SetCounts]:
        tissue = uncut(tissue)
        if learnt is None:
            learnt = self._learn(tissue, runtime)
        columns = tissue.locate_genes(learnt["gene"])
        found = (columns >= 0) & tissue.shared_genes[columns]
        own = learnt.isel(gene=found)
        own = own.isel(signature=own["member"].any("gene").to_numpy())
        names = own["signature"].to_numpy().tolist()

        def on_columns(name: str) -> np.ndarray:
            values = np.zeros((len(tissue.genes), *own[name].shape[1:]), own[name].dtype)
            values[columns[found]] = own[name].to_numpy()
            return values

        totals, in_sets, controls = map(on_columns, ("total", "member", "control"))
        n_genes = in_sets.sum(axis=0)
        self._report_losses(dict(zip(names, n_genes, strict=True)), tissue, runtime)
        # A gene's weight gives its Poisson noise the same variance as any other's, so none takes over.
        weights = np.where(totals > 0, 1 / np.sqrt(totals.clip(1)), 0)
        if (depth := learnt.attrs.get("depth_column")) is None:
            if not controls.any(axis=0).all():
                raise InputError("The table has none of the fit's control genes to compare a set with.")
            matched = [_matched(*sides, weights, totals) for sides in zip(in_sets.T, controls.T, strict=True)]
            sums = _weighted_sums(tissue, weights[:, None] * np.column_stack([in_sets, *matched]), runtime)
            observed, expected = np.hsplit(sums, 2)
        elif depth in tissue.table.obs:
            # The genes that were cut away say more about the depth than the few that are left.
            observed = _weighted_sums(tissue, weights[:, None] * in_sets, runtime)
            shares = numbers(tissue, depth) / learnt.attrs["total_depth"]
            expected = np.outer(shares, (weights * totals) @ in_sets).astype(np.float32)
        else:
            raise InputError(
                f"The fit took each location's depth from obs[{depth!r}], which this table lacks."
            )
        n_listed = np.array([len(self.gene_sets[name]) for name in names])
        used = tissue.genes.to_numpy(dtype=object)[in_sets.any(axis=1)]
        is_undecided = own["is_undecided"].to_numpy()
        if is_undecided.any():
            subject = f"{listing(np.array(names)[is_undecided].tolist())} got no map"
            runtime.note(why_undecided(subject, "their totals in obs['total_counts']"))
        return View(SetCounts(observed, expected, names, n_listed, n_genes, used, is_undecided), learnt)

    def _learn(self, tissue: Tissue, runtime: Runtime) -> xr.Dataset:
        totals = tissue.counts.margins.gene_totals * tissue.shared_genes
        scored = totals > 0
        depth = recorded_total(tissue)
        members = {}
        for name, genes in self.gene_sets.items():
            found = np.isin(np.arange(len(totals)), tissue.locate_genes(genes)) & scored
            if found.any():
                members[name] = found
            if depth is None and found.sum() == scored.sum():
                raise InputError(
                    f"{name!r} holds every gene of the table, so nothing is left to compare with."
                )
        self._report_losses({name: found.sum() for name, found in members.items()}, tissue, runtime)

        require_memory(64.0 * len(members) * (len(tissue) + len(totals)), f"Scoring {len(members):,} sets")
        in_sets = np.column_stack(list(members.values()))
        controls = scored[:, None] & ~in_sets
        is_undecided = np.zeros(len(members), bool)
        if depth is None and scored.sum() <= PANEL_GENES:
            patches = _patches(tissue, runtime)
            controls = np.column_stack([_steady(own, patches.totals) for own in controls.T])
            is_undecided = _undecided_sets(in_sets, patches, scored)
        variables = {
            "total": ("gene", totals),
            "member": (("gene", "signature"), in_sets),
            "control": (("gene", "signature"), controls),
            "is_undecided": ("signature", is_undecided),
        }
        learnt = xr.Dataset(variables, tissue.gene_labels.coords).isel(gene=scored)
        if depth is not None:
            learnt.attrs = {"depth_column": depth, "total_depth": float(numbers(tissue, depth).sum())}
        return learnt.assign_coords(signature=np.array(list(members), object))

    def _report_losses(self, n_genes: Mapping[str, int], tissue: Tissue, runtime: Runtime) -> None:
        if not n_genes:
            listed = [gene for genes in self.gene_sets.values() for gene in genes]
            raise InputError(
                f"None of the genes ({listing(listed, 3)}) has counts and was measured in every section. "
                f"Do they use the table's kind of name ({listing(tissue.genes, 3)})?"
            )
        kept = {name: n_genes.get(name, 0) for name in self.gene_sets}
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
        """Each set gets the pooling that cross-validates best."""
        poolings = DEFAULTS.poolings if self.pooling is None else [self.pooling]
        return _best_maps(*problem, poolings, lambda maps: maps["error"], runtime)

    def transfer(self, views: Mapping[str, Any], fit: Fit, runtime: Runtime) -> Mapping[str, xr.Dataset]:
        """Map the sets with the fit's weights, controls, pooling and dispersion. 1 is the fit's average."""
        if "smoothing" not in fit.tree.children:
            raise InputError("This fit was saved without its genes' weights. Run sm.tl.signature again.")
        problem = self.prepare(views, runtime)
        fitted = fit["smoothing"].sel(signature=problem[0].names).drop_vars("signature")
        poolings = np.unique(fitted["pooling"]).tolist()
        maps = _best_maps(*problem, poolings, lambda own: abs(own["pooling"] - fitted["pooling"]), runtime)
        return self.summarize(problem, maps.assign(dispersion=fitted["dispersion"]))

    def summarize(
        self, problem: tuple[SetCounts, sp.csr_array], result: xr.Dataset
    ) -> Mapping[str, xr.Dataset]:
        counts = problem[0]
        result = result.assign_coords(signature=np.array(counts.names, object))
        # Wahba's Bayesian standard deviation, for counts whose variance is proportional to their mean.
        unit = result["leverage"] * result["dispersion"]
        sd = np.sqrt(unit * (result["value"] + unit)).astype(np.float32)
        estimates = xr.Dataset({"value": result["value"], "sd": sd, "pooling": result["pooling"]})
        for name in "value", "sd":
            estimates[name] = estimates[name].where(xr.Variable("signature", ~counts.is_undecided))
        estimates["status"] = "signature", np.where(counts.is_undecided, "depth unknown", "ok").astype(object)
        if len(self.gene_sets) == 1:
            estimates = estimates.assign({name: estimates[name].variable[:, 0] for name in ("value", "sd")})
        estimates["n_listed"] = "signature", counts.n_listed
        estimates["n_genes"] = "signature", counts.n_genes
        estimates["used"] = xr.DataArray(np.ones(len(counts.genes), bool), {"gene": counts.genes})
        return {
            "estimates": estimates.assign_attrs(from_counts=True),
            "smoothing": result[["pooling", "dispersion"]],
        }


def _best_maps(
    counts: SetCounts,
    graph: sp.csr_array,
    poolings: Sequence[float],
    loss: Callable[[xr.Dataset], xr.DataArray],
    runtime: Runtime,
) -> xr.Dataset:
    """Smooth at each pooling, and keep for each set the map with the least loss."""
    order, graph = neighbours_together(graph)
    counts = counts._replace(observed=counts.observed[order], expected=counts.expected[order])
    n_probes = int(np.clip(DEFAULTS.probe_values // len(counts.observed), 1, DEFAULTS.most_probes))
    probes = runtime.rng.choice(np.array([-1, 1], np.float32), (len(counts.observed), n_probes))
    maps = runtime.threads(_smoothed, poolings, counts, graph, probes, label="Signatures")
    best = next(maps)
    for other in maps:
        best = other.where(loss(other) < loss(best), best)
    return best.isel(location=np.argsort(order))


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
    # The steadier half of the genes give the depth, and that shows which those are.
    for _ in range(DEFAULTS.depth_rounds):
        level = depth @ roots / (depth @ depth)
        scatter = np.mean((roots / level - depth[:, None]) ** 2, axis=0)
        noise = 1 / (4 * level**2)
        steadier = scatter - noise <= np.median(scatter - noise)
        weights = np.minimum(level[steadier], DEFAULTS.full_weight) ** 2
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
    """The maps, their generalised cross-validation errors, and what their standard deviations need."""
    n_sets = len(counts.names)
    pooled = pool(np.hstack([counts.observed, counts.expected, probes]), graph, pooling)
    observed, expected, echoes = np.hsplit(pooled, [n_sets, 2 * n_sets])
    own_weight = min(float((probes * echoes).mean()), 0.99)
    floor = DEFAULTS.pseudocount * own_weight * counts.expected.mean(axis=0).clip(1e-12)
    expected = expected.clip(0) + floor
    level = (observed.clip(0) + floor) / expected

    squares = ((counts.observed - level * counts.expected) ** 2).sum(axis=0, dtype=np.float64)
    # In a transfer a set may have no count.
    dispersion = squares / (1 - own_weight) / counts.observed.sum(axis=0, dtype=np.float64).clip(1e-12)
    by_location = ("location", "signature")
    return xr.Dataset(
        {
            "value": (by_location, level),
            "leverage": (by_location, own_weight / expected),
            "dispersion": ("signature", dispersion),
            "pooling": ("signature", np.full(n_sets, float(pooling))),
            "error": ("signature", squares / (1 - own_weight) ** 2),
        }
    )

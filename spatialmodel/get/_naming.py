"""Puts the informative genes first, and names a list of such genes by the cell types that they mark."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.stats import hypergeom

from ..data.cell_markers import built_in_types, find_markers
from ..data.tissue import Tissue
from ..models.modules.kind import MEMBER


@dataclass(frozen=True)
class NamingDefaults:
    """What a name needs. A wrong name is worse than none, so each of these errs towards none."""

    #: A raised gene is a marker below this adjusted p-value.
    alpha: float = 0.05
    #: A type needs this many of its markers among so many leading genes, and one among the very first.
    fewest_markers: int = 3
    n_leading: int = 30
    n_first: int = 10
    #: Chance must put them that far ahead more rarely than this.
    most_pvalue: float = 2e-5
    #: Only markers that are raised twofold count, and by this share of their highest log fold change in any
    #: group. A domain beside a type's own has its genes too, but less raised.
    least_log2_fold_change: float = 1.0
    least_share_of_highest: float = 0.5
    #: A second type is named too if its other genes give this share of the first one's log p-value.
    second_type: float = 0.5
    #: The genes that a name shows for each type.
    n_shown: int = 2
    #: A module's genes are compared where its map is this many standard deviations high.
    high_map: float = 3.0
    #: Their detection there counts with this power: more lets housekeeping genes lead, and less rare ones.
    detection_power: float = 0.25


DEFAULTS = NamingDefaults()


def marker_order(estimates: xr.Dataset, tissue: Tissue) -> np.ndarray:
    """Genes × contrasts: the positions of the markers, then of other raised genes by p, then of the rest.

    A marker leads by the lower end of its interval times the share of the group's locations that show it.
    Technical genes come after the other markers.
    """
    statistic, pvalue, padj = (estimates[name].to_numpy() for name in ("statistic", "pvalue", "padj"))
    keys = [-statistic, np.where(statistic > 0, pvalue, 2)]
    if "lower" in estimates and "share_inside" in estimates:
        is_marker = (padj < DEFAULTS.alpha) & (statistic > 0)
        score = (estimates["lower"] * estimates["share_inside"]).to_numpy()
        is_technical = (tissue.gene_classes != "")[:, None]
        keys += [np.where(is_marker, -score, 0), np.where(is_marker, is_technical, 2)]
    return np.lexsort(keys, axis=0)


def module_scores(estimates: xr.Dataset) -> np.ndarray:
    """Genes × modules: each member's log fold change where the map is high, weighted by its detection there.

    Loadings grow with the root of a gene's mean, so housekeeping genes would lead. Results that were stored
    without the means get those all the same. Other genes than members get 0.
    """
    loading = np.where(estimates["pip"] > MEMBER, estimates["loading"], 0)
    if "mean" not in estimates:
        return loading
    mean = estimates["mean"].fillna(1).to_numpy().clip(1e-9)[:, None]
    rise = DEFAULTS.high_map * np.abs(loading) / np.sqrt(mean)
    return np.sign(loading) * np.log1p(rise) * (-np.expm1(-mean * (1 + rise))) ** DEFAULTS.detection_power


class Name(NamedTuple):
    name: str
    #: The types in the name, and the p-value of the first one's markers.
    cell_types: str = ""
    pvalue: float = np.nan


class _Evidence(NamedTuple):
    pvalue: float
    cell_type: str
    genes: np.ndarray


class Namer(NamedTuple):
    """A table's symbols, and the positions of each built-in type's markers among them."""

    symbols: np.ndarray
    markers: dict[str, np.ndarray]

    @classmethod
    def of(cls, tissue: Tissue) -> "Namer":
        listed = {name: own.markers for name, own in built_in_types().items()}
        return cls(tissue.symbols.to_numpy(object), find_markers(listed, tissue.gene_labels))

    def name(self, leading: np.ndarray, tested: np.ndarray, counts: np.ndarray | None = None) -> Name:
        """`leading` has the positions of significant genes in their order.

        The masks mark the genes that could have been among them, and those whose rise `counts` for a type.
        """
        leading = leading[: DEFAULTS.n_leading]
        counts = tested if counts is None else counts
        first = self._best(leading, tested, counts)
        if first is None:
            return Name(" ".join(f"{gene}+" for gene in self.symbols[leading[: DEFAULTS.n_shown]]))
        others = counts.copy()
        others[self.markers[first.cell_type]] = False
        second = self._best(leading, tested, others)
        found = [first, second] if second and second.pvalue <= first.pvalue**DEFAULTS.second_type else [first]
        names = (
            f"{own.cell_type} ({', '.join(self.symbols[own.genes[: DEFAULTS.n_shown]])})" for own in found
        )
        return Name(" and ".join(names), " and ".join(own.cell_type for own in found), first.pvalue)

    def _best(self, leading: np.ndarray, tested: np.ndarray, counts: np.ndarray) -> _Evidence | None:
        return min(self._candidates(leading, tested, counts), key=lambda own: own.pvalue, default=None)

    def _candidates(self, leading: np.ndarray, tested: np.ndarray, counts: np.ndarray) -> Iterable[_Evidence]:
        """The p-value is the least hypergeometric one over the list's beginnings."""
        for cell_type, markers in self.markers.items():
            ranks = np.flatnonzero(np.isin(leading, markers) & counts[leading])
            if len(ranks) >= DEFAULTS.fewest_markers and ranks[0] < DEFAULTS.n_first:
                tails = hypergeom.sf(np.arange(len(ranks)), tested.sum(), tested[markers].sum(), ranks + 1)
                if (pvalue := tails[DEFAULTS.fewest_markers - 1 :].min()) < DEFAULTS.most_pvalue:
                    yield _Evidence(pvalue, cell_type, leading[ranks])


def marker_names(estimates: xr.Dataset, tissue: Tissue, order: np.ndarray) -> list[Name]:
    """A name for each contrast. `order` is that of `marker_order`."""
    padj, effect = (estimates[name].to_numpy() for name in ("padj", "log2_fold_change"))
    is_marker = (padj < DEFAULTS.alpha) & (effect > 0)
    # More of a type's genes than one other group has may still be very few.
    is_against_rest = estimates["reference"].to_numpy() == "rest"
    highest = np.max(effect, axis=1, where=is_marker & is_against_rest, initial=0, keepdims=True)
    least = np.maximum(DEFAULTS.least_log2_fold_change, DEFAULTS.least_share_of_highest * highest)
    is_strong = (effect >= least) & is_against_rest
    namer = Namer.of(tissue)
    return [
        namer.name(own[is_marker[own, k]], np.isfinite(padj[:, k]), is_strong[:, k])
        for k, own in enumerate(order.T)
    ]


def module_order(estimates: xr.Dataset, tissue: Tissue) -> list[np.ndarray]:
    """For each module, the positions of its members, the informative ones first.

    Technical genes come last, but in a module that is technical itself.
    """
    is_technical = tissue.gene_classes != ""
    return [
        (order := np.lexsort((-np.abs(score), is_technical & ~own)))[score[order] != 0]
        for score, own in zip(module_scores(estimates).T, _are_technical(estimates), strict=True)
    ]


def module_names(estimates: xr.Dataset, tissue: Tissue, orders: list[np.ndarray]) -> list[Name]:
    """A name for each module, from the genes that rise with its map. A technical one gets no type."""
    namer = Namer.of(tissue)
    by_module = orders, estimates["loading"].to_numpy().T, _are_technical(estimates)
    return [
        namer.name(order[loading[order] > 0], np.isfinite(loading), np.full(len(loading), not is_technical))
        for order, loading, is_technical in zip(*by_module, strict=True)
    ]


def _are_technical(estimates: xr.Dataset) -> np.ndarray:
    statuses = estimates["status"].to_numpy() if "status" in estimates else [""] * estimates.sizes["module"]
    return np.array([status.startswith("technical") for status in statuses], bool)

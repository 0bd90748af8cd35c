"""Rules for choosing the number of domains."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...core.component import Component
from .defaults import Defaults
from .priors import Sites


@dataclass(frozen=True)
class Candidates:
    """What the search found for each number of domains K, from 1 to well past the largest in `n_domains`."""

    #: The numbers to choose from, ascending.
    n_domains: np.ndarray
    #: The graph, coordinates, embedding and composition of the sites that were searched.
    sites: Sites
    #: By K: independent searches × sites, with labels from 0 to below K.
    partitions: Mapping[int, np.ndarray]
    #: By K: the share of the covariance between neighbours that those partitions explain.
    explained: Mapping[int, float]
    #: For each of `n_domains`: the integrated completed likelihood. Lower is better.
    icl: np.ndarray
    #: For each of `n_domains`: the mean adjusted Rand index between the searches.
    stability: np.ndarray
    #: The number of domains that are well separated from all others.
    n_separated: int
    #: Whether the tissue is smoother than it is when shuffled.
    is_spatial: bool
    #: Given K: whether so many domains, none well separated, only slice a gradient. It takes another fit.
    is_gradient: Callable[[int], bool]
    #: The constants of the fit's preset.
    defaults: Defaults


class Criterion(Component):
    """A rule for choosing the number of domains. The search then refines the number that scores highest."""

    kind: ClassVar[str] = "criterion"

    @abstractmethod
    def score(self, candidates: Candidates) -> np.ndarray:
        """A finite number for each of `candidates.n_domains`. Of equal scores, the fewer domains win."""


@dataclass(frozen=True)
class SlopeHeuristic(Criterion):
    """The share of the neighbours' covariance that the domains explain, less a penalty for each.

    Neighbours share noise, so one more domain always explains something, and the ICL keeps falling.
    A domain counts if it is well separated from all others, however small it is. Beyond those, each must
    explain several times what one does where there are far too many (Birgé and Massart 2007).
    """

    name: ClassVar[str] = "slope_heuristic"

    def score(self, candidates: Candidates) -> np.ndarray:
        explained = np.array(list(candidates.explained.values()))
        score = np.maximum.accumulate(explained) - np.cumsum(_penalties(explained, candidates))
        if not candidates.is_spatial or candidates.is_gradient(int(score.argmax()) + 1):
            score = -candidates.defaults.least_gain * np.arange(len(score))
        return score[candidates.n_domains - 1]


def _penalties(explained: np.ndarray, candidates: Candidates) -> np.ndarray:
    """What the first domain, the second, ... must add to `explained`."""
    defaults = candidates.defaults
    selection = defaults.selection
    ks = np.arange(1, len(explained) + 1)
    surplus = ks >= int(selection.surplus_from * ks[-1])
    slope = np.polyfit(ks[surplus], explained[surplus], 1)[0] if surplus.sum() > 1 else 1
    # On a small section, even a domain of noise fits a share of the sites.
    noise = defaults.sites_of_noise / len(candidates.sites.coordinates)
    least = defaults.least_gain * np.sqrt(selection.typical_domains / ks) + noise
    penalties = np.maximum(defaults.surplus_factor * slope, least)
    # The first cut follows the strongest of the genes' own smooth patterns, even where they share none.
    penalties[1:2] += defaults.least_gain
    penalties[: candidates.n_separated] = -selection.separated_reward
    penalties[0] = 0
    return penalties

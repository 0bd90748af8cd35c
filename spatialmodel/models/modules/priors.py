"""Priors on one module's loadings, which decide what genes belong to it."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import logit

from ...core.component import Component
from ...core.errors import InputError
from .defaults import SLAB


class Loadings(NamedTuple):
    """The posterior of one module's loadings, gene by gene."""

    mean: np.ndarray
    variance: np.ndarray
    #: The probability that each gene belongs to the module.
    pip: np.ndarray
    #: KL(posterior ‖ prior), summed over the genes: the module's cost in the ELBO.
    divergence: float
    #: Whatever the prior learnt and wants back at the next update.
    state: Any = None


class LoadingPrior(Component):
    """Turns noisy estimates of one module's loadings into their posterior."""

    kind: ClassVar[str] = "loading_prior"

    @abstractmethod
    def posterior(self, estimate: np.ndarray, precision: np.ndarray, state: Any = None) -> Loadings:
        """Condition on `estimate` ~ Normal(loadings, 1 / `precision`), independently for each gene.

        `state` is that of the module's previous posterior, or None. The loadings have no fixed scale, so
        the prior should learn one.
        """


@dataclass(frozen=True)
class SpikeAndSlab(LoadingPrior):
    """π · Normal(0, v) + (1 − π) · Normal(0, spike² · v), with π and v learnt for each module.

    Parameters
    ----------
    spike
        The size of a negligible loading, relative to a member's. With 0, enough locations make a member
        of any gene, however slight its effect.
    """

    name: ClassVar[str] = "spike_and_slab"
    spike: float = 0.04

    def __post_init__(self) -> None:
        if not (isinstance(self.spike, int | float) and 0 <= self.spike < 1):
            raise InputError(f"spike must be at least 0 and below 1, not {self.spike!r}.")

    def posterior(self, estimate: np.ndarray, precision: np.ndarray, state: Any = None) -> Loadings:
        return _two_normals(estimate, precision, state, self.spike, largest_share=SLAB.largest_share)


@dataclass(frozen=True)
class HierarchicalSpikeAndSlab(LoadingPrior):
    """STModule's prior: a gene is in the slab with probability ψ·φ, and is otherwise exactly 0.

    ψ ~ Beta(0, 0) and φ ~ Bernoulli(ρ) belong to the gene, and ρ ~ Beta(1, 1) to the module. ψ and φ are
    summed out exactly; ρ and the slab's variance are learnt.
    """

    name: ClassVar[str] = "hierarchical"

    def posterior(self, estimate: np.ndarray, precision: np.ndarray, state: Any = None) -> Loadings:
        # Since E[ψ] = 1/2, a gene is in the slab with probability ρ/2.
        return _two_normals(estimate, precision, state, 0.0, largest_share=0.5)


def _two_normals(
    estimate: np.ndarray, precision: np.ndarray, state: Any, spike: float, largest_share: float
) -> Loadings:
    """Take a few fixed-point steps in the slab's share and variance, and keep the one with most evidence."""
    n = len(estimate)
    squares = estimate**2
    squared_z = squares * precision
    tiny = 1e-6 / precision.max()
    # Any wider, and the spike could hold every gene of a list that is all members.
    widest = max(float(squares.max()), tiny)
    share, slab = state or (
        SLAB.first_share,
        max(float(squares @ squares / (squares.sum() + tiny)) / 3, tiny),
    )
    rounds = []
    for remaining in reversed(range(SLAB.rounds if state else SLAB.first_rounds)):
        # The share of an estimate's variance that is noise, in the slab and in the spike.
        noise = 1 / (1 + np.outer([slab, slab * spike**2], precision))
        shrink = 1 - noise
        in_slab, in_spike = 0.5 * (shrink * squared_z + np.log(noise))
        log_odds = in_slab - in_spike + logit(share)
        # A fifth of the time of `expit`, and this is the fit's innermost loop.
        pip = 1 / (1 + np.exp(np.minimum(-log_odds, 700)))
        log_total = np.maximum(log_odds, 0) - np.log(np.maximum(pip, 1 - pip))
        evidence = (in_spike + log_total).sum() + n * np.log1p(-share)
        weight = shrink * [pip, 1 - pip]
        rounds.append((evidence, pip, weight, shrink, (share, slab)))
        if remaining:
            share = min(max(float(pip.sum()), SLAB.fewest_members) / n, largest_share)
            slab *= float(((weight * noise) @ squared_z).sum() / max(weight.sum(), 1e-300))
            slab = min(max(slab, tiny), widest)
    evidence, pip, weight, shrink, state = max(rounds, key=lambda entry: entry[0])
    kept = weight[0] + weight[1]
    mean = kept * estimate
    variance = kept / precision + pip * (1 - pip) * (shrink[0] - shrink[1]) ** 2 * squares
    expected = precision @ (estimate * mean - 0.5 * (mean**2 + variance))
    return Loadings(mean, variance, pip, float(expected - evidence), state)

"""A whole model with its own profile, which the built-in `Gibbs` runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
import xarray as xr
from scipy.special import expit

import spatialmodel as sm


@dataclass(frozen=True)
class SignatureScore(sm.DataProfile):
    """The log share of each location's counts that come from a set of genes, standardised."""

    name: ClassVar[str] = "signature_score"
    genes: Sequence[str]

    def usable(self, tissue: sm.Tissue) -> np.ndarray:
        return tissue.counts.margins.location_totals > 0

    def extract(self, tissue: sm.Tissue, runtime: sm.Runtime, learnt: xr.Dataset | None = None) -> sm.View:
        found = np.flatnonzero(tissue.genes.isin(self.genes))
        if len(found) == 0:
            raise sm.InputError("The table has none of the signature's genes.")
        if len(found) < len(set(self.genes)):
            runtime.note(f"The table has only {len(found)} of the signature's {len(set(self.genes))} genes.")
        counts = tissue.counts.select(genes=found).sum(axis=1)
        score = np.log((counts + 0.5) / (tissue.counts.margins.location_totals + 1))
        return sm.View((score - score.mean()) / (score.std() or 1))


class Problem(NamedTuple):
    score: np.ndarray
    #: Sets of locations of which no two are neighbours, each with its rows of the graph.
    blocks: list[tuple[np.ndarray, sp.csr_array]]


class State(NamedTuple):
    hot: np.ndarray
    means: np.ndarray
    variance: float


@dataclass(frozen=True)
class Hotspots(sm.Model):
    """Where is a gene signature switched on? A hidden Ising model with two levels of its score.

    scoreᵢ ~ Normal(μ[hotᵢ], σ²), with μ ~ Normal(∓1, 1) and σ² ~ InverseGamma(1, 1). The model always splits
    the tissue in two, so check that the stored `means` differ.

    Parameters
    ----------
    genes
        The signature.
    strength
        The reward for each pair of neighbours in the same state.
    """

    name: ClassVar[str] = "hotspots"
    genes: Sequence[str]
    strength: float = 0.6

    def profiles(self) -> Mapping[str, sm.DataProfile]:
        return {"score": SignatureScore(self.genes), "layout": sm.profiles.Geospatial()}

    def prepare(self, views: Mapping[str, Any], runtime: sm.Runtime) -> Problem:
        graph = views["layout"].graph
        blocks = []
        waiting = 1 + runtime.rng.permutation(graph.shape[0])
        while waiting.any():  # Those that outrank all their waiting neighbours can be drawn together.
            rows = np.flatnonzero(waiting > (graph * waiting).max(axis=1).toarray().ravel())
            blocks.append((rows, graph[rows]))
            waiting[rows] = 0
        return Problem(views["score"], blocks)

    def initialize(self, problem: Problem, rng: np.random.Generator) -> State:
        return State(problem.score > rng.uniform(0, 0.5), np.array([-1.0, 1.0]), 1.0)

    def sweep(self, problem: Problem, state: State, rng: np.random.Generator) -> State:
        score = problem.score
        hot = state.hot.astype(int)
        precision = 1 + np.bincount(hot, minlength=2) / state.variance
        centre = (np.array([-1, 1]) + np.bincount(hot, score, 2) / state.variance) / precision
        means = rng.normal(centre, precision**-0.5)
        variance = (1 + np.sum((score - means[hot]) ** 2) / 2) / rng.gamma(1 + len(score) / 2)
        evidence = ((score - means[0]) ** 2 - (score - means[1]) ** 2) / (2 * variance)
        spin = 2.0 * hot - 1
        for rows, neighbours in problem.blocks:
            chance = expit(evidence[rows] + self.strength * (neighbours @ spin))
            spin[rows] = np.where(rng.random(len(rows)) < chance, 1, -1)
        return State(spin > 0, means, variance)

    def record(self, problem: Problem, state: State) -> Mapping[str, tuple[tuple[str, ...], Any]]:
        return {
            "hot": (("location",), state.hot.astype(float)),
            "means": (("level",), state.means),
            "variance": ((), state.variance),
        }

    def summarize(self, problem: Problem, result: Any) -> Mapping[str, xr.Dataset]:
        estimates = xr.Dataset(
            {
                "value": result.means["hot"],
                "score": ("location", problem.score),
                "means": result.posterior["means"].mean(["chain", "draw"]),
                "r_hat": result.diagnostics["r_hat"],
            }
        )
        return {"estimates": estimates, "posterior": result.posterior}

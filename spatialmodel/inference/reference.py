"""Negative-binomial regressions by statsmodels, one at a time: the reference for the built-in solver."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import nbinom

from ..core.interfaces import Inference
from ..core.runtime import Runtime
from .likelihood import Block, Estimates, Problem, Separable, Shared, map_blocks


class Estimate(NamedTuple):
    """The last coefficient of one regression. `deviance` is what it explains at the fitted dispersion."""

    effect: float
    variance: float
    deviance: float
    dispersion: float
    converged: bool


#: Takes one gene's counts, the design matrix and the log size factors.
Solver = Callable[[np.ndarray, np.ndarray, np.ndarray], Estimate]


@runtime_checkable
class CountRegressions(Separable[Problem, Block, Shared, Estimates], Protocol):
    """A `Separable` model whose negative-binomial regressions another solver can take over."""

    def maximize_with(self, solver: Solver, block: Block, shared: Shared) -> Estimates:
        """Like `maximize`, with `solver` called for every regression that has a finite maximum."""


@dataclass(frozen=True)
class Statsmodels(Inference):
    """Fits each gene and contrast with statsmodels' `GLM`, on every location and with no pooling.

    As in `MASS::glm.nb`, the coefficients and the dispersion are maximised in turn. It is slow: use it on a
    few genes, to check a design.
    """

    name: ClassVar[str] = "statsmodels"
    requires: ClassVar[Any] = CountRegressions

    def run(
        self, model: CountRegressions[Problem, Block, Shared, Estimates], problem: Problem, runtime: Runtime
    ) -> list[Estimates]:
        # statsmodels sets warning filters when it is imported, and filters are not safe across threads.
        import statsmodels.genmod.api  # noqa: F401

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Each estimate says whether it converged.
            return map_blocks(partial(model.maximize_with, solve), *model.split(problem), runtime)


def solve(counts: np.ndarray, design: np.ndarray, offset: np.ndarray) -> Estimate:
    """Fit one regression."""
    from statsmodels.genmod.api import GLM, families

    def regress(columns: np.ndarray, dispersion: float, start: np.ndarray | None = None) -> Any:
        family = families.NegativeBinomial(alpha=dispersion)
        return GLM(counts, columns, family, offset=offset).fit(start, tol=1e-9, tol_criterion="params")

    dispersion = 0.1
    settled = False
    fit = regress(design, dispersion)
    for _ in range(25):
        previous = dispersion
        dispersion = _dispersion(counts, fit.mu)
        fit = regress(design, dispersion, fit.params)
        if settled := abs(dispersion - previous) < 1e-5 * (1 + dispersion):
            break
    deviance = regress(design[:, :-1], dispersion).deviance - fit.deviance
    return Estimate(fit.params[-1], fit.bse[-1] ** 2, deviance, dispersion, settled and fit.converged)


def _dispersion(counts: np.ndarray, means: np.ndarray) -> float:
    def loss(log_dispersion: float) -> float:
        theta = np.exp(-log_dispersion)
        return -nbinom.logpmf(counts, theta, theta / (theta + means)).sum()

    return float(np.exp(minimize_scalar(loss, bounds=np.log([1e-6, 1e4]), method="bounded").x))

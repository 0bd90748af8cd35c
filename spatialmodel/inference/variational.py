"""Coordinate ascent on the evidence lower bound (ELBO)."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np

from ..core.errors import InputError, require_integer
from ..core.interfaces import Inference
from ..core.runtime import Runtime
from .backend import Backend, Host

#: The ELBO must be steady over this many updates.
WINDOW = 3

Problem = TypeVar("Problem", contravariant=True)
State = TypeVar("State")


@runtime_checkable
class Variational(Protocol[Problem, State]):
    """What `VariationalBayes` needs from a model. `Problem` is what the model's `prepare` returns."""

    def initialize(self, problem: Problem, backend: Backend, runtime: Runtime) -> State:
        """Return a first state. Large arrays go through `backend`; a model may ignore it and use NumPy."""

    def update(self, problem: Problem, state: State) -> tuple[State, float]:
        """Update every factor once. Return the new state and its ELBO.

        Convergence is judged relative to the ELBO's size, so measure it from a null model's.
        """


class Optimum(NamedTuple, Generic[State]):
    """What `VariationalBayes` hands to the model's `summarize`."""

    #: The last state.
    state: State
    #: The ELBO after each update.
    elbo: np.ndarray
    #: False if the updates ran out before the ELBO settled.
    converged: bool


@dataclass(frozen=True)
class VariationalBayes(Inference):
    """Updates a model that follows the `Variational` protocol until its ELBO settles. Gives an `Optimum`.

    Parameters
    ----------
    max_iterations
        The most updates. A fit that reaches it says so in its notes.
    tolerance
        Stop once the last three updates each moved the ELBO by less than this share of it, on average.
    """

    name: ClassVar[str] = "variational_bayes"
    requires: ClassVar[Any] = Variational
    max_iterations: int = 200
    tolerance: float = 3e-4

    def __post_init__(self) -> None:
        require_integer("max_iterations", self.max_iterations, 1)
        if not (isinstance(self.tolerance, Real) and 0 <= self.tolerance < np.inf):
            raise InputError(f"tolerance must be a number of at least 0, not {self.tolerance!r}.")

    def backend(self) -> Backend:
        """Where the arrays live. An inference for another device overrides this."""
        return Host()

    def run(self, model: Variational[Problem, State], problem: Problem, runtime: Runtime) -> Optimum[State]:
        trace: list[float] = []
        with runtime.progress("Variational Bayes") as bar:
            state = model.initialize(problem, self.backend(), runtime)
            while len(trace) < self.max_iterations:
                state, elbo = model.update(problem, state)
                trace.append(elbo)
                bar.update()
                movement = np.ptp(trace[-1 - WINDOW :]) / WINDOW
                if len(trace) > WINDOW and movement <= self.tolerance * abs(elbo):
                    return Optimum(state, np.array(trace), True)
        runtime.note(f"The fit was still improving after {len(trace)} updates. Raise max_iterations.")
        return Optimum(state, np.array(trace), False)

"""Iterated conditional modes: climbs to the nearest mode of a mixture instead of sampling around it."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
import xarray as xr

from ..core.errors import require_integer
from ..core.interfaces import Inference
from ..core.runtime import Runtime
from .diagnostics import diagnose
from .gibbs import Chains, HasLabels, Record


@runtime_checkable
class Maximizable(HasLabels, Protocol):
    """What `ICM` needs from a mixture."""

    def start(self, problem: Any) -> Any:
        """Return the state to climb from."""

    def maximize(self, problem: Any, state: Any) -> Any:
        """Move every variable to the mode of its conditional. The state may be changed in place."""

    def conditionals(self, problem: Any, state: Any) -> np.ndarray:
        """Return locations × labels: each label's probability, given everything else in the state."""

    def record(self, problem: Any, state: Any) -> Record:
        """Name what to keep of a state, as `{name: (dims, values)}`. `lp` is the log density."""


@dataclass(frozen=True)
class ICM(Inference):
    """Besag's iterated conditional modes. The result is one chain of one draw: the mode.

    A label's probability is conditional on its neighbours' labels, so zones are thinner than with `Gibbs`.

    Parameters
    ----------
    max_sweeps
        It stops here if labels are still changing.
    """

    name: ClassVar[str] = "icm"
    requires: ClassVar[Any] = Maximizable
    max_sweeps: int = 100

    def __post_init__(self) -> None:
        require_integer("max_sweeps", self.max_sweeps, 1)

    def run(self, model: Maximizable, problem: Any, runtime: Runtime) -> Chains:
        state = model.start(problem)
        with runtime.progress("Sweeps") as bar:
            for _ in range(self.max_sweeps):
                before = model.labels(problem, state)[0].copy()
                state = model.maximize(problem, state)
                bar.update()
                if np.array_equal(before, model.labels(problem, state)[0]):
                    break
        mode = xr.Dataset(model.record(problem, state))
        by_location = [name for name, variable in mode.items() if "location" in variable.dims]
        draws = mode.drop_vars(by_location).expand_dims(chain=[0], draw=[0])
        posterior = draws.drop_vars("lp", errors="ignore")
        stats = draws.drop_vars(list(posterior.data_vars))
        return Chains(
            posterior, stats, mode[by_location], diagnose(draws), model.conditionals(problem, state), 1.0
        )

"""The engine of a model that has nothing to sample or optimise."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable

from ..core.interfaces import Inference
from ..core.runtime import Runtime


@runtime_checkable
class Computable(Protocol):
    """What `Direct` needs from a model: estimates that follow from the data by a fixed calculation."""

    def compute(self, problem: Any, runtime: Runtime) -> Any:
        """Return what the model's `summarize` reads."""


@dataclass(frozen=True)
class Direct(Inference):
    """Has a `Computable` model compute its estimates, in the calling process."""

    name: ClassVar[str] = "direct"
    requires: ClassVar[Any] = Computable

    def run(self, model: Computable, problem: Any, runtime: Runtime) -> Any:
        return model.compute(problem, runtime)

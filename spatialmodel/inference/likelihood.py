"""Maximum likelihood for a model that falls into independent blocks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable

from ..core.interfaces import Inference
from ..core.runtime import Runtime


@runtime_checkable
class Separable(Protocol):
    """A likelihood that is a product over blocks with parameters of their own, such as blocks of genes."""

    def split(self, problem: Any) -> tuple[Iterable[Sequence[Any]], Any]:
        """Return the blocks, in batches that fit in memory, and what all blocks share.

        A batch is read only after the one before it is done. Blocks and the shared part must pickle.
        """

    def maximize(self, block: Any, shared: Any) -> Any:
        """Return one block's estimates, and change neither argument."""


@dataclass(frozen=True)
class MaximumLikelihood(Inference):
    """Maximises each block of a `Separable` model, on threads or on a cluster.

    The model's `summarize` gets the list of the blocks' estimates, in order.
    """

    name: ClassVar[str] = "maximum_likelihood"
    requires: ClassVar[Any] = Separable

    def run(self, model: Separable, problem: Any, runtime: Runtime) -> list[Any]:
        return map_blocks(model.maximize, *model.split(problem), runtime)


def map_blocks(
    function: Callable[[Any, Any], Any], batches: Iterable[Sequence[Any]], shared: Any, runtime: Runtime
) -> list[Any]:
    """Return `function(block, shared)` for every block of every batch."""
    results = []
    for number, blocks in enumerate(batches, 1):
        results += runtime.map(function, blocks, shared, label=f"Maximum likelihood, batch {number}")
        del blocks  # Free this batch before the next is read.
    return results

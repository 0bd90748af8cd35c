"""Maximum likelihood for a model that falls into independent blocks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeVar, runtime_checkable

from ..core.interfaces import Inference
from ..core.runtime import Runtime

Problem = TypeVar("Problem", contravariant=True)
Block = TypeVar("Block")
Shared = TypeVar("Shared")
Estimates = TypeVar("Estimates", covariant=True)


@runtime_checkable
class Separable(Protocol[Problem, Block, Shared, Estimates]):
    """What `MaximumLikelihood` needs from a model: a likelihood that is a product over blocks.

    Each block, such as a block of genes, has parameters of its own. `Problem` is what the model's `prepare`
    returns.
    """

    def split(self, problem: Problem) -> tuple[Iterable[Sequence[Block]], Shared]:
        """Return the blocks, in batches that fit in memory, and what all blocks share.

        A batch is read only after the one before it is done. Blocks and the shared part must pickle.
        """

    def maximize(self, block: Block, shared: Shared) -> Estimates:
        """Return one block's estimates, and change neither argument."""


@dataclass(frozen=True)
class MaximumLikelihood(Inference):
    """Maximises each block of a `Separable` model, on threads or on a cluster.

    The model's `summarize` gets the list of the blocks' estimates, in order.
    """

    name: ClassVar[str] = "maximum_likelihood"
    requires: ClassVar[Any] = Separable

    def run(
        self, model: Separable[Problem, Block, Shared, Estimates], problem: Problem, runtime: Runtime
    ) -> list[Estimates]:
        return map_blocks(model.maximize, *model.split(problem), runtime)


def map_blocks(
    function: Callable[[Block, Shared], Estimates],
    batches: Iterable[Sequence[Block]],
    shared: Shared,
    runtime: Runtime,
) -> list[Estimates]:
    """Return `function(block, shared)` for every block of every batch."""
    results = []
    for number, blocks in enumerate(batches, 1):
        results += runtime.map(function, blocks, shared, label=f"Maximum likelihood, batch {number}")
        del blocks  # Free this batch before the next is read.
    return results

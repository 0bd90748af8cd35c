"""Runs spatialmodel's variational models on a torch device."""

from dataclasses import dataclass
from typing import ClassVar

import spatialmodel as sm
from spatialmodel.inference.backend import Backend

__all__ = ["TorchVariationalBayes"]


@dataclass(frozen=True)
class TorchVariationalBayes(sm.inference.VariationalBayes):
    """`VariationalBayes` with the large arrays on a torch device.

    Parameters
    ----------
    device
        Any torch device that has float64 and sparse matrices: `"cuda"`, `"cuda:1"` or `"cpu"`.
    """

    name: ClassVar[str] = "torch"
    device: str = "cuda"

    def backend(self) -> Backend:
        # Every plugin is loaded whenever a name is looked up, and torch takes seconds to import.
        from .backend import TorchBackend

        return TorchBackend(self.device)


@sm.hookimpl
def spatialmodel_components() -> list[type]:
    return [TorchVariationalBayes]

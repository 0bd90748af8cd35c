"""Gene modules by variational spatial factorization, after STModule."""

from ...core.registry import hookimpl
from .defaults import ModuleDefaults
from .expression import Expression, ModuleGenes
from .kernels import Kernel, Matern, Periodic, SquaredExponential
from .kind import Modules
from .model import SpatialFactorization
from .priors import HierarchicalSpikeAndSlab, LoadingPrior, Loadings, SpikeAndSlab

__all__ = [
    "Expression",
    "HierarchicalSpikeAndSlab",
    "Kernel",
    "LoadingPrior",
    "Loadings",
    "Matern",
    "ModuleDefaults",
    "ModuleGenes",
    "Periodic",
    "SpatialFactorization",
    "SpikeAndSlab",
    "SquaredExponential",
]


@hookimpl
def spatialmodel_components() -> list[type]:
    kernels = [SquaredExponential, Matern, Periodic]
    priors = [SpikeAndSlab, HierarchicalSpikeAndSlab]
    return [SpatialFactorization, ModuleGenes, *kernels, *priors, Modules]

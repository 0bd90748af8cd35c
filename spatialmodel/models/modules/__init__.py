"""Gene modules by variational spatial factorization, after STModule."""

from ...core.registry import hookimpl
from .expression import ScaledExpression
from .kernels import Kernel, Matern, Periodic, SquaredExponential
from .model import SpatialFactorization
from .priors import HierarchicalSpikeAndSlab, LoadingPrior, Loadings, SpikeAndSlab

__all__ = [
    "HierarchicalSpikeAndSlab",
    "Kernel",
    "LoadingPrior",
    "Loadings",
    "Matern",
    "Periodic",
    "ScaledExpression",
    "SpatialFactorization",
    "SpikeAndSlab",
    "SquaredExponential",
]


@hookimpl
def spatialmodel_components() -> list[type]:
    kernels, priors = [SquaredExponential, Matern, Periodic], [SpikeAndSlab, HierarchicalSpikeAndSlab]
    return [SpatialFactorization, ScaledExpression, *kernels, *priors]

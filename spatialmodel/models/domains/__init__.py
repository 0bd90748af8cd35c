"""Spatial domains: a mixture under a Markov random field."""

from ...core.registry import hookimpl
from .model import MRFMixture
from .priors import EdgeWeightedPotts, LabelPrior, Potts, Sites

__all__ = ["EdgeWeightedPotts", "LabelPrior", "MRFMixture", "Potts", "Sites"]


@hookimpl
def spatialmodel_components() -> list[type]:
    return [MRFMixture, Potts, EdgeWeightedPotts]

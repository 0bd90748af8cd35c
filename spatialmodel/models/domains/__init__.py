"""Spatial domains: a mixture under a Markov random field."""

from ...core.registry import hookimpl
from .model import MRFMixture
from .priors import EdgeWeightedPotts, LabelPrior, Potts, Sites
from .quick import quick_domains

__all__ = ["EdgeWeightedPotts", "LabelPrior", "MRFMixture", "Potts", "Sites", "quick_domains"]


@hookimpl
def spatialmodel_components() -> list[type]:
    return [MRFMixture, Potts, EdgeWeightedPotts]

"""Spatial domains: a mixture under a Markov random field."""

from ...core.registry import hookimpl
from .criteria import Candidates, Criterion, SlopeHeuristic
from .defaults import Defaults
from .emissions import Emission, Normal
from .kind import Domains
from .model import MRFMixture
from .priors import EdgeWeightedPotts, LabelPrior, Potts, Sites

__all__ = [
    "Candidates",
    "Criterion",
    "Defaults",
    "EdgeWeightedPotts",
    "Emission",
    "LabelPrior",
    "MRFMixture",
    "Normal",
    "Potts",
    "Sites",
    "SlopeHeuristic",
]


@hookimpl
def spatialmodel_components() -> list[type]:
    return [MRFMixture, Potts, EdgeWeightedPotts, Normal, SlopeHeuristic, Domains]

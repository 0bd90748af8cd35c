"""Deconvolution of spots into cell types."""

from ...core.registry import hookimpl
from .defaults import TopicDefaults
from .kind import Deconvolution
from .model import CountsAndNuclei, TopicModel

__all__ = ["TopicDefaults", "TopicModel"]


@hookimpl
def spatialmodel_components() -> list[type]:
    return [TopicModel, CountsAndNuclei, Deconvolution]

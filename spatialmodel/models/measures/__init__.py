"""One number for each location: its distance to a border, its place on an axis, its level of a signature."""

from ...core.registry import hookimpl
from .axis import TissueAxis
from .distance import BorderDistance, Sides
from .kinds import Axis, Distance, SignatureLevels
from .signature import GeneSetCounts, Signature

__all__ = ["BorderDistance", "Signature", "TissueAxis"]


@hookimpl
def spatialmodel_components() -> list[type]:
    return [TissueAxis, BorderDistance, Sides, Signature, GeneSetCounts, Axis, Distance, SignatureLevels]

"""Maps finer than the spots: learns how a slide's image relates to its results, and draws them."""

from ...core.registry import hookimpl
from .defaults import UpsamplingDefaults
from .images import ImageSquares
from .kinds import PredictedMaps, UpsampledMaps
from .model import Upsampling
from .values import SpotValues

__all__ = ["Upsampling", "UpsamplingDefaults"]


@hookimpl
def spatialmodel_components() -> list[type]:
    return [Upsampling, SpotValues, ImageSquares, UpsampledMaps, PredictedMaps]

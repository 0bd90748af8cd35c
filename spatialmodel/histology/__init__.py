"""From an H&E image to classified nuclei."""

from ..core.registry import hookimpl
from .classifier import Nuclei, NucleiClassifier
from .errors import ImageTooCoarse, Misaligned, UnknownScale

__all__ = ["ImageTooCoarse", "Misaligned", "Nuclei", "NucleiClassifier", "UnknownScale"]


@hookimpl
def spatialmodel_components() -> list[type]:
    return []

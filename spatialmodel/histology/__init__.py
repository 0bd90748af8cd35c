"""From an H&E image to classified nuclei."""

from ..core.registry import hookimpl
from .annotated import AnnotatedTile, read_tiles
from .classifier import Nuclei, NucleiClassifier
from .errors import ImageTooCoarse, Misaligned, UnknownScale
from .morphology import Morphology
from .tiling import find_nuclei

__all__ = [
    "AnnotatedTile",
    "ImageTooCoarse",
    "Misaligned",
    "Morphology",
    "Nuclei",
    "NucleiClassifier",
    "UnknownScale",
    "find_nuclei",
    "read_tiles",
]


@hookimpl
def spatialmodel_components() -> list[type]:
    return [Morphology]

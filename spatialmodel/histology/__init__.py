"""From an H&E image to classified nuclei."""

from ..core.registry import hookimpl
from .annotated import AnnotatedTile, count_matches, read_tiles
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
    "count_matches",
    "find_nuclei",
    "read_tiles",
]


@hookimpl
def spatialmodel_components() -> list[type]:
    return [Morphology]

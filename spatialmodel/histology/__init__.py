"""From an H&E image to classified nuclei, and to appearance."""

from ..core.registry import hookimpl
from .annotated import AnnotatedTile, count_matches, read_tiles
from .classifier import Nuclei, NucleiClassifier
from .encoder import Encoder
from .errors import ImageTooCoarse, Misaligned, UnknownScale
from .morphology import Morphology
from .texture import Texture
from .tiling import find_nuclei

__all__ = [
    "AnnotatedTile",
    "Encoder",
    "ImageTooCoarse",
    "Misaligned",
    "Morphology",
    "Nuclei",
    "NucleiClassifier",
    "Texture",
    "UnknownScale",
    "count_matches",
    "find_nuclei",
    "read_tiles",
]


@hookimpl
def spatialmodel_components() -> list[type]:
    return [Morphology, Texture]

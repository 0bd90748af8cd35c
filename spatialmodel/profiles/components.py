"""Lists this package's profiles for the registry."""

from ..core.registry import hookimpl
from .geospatial import Geospatial
from .image import Image
from .modality import Modality
from .molecular import Molecular


@hookimpl
def spatialmodel_components() -> list[type]:
    return [Geospatial, Image, Modality, Molecular]

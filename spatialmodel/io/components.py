"""Lists the built-in readers for the registry."""

from ..core.registry import hookimpl
from . import readers


@hookimpl
def spatialmodel_components() -> list[type]:
    return [getattr(readers, name) for name in readers.__all__]

"""Lists this package's classes for the registry."""

from .. import inference
from ..core.registry import hookimpl


@hookimpl
def spatialmodel_components() -> list[type]:
    return [getattr(inference, name) for name in dir(inference)]

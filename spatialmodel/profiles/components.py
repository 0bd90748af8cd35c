"""Lists this package's classes for the registry."""

from .. import profiles
from ..core.registry import hookimpl


@hookimpl
def spatialmodel_components() -> list[type]:
    return [getattr(profiles, name) for name in dir(profiles)]

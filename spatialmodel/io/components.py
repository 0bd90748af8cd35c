"""Lists the built-in readers for the registry."""

from ..core.registry import hookimpl


@hookimpl
def spatialmodel_components() -> list[type]:
    return []

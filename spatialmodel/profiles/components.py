"""Lists this package's classes for the registry."""

import contextlib

from .. import profiles
from ..core.registry import hookimpl


@hookimpl
def spatialmodel_components() -> list[type]:
    found = []
    for name in profiles.__all__:
        with contextlib.suppress(ImportError):
            found.append(getattr(profiles, name))
    return found

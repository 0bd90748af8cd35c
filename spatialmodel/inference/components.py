"""Lists this package's classes for the registry."""

import contextlib

from .. import inference
from ..core.registry import hookimpl


@hookimpl
def spatialmodel_components() -> list[type]:
    found = []
    for name in inference.__all__:
        with contextlib.suppress(ImportError):
            found.append(getattr(inference, name))
    return found

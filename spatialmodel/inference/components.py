"""Lists this package's engines for the registry."""

from .. import inference
from ..core.interfaces import Inference
from ..core.registry import hookimpl


@hookimpl
def spatialmodel_components() -> list[type]:
    exported = [getattr(inference, name) for name in dir(inference)]
    return [item for item in exported if isinstance(item, type) and issubclass(item, Inference)]

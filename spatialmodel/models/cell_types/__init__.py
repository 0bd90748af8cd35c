"""Cell types of spots, bins and cells: with a reference, with marker lists, or with neither."""

from ...core.registry import hookimpl
from .defaults import CellTypeDefaults, TopicDefaults
from .kind import CellTypes, Deconvolution
from .model import CellTypeModel
from .profiles import CountsAndNuclei
from .topic_model import TopicModel

__all__ = ["CellTypeDefaults", "CellTypeModel", "TopicDefaults", "TopicModel"]


@hookimpl
def spatialmodel_components() -> list[type]:
    return [CellTypeModel, CellTypes, TopicModel, CountsAndNuclei, Deconvolution]

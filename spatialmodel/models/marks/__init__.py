"""Domains that are learnt from a user's marks: a Gaussian process over several sources of evidence."""

from ...core.registry import hookimpl
from .defaults import MarkDefaults
from .learner import Doubted, Learner, Lesson
from .model import MarkClassifier

__all__ = ["Doubted", "Learner", "Lesson", "MarkClassifier", "MarkDefaults"]


@hookimpl
def spatialmodel_components() -> list[type]:
    return [MarkClassifier]

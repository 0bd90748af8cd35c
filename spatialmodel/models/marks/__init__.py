"""Domains that are learnt from a user's marks: a Gaussian process over several sources of evidence."""

from .defaults import MarkDefaults
from .learner import Doubted, Learner, Lesson
from .model import MarkClassifier

__all__ = ["Doubted", "Learner", "Lesson", "MarkClassifier", "MarkDefaults"]

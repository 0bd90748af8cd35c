"""A cohort too large to fit at once: learnt from a sample, and then analysed section by section."""

from .course import is_large, run_by_section
from .tasks import Workers

__all__ = ["Workers", "is_large", "run_by_section"]

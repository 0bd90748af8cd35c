"""A cohort that outgrows the sample: learnt from tiles of every section, and then analysed part by part."""

from .schedule import run_in_parts
from .survey import Survey

__all__ = ["Survey", "run_in_parts"]

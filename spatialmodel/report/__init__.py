"""One HTML file that shows every result stored in a table, and works offline."""

from .findings import Finding, Verdict, verdict
from .page import write

__all__ = ["Finding", "Verdict", "verdict", "write"]

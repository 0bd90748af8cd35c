"""One HTML file that shows every result stored in a table, and works offline."""

from .page import write

__all__ = ["write"]

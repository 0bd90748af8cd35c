"""Smooth changes of expression along a numeric column, with the marker model's likelihood and errors."""

from .bins import Along, Bins
from .model import TrendGLM

__all__ = ["Along", "Bins", "TrendGLM"]

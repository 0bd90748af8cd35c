"""Deconvolution of spots into cell types."""

from .lda import fit_topics

__all__ = ["fit_topics"]

"""Build the image profile."""

from ._composition import composition
from ._deconvolve import deconvolve
from ._nuclei import nuclei

__all__ = ["composition", "deconvolve", "nuclei"]

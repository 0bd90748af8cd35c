"""Build the image profile."""

from ._appearance import appearance
from ._composition import composition
from ._deconvolve import deconvolve
from ._marks import marks
from ._nuclei import nuclei
from ._regions import regions

__all__ = [
    "appearance",
    "composition",
    "deconvolve",
    "marks",
    "nuclei",
    "regions",
]

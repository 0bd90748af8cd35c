"""Build the image profile."""

from ._appearance import appearance
from ._composition import composition
from ._deconvolve import deconvolve
from ._gene_sets import gene_sets
from ._marks import marks
from ._nuclei import nuclei
from ._regions import regions

__all__ = [
    "appearance",
    "composition",
    "deconvolve",
    "gene_sets",
    "marks",
    "nuclei",
    "regions",
]

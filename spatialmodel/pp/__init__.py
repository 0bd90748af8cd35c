"""Build the image profile."""

from ._composition import *
from ._deconvolve import *
from ._nuclei import *

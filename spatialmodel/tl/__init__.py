"""Fit a model and write its results into the table."""

from ._domains import *
from ._markers import *
from ._modules import *
from ._transfer import *

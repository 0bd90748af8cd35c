"""Seeded simulations with known truth."""

from ._histology import *
from ._modules import *
from ._tissue import *

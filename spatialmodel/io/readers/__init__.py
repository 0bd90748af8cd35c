"""One reader for each platform."""

from .cosmx import CosMx
from .counts import CountTable
from .curio import Curio
from .merscope import Merscope
from .slideseq import SlideSeq
from .space_ranger import SpaceRanger
from .stereoseq import StereoSeq
from .store import Store
from .visium_cells import VisiumCells
from .xenium import Xenium

__all__ = [
    "CosMx",
    "CountTable",
    "Curio",
    "Merscope",
    "SlideSeq",
    "SpaceRanger",
    "StereoSeq",
    "Store",
    "VisiumCells",
    "Xenium",
]

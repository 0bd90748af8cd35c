"""The molecular profile: expression as a few numbers for each location."""

from .defaults import MolecularDefaults
from .profile import Embedding, Molecular

__all__ = ["Embedding", "Molecular", "MolecularDefaults"]

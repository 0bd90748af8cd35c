"""The molecular profile: expression as a few numbers for each location."""

from .profile import Embedding, Molecular

__all__ = ["Embedding", "Molecular"]

"""Bayesian domains, marker genes and gene modules for spatial transcriptomics."""

from importlib.metadata import version

import lazy_loader

__version__ = version("spatialmodel")
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

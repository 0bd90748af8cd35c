"""The built-in inference engines: each owns a loop, and states what it needs from a model."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

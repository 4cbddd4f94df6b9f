"""Recurrent neural networks from their equations, compiled to fast machine code."""

import lazy_loader

# __init__.pyi lists the public names. Each is imported on first use, so nobody waits for what they do not need.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

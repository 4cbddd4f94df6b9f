"""Recurrent neural networks from their equations, compiled to fast machine code."""

import lazy_loader

# __init__.pyi lists the public names. Each is imported on first use, so nobody waits for what they do not need.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("torch")  # it needs an extra, and `import *` must not hide PyTorch itself
__dir__ = __all__.copy

"""PyTorch modules that run on gatework's kernels: stand-ins for `torch.nn`'s, and any network as a module."""

from gatework.extras import require

require("torch", "gatework.torch")

from gatework.torch.module import Module  # noqa: E402
from gatework.torch.recurrent import GRU, LSTM, RNN  # noqa: E402

__all__ = ["GRU", "LSTM", "RNN", "Module"]

"""The native back end: a graph is planned, printed as LLVM IR, compiled, and run on threads."""

from gatework.backends.native.program import Program, Weights, compile
from gatework.backends.native.sharing import Batch
from gatework.backends.native.threads import get_threads, set_threads

__all__ = ["Batch", "Program", "Weights", "compile", "get_threads", "set_threads"]

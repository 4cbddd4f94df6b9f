"""What runs a graph: `native` compiles it, and `reference` interprets it. Each has `compile(graph) -> Program`."""

from importlib import import_module

from gatework.backends.interface import Array, Arrays, Batch, Program, Weights
from gatework.graph import Graph

__all__ = ["Array", "Arrays", "Batch", "Program", "Weights", "compile"]

current = "native"  # the module that new programs come from


def compile(graph: Graph) -> Program:
    """The program for a graph."""
    program: Program = import_module(f"{__name__}.{current}").compile(graph)
    return program

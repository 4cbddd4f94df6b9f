"""What runs a graph: `native` compiles it, and `reference` interprets it. Each has `compile(graph) -> Program`."""

from collections.abc import Callable
from importlib import import_module

from gatework.backends.interface import Array, Arrays, Batch, Program, Weights
from gatework.backends.relay import Relay
from gatework.graph import Graph
from gatework.passes.relay import has_source

__all__ = ["Array", "Arrays", "Batch", "Program", "Weights", "compile"]

current = "native"  # the module that new programs come from


def compile(graph: Graph) -> Program:
    """The program for a graph."""
    compile: Callable[[Graph], Program] = import_module(f"{__name__}.{current}").compile
    return Relay(graph, compile) if has_source(graph) else compile(graph)

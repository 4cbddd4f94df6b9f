"""The checks that a graph passes before any back end sees it. Memory safety rests on them."""

from collections import Counter
from types import GenericAlias
from typing import Any

from gatework.graph.nodes import Axes, Graph, Node
from gatework.graph.primitives import Op
from gatework.graph.signatures import SIGNATURES

MAX_SIZE = 2**24  # positions within a value must be exact in float32
MAX_RANK = 8


class GraphError(ValueError):
    """A graph is not well formed."""


def verify(graph: Graph) -> None:
    """Raise `GraphError` unless every node is well typed and every loop can run one step at a time."""
    for node in graph.nodes:
        _check_shape(node)
    computed: set[Node] = set()
    for node in graph.nodes:
        if not computed.issuperset(node.operands):
            raise GraphError(f"{node!r} depends on itself within one step")
        computed.add(node)
        _check_signature(node)
        if node.op == Op.PARAMETER and graph.parameters.get(node.attr) != node.shape:
            raise GraphError(f"expected {node!r} to have the shape {graph.parameters.get(node.attr)}")
    names = Counter((node.op, node.attr) for node in graph.nodes if node.op in (Op.INPUT, Op.PARAMETER))
    for (op, name), count in names.items():
        if count > 1:
            raise GraphError(f"{count} nodes are the {op} {name!r}")
    for name, node in graph.outputs.items():
        is_tensor = node.axes == Axes.PAIR or (node.axes != Axes.SHARED and len(node.shape) != 1)
        if node.type.integer or node.op in (Op.PARAMETER, Op.ARRAY) or is_tensor:
            raise GraphError(f"expected the output {name!r} to be a vector of computed numbers, got {node!r}")
    for component in graph.components:
        directions = {node.attr.direction for node in component if node.op == Op.DELAY}
        axes = {node.axes for node in component}
        if len(directions) > 1 or (directions and axes != {Axes.SOURCE} and not axes <= {Axes.STEP, Axes.PAIR}):
            raise GraphError("a loop needs its own future: it runs both ways in time, or reads its own end")


def _check_shape(node: Node) -> None:
    shape = node.shape
    if len(shape) > MAX_RANK or not all(type(size) is int and 0 < size <= MAX_SIZE for size in shape):
        raise GraphError(f"expected at most {MAX_RANK} sizes from 1 to {MAX_SIZE:,}, got {node!r}")
    if node.axes != Axes.SHARED and node.size > MAX_SIZE:
        raise GraphError(f"expected a value of at most {MAX_SIZE:,} elements, got {node!r}")


def _check_signature(node: Node) -> None:
    if node.op not in SIGNATURES:
        raise GraphError(f"unknown op {node.op!r}")
    well_formed = node.op.arity in (None, len(node.args)) and _is_of_type(node.attr, node.op.attr_type)
    if not well_formed or not SIGNATURES[node.op](node, *node.args):
        raise GraphError(f"{node!r} cannot be computed from {list(node.args)}")


def _is_of_type(value: Any, expected: Any) -> bool:
    """Exactly so, since True is an int too. The type is a plain one, a tuple of any length, or a named tuple."""
    if isinstance(expected, GenericAlias):
        return type(value) is tuple and all(type(item) is expected.__args__[0] for item in value)
    if type(value) is not expected:
        return False
    return not isinstance(value, tuple) or all(map(_is_of_type, value, expected.__annotations__.values()))

"""The checks that a graph passes before any back end sees it. Memory safety rests on them."""

from collections import Counter

from gatework.graph.nodes import Axes, Graph, Node
from gatework.graph.signatures import SIGNATURES

MAX_WIDTH = 2**24  # positions along a vector must be exact in float32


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
        if node.op == "parameter" and graph.parameters.get(node.attr) != node.type.shape:
            raise GraphError(f"expected {node!r} to have the shape {graph.parameters.get(node.attr)}")
    names = Counter((node.op, node.attr) for node in graph.nodes if node.op in ("input", "parameter"))
    for (op, name), count in names.items():
        if count > 1:
            raise GraphError(f"{count} nodes are the {op} {name!r}")
    for name, node in graph.outputs.items():
        if node.type.integer or node.op == "parameter":
            raise GraphError(f"expected the output {name!r} to be computed numbers, got {node!r}")
    for component in graph.components:
        directions = {node.attr for node in component if node.op == "delay"}
        if len(directions) > 1 or (directions and any(node.axes != Axes.STEP for node in component)):
            raise GraphError("a loop needs its own future: it runs both ways in time, or reads its own end")


def _check_shape(node: Node) -> None:
    shape = node.type.shape
    if len(shape) not in (1, 2) or not all(type(size) is int and 0 < size <= MAX_WIDTH for size in shape):
        raise GraphError(f"expected one or two sizes from 1 to {MAX_WIDTH:,}, got {node!r}")


def _check_signature(node: Node) -> None:
    if node.op not in SIGNATURES:
        raise GraphError(f"unknown op {node.op!r}")
    try:
        fits = SIGNATURES[node.op](node, *node.args)
    except TypeError:  # the wrong number of args
        fits = False
    if not fits:
        raise GraphError(f"{node!r} cannot be computed from {list(node.args)}")

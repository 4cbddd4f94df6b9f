"""A graph as plain JSON data, and back."""

from types import GenericAlias
from typing import Any

from gatework.graph.nodes import Axes, DType, Graph, Node, Type
from gatework.graph.primitives import Op
from gatework.graph.verify import GraphError, verify

AXES = {axes.names: axes for axes in Axes}


def to_json(graph: Graph) -> dict[str, Any]:
    """Each node is [op, indices of its args, names of its axes, shape, dtype, attr]."""
    index = {node: position for position, node in enumerate(graph.nodes)}
    return {
        "parameters": list(graph.parameters.items()),
        "nodes": [
            [str(node.op), [index[a] for a in node.args], node.axes.names, node.shape, str(node.type.dtype), node.attr]
            for node in graph.nodes
        ],
        "outputs": [(name, index[node]) for name, node in graph.outputs.items()],
    }


def from_json(data: Any) -> Graph:
    """The verified graph. The data may come from anywhere: all that is wrong with it is a `GraphError`."""
    try:
        nodes = {
            index: Node(Op(op), (), Type(AXES[tuple(axes)], tuple(shape), DType(dtype)), _attr(Op(op), attr))
            for index, (op, _, axes, shape, dtype, attr) in enumerate(data["nodes"])
        }
        for node, (_, args, *_) in zip(nodes.values(), data["nodes"], strict=True):
            node.args = tuple(nodes[arg] for arg in args)
        outputs = {str(name): nodes[index] for name, index in data["outputs"]}
        graph = Graph(outputs, {str(name): tuple(map(int, shape)) for name, shape in data["parameters"]})
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise GraphError(f"the graph is malformed: {error!r}") from error
    verify(graph)
    return graph


def _attr(op: Op, data: Any) -> Any:
    """JSON has lists for tuples. The verifier checks what they hold."""
    if isinstance(op.attr_type, GenericAlias):
        return tuple(data)
    return op.attr_type(*data) if issubclass(op.attr_type, tuple) else data

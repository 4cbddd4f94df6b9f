"""A graph as plain JSON data, and back."""

from typing import Any

from gatework.graph.nodes import Axes, Graph, Node, Type
from gatework.graph.verify import GraphError, verify


def to_json(graph: Graph) -> dict[str, Any]:
    """Each node is [op, indices of its args, axes, shape, whether integer, attr]."""
    index = {node: position for position, node in enumerate(graph.nodes)}
    return {
        "parameters": list(graph.parameters.items()),
        "nodes": [[node.op, [index[arg] for arg in node.args], *node.type, node.attr] for node in graph.nodes],
        "outputs": [(name, index[node]) for name, node in graph.outputs.items()],
    }


def from_json(data: Any) -> Graph:
    """The verified graph. The data may come from anywhere: all that is wrong with it is a `GraphError`."""
    try:
        nodes = {
            index: Node(str(op), (), Type(Axes(axes), tuple(shape), integer is True), _hashable(attr))
            for index, (op, _, axes, shape, integer, attr) in enumerate(data["nodes"])
        }
        for node, (_, args, *_) in zip(nodes.values(), data["nodes"], strict=True):
            node.args = tuple(nodes[arg] for arg in args)
        outputs = {str(name): nodes[index] for name, index in data["outputs"]}
        graph = Graph(outputs, {str(name): tuple(map(int, shape)) for name, shape in data["parameters"]})
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise GraphError(f"the graph is malformed: {error!r}") from error
    verify(graph)
    return graph


def _hashable(attr: Any) -> Any:
    attr = tuple(attr) if isinstance(attr, list) else attr
    hash(attr)  # raises on anything nested
    return attr

"""Remove identities, and compute each repeated expression once."""

from collections.abc import Hashable

from gatework.graph import Axes, Graph, Node, ops


def simplify(graph: Graph) -> Graph:
    """An equal graph with fewer nodes."""
    known: dict[Hashable, Node] = {}

    def rule(original: Node, node: Node) -> Node:
        if node.op == "delay" and ops.is_hold(original) and node.args[0].op == "constant":
            node = node.constant(node.args[0].attr)
        node = _without_identity(node)
        if node.op == "delay":  # its source is not rewritten yet, so it cannot be compared with another
            return node
        return known.setdefault((node.op, node.args, node.type, repr(node.attr)), node)

    return graph.rewrite(rule)


def _without_identity(node: Node) -> Node:
    values = [arg.attr if arg.op == "constant" else None for arg in node.args]
    match node.op, *values:
        case ("add", 0, _) | ("mul", 1, _):
            return node.args[1]
        case ("add" | "sub", _, 0) | ("mul" | "div", _, 1):
            return node.args[0]
        case ("broadcast" | "slice" | "final", float(value)) if node.axes != Axes.SHARED:
            return node.constant(value)
        case "sum" | "peak", _ if node.args[0].width == 1:
            return node.args[0]
    return node

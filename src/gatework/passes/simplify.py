"""Remove identities, and compute each repeated expression once."""

from collections.abc import Hashable

from gatework.graph import Axes, Graph, Node, Op, ops
from gatework.graph.primitives import MOVEMENTS


def simplify(graph: Graph) -> Graph:
    """An equal graph with fewer nodes."""
    known: dict[Hashable, Node] = {}

    def rule(_: Node, node: Node) -> Node:
        node = _without_identity(node)
        if node.op == Op.DELAY:  # its source is not rewritten yet, so it cannot be compared with another
            return node
        return known.setdefault((node.op, node.args, node.type, repr(node.attr)), node)

    return graph.rewrite(rule)


def _without_identity(node: Node) -> Node:
    values = [arg.attr if arg.op == Op.CONSTANT else None for arg in node.args]
    match node.op, *values:
        case (Op.ADD, 0, _) | (Op.MUL, 1, _):
            return node.args[1]
        case (Op.ADD | Op.SUB, _, 0) | (Op.MUL | Op.DIV, _, 1):
            return node.args[0]
        case op, float(value) if op in MOVEMENTS and node.axes != Axes.SHARED:
            return node.constant(value)
        case Op.RESHAPE, _:
            return ops.reshape(node.args[0], node.shape)
        case Op.SUM | Op.MAX, _ if node.args[0].type == node.type:
            return node.args[0]
    return node

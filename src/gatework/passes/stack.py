"""Stack the matrices that multiply one vector outside any loop, when that leaves fewer lanes empty.

Four products of 50 units fill 16 vectors of 16 lanes, and one product of 200 units fills 13. This adds the op
"stack": parameters of one shape, one above the other.
"""

from collections import defaultdict

from gatework.graph import Axes, Graph, Node, Op, Type, ops
from gatework.passes.merge import is_light


def stack_products(graph: Graph, lanes: int) -> Graph:
    """A graph with the same results to the last bit."""
    worthwhile = [nodes for nodes in _siblings(graph) if len(nodes) * (-nodes[0].size % lanes) >= lanes]
    stacks = {node: nodes for nodes in worthwhile for node in nodes}
    stacked: dict[Node, Node] = {}

    def rule(original: Node, node: Node) -> Node:
        if original not in stacks:
            return original if node.op == Op.PARAMETER else node  # a stack may name it before its turn comes
        first, *_ = nodes = stacks[original]
        if first not in stacked:
            _, vector = node.args
            type = Type(Axes.SHARED, (len(nodes) * node.size, vector.size))
            stacked[first] = ops.product(Node(Op.STACK, tuple(each.args[0] for each in nodes), type), vector)
        return ops.part(stacked[first], nodes.index(original) * node.size, node.size)

    return graph.rewrite(rule)


def _siblings(graph: Graph) -> list[list[Node]]:
    """Products of one vector and one width that feed the same loops. Others might run in different sweeps."""
    feeds: dict[Node, frozenset[Node]] = {}
    groups = defaultdict(list)
    for node, *loop in reversed(graph.components):
        if loop:
            feeds |= dict.fromkeys([node, *loop], frozenset([node]))
            continue
        feeds[node] = frozenset().union(*(feeds[user] for user in graph.users[node] if user is not node))
        if node.op == Op.PRODUCT and len(node.args) == 2 and not node.attr and not is_light(node):
            groups[node.args[1], node.size, feeds[node]].append(node)
    return list(groups.values())

"""Make every write to memory a node, so that it is scheduled like any other."""

from gatework.graph import Axes, Graph, Node, Op
from gatework.graph.primitives import READS_MEMORY, Destination
from gatework.passes.views import unviewed

ADDRESSABLE = (Op.INPUT, Op.PARAMETER, Op.ARRAY, Op.STACK)  # in memory before the program starts


def is_free(node: Node) -> bool:
    """Whether a node has no place in the schedule, since any kernel can have it for the price of a load."""
    return node.op in (*ADDRESSABLE, Op.CONSTANT, Op.IOTA) or (node.op == Op.VIEW and node.args[0].op in ADDRESSABLE)


def add_moves(graph: Graph) -> Graph:
    """A graph of views, with a "copy" to memory, an "advance" of each delay and an "output" of each result."""
    copies: dict[Node, Node] = {}

    def in_memory(node: Node) -> Node:
        if node.axes == Axes.SHARED or node.type.integer or not is_free(node):
            return node
        return copies.setdefault(node, Node(Op.COPY, (node,), node.type))

    def rule(_: Node, node: Node) -> Node:
        if node.op in READS_MEMORY and not is_free(node):
            node.args = tuple(map(in_memory, node.args))
        elif node.op == Op.DELAY:  # this copy is the delay's own carry, which "advance" overwrites
            node.args = (Node(Op.COPY, node.args, node.args[0].type),)
        return node

    graph = graph.rewrite(rule)
    users = graph.users  # as they are before the delays change
    for delay in graph.find(Op.DELAY):
        carry, source = delay.args
        delay.args = (carry, Node(Op.ADVANCE, (delay, source), delay.type))
    writes = {name: node for name, node in graph.outputs.items() if node.axes == Axes.SHARED}
    for name in [name for name in graph.outputs if name not in writes]:
        node, offset = graph.outputs[name], 0
        # The parts of a concat go straight to their places.
        for part in node.args if node.op == Op.CONCAT and not users[node] else [unviewed(node)]:
            writes[f"{name} from {offset}"] = Node(Op.OUTPUT, (part,), part.type, Destination(name, offset))
            offset += part.size
    return graph.with_outputs(writes)

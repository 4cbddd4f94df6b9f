"""The variants of a network's graph: with its state passed in and out, and with dropout off."""

from itertools import accumulate

from gatework.graph import Axes, Graph, Node, ops
from gatework.graph.signatures import BACKWARD


def without_dropout(graph: Graph) -> Graph:
    """The graph with every dropout mask replaced by ones."""
    return graph.rewrite(lambda _, node: node.constant(1) if node.op == "dropout" else node)


def state_delays(graph: Graph) -> list[Node]:
    """The delays that carry something from one step to the next."""
    return [delay for delay in graph.find("delay") if not ops.is_hold(delay)]


def runs_backward(graph: Graph) -> bool:
    """Whether some output needs later steps, so that a sequence cannot be given in pieces."""
    return any(delay.attr == BACKWARD for delay in state_delays(graph))


def with_state(graph: Graph) -> Graph:
    """The graph with an input "state" that it starts from, and an output "next state".

    A state is every delay's value end to end, then a flag that the sequence has begun. Until it has, a
    delay with an initial value of its own uses that. So a row of zeros always means a fresh start.
    """
    delays = state_delays(graph)
    *starts, flag = accumulate((delay.width for delay in delays), initial=0)
    offsets = dict(zip(delays, starts, strict=True))
    state = ops.data("state", Axes.SEQUENCE, flag + 1)
    begun = ops.part(state, flag, 1)

    def rule(original: Node, node: Node) -> Node:
        if original in offsets:
            [initial] = node.args
            given = ops.part(state, offsets[original], node.width)
            starts_at_zero = initial.op == "constant" and initial.attr == 0
            node.args = (given if starts_at_zero else ops.broadcast(begun, given.type).map("select", given, initial),)
        return node

    following = ops.concat([*map(ops.final, delays), begun.constant(1)])
    return graph.with_outputs({**graph.outputs, "next state": following}).rewrite(rule)

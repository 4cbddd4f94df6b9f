"""Backpropagation through time, as a graph transformation.

The gradient of a graph is more nodes of the same kinds. The adjoint of a delay is a delay in the other
direction, and the two swap ends: the gradient of one's final value is the other's initial value.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import add

from gatework.graph import Axes, Graph, Node, ops
from gatework.graph.walk import postorder

# A rule takes a node y, the gradient g of y, and the position i of an arg. It gives that arg's gradient.
Rule = Callable[[Node, Node, int], Node]


def _choice(first: Node, g: Node, of_first: bool) -> Node:
    return first.map("select", g, 0) if of_first else first.map("select", 0, g)


def _broadcast(y: Node, g: Node, i: int) -> Node:
    [value] = y.args
    return ops.total(g, value.width) if value.axes == Axes.SHARED else ops.reduce("sum", g)


def _product(y: Node, g: Node, i: int) -> Node:
    if i % 2:
        return ops.product(y.args[i - 1], g, transposed=not y.attr)
    matrix, vector = y.args[i : i + 2]
    return Node("outer", (vector, g) if y.attr else (g, vector), matrix.type)


def _slice(y: Node, g: Node, i: int) -> Node:
    before, after = y.attr, y.args[0].width - y.attr - y.width
    parts = [ops.zeros(g.type.with_width(before)), g, ops.zeros(g.type.with_width(after))]
    return ops.concat([part for part in parts if part.width])


RULES: dict[str, Rule] = {
    "exp": lambda y, g, i: g * y,
    "log": lambda y, g, i: g / y.args[0],
    "sqrt": lambda y, g, i: g * 0.5 / y,
    "sigmoid": lambda y, g, i: g * (y * (1 - y)),
    "tanh": lambda y, g, i: g * (1 - y * y),
    "softplus": lambda y, g, i: g * y.args[0].map("sigmoid"),
    "add": lambda y, g, i: g,
    "sub": lambda y, g, i: -g if i else g,
    "mul": lambda y, g, i: g * y.args[1 - i],
    "div": lambda y, g, i: -(g * y / y.args[1]) if i else g / y.args[1],
    "maximum": lambda y, g, i: _choice(y.args[1].map("less", y.args[0]), g, i == 0),
    "select": lambda y, g, i: _choice(y.args[0], g, i == 1),
    "broadcast": _broadcast,
    "product": _product,
    "slice": _slice,
    "concat": lambda y, g, i: ops.part(g, sum(part.width for part in y.args[:i]), y.args[i].width),
    "sum": lambda y, g, i: ops.broadcast(g, y.args[0].type),
    "gather": lambda y, g, i: Node("scatter", (g, y.args[1]), y.args[0].type, y.attr),
}
FLAT = ("less", "equal", "peak", "dropout")


def _differentiable(node: Node) -> dict[int, Node]:
    """The args that a gradient flows to, by position."""
    if node.op in FLAT:
        return {}
    return {i: arg for i, arg in enumerate(node.args) if not (arg.type.integer or (node.op, i) == ("select", 0))}


def gradient(seeds: Mapping[Node, Node], wrt: Sequence[Node]) -> list[Node]:
    """The gradient for each node in `wrt`, given in `seeds` the gradients of some nodes that follow them."""
    graph = Graph({str(i): node for i, node in enumerate(seeds)}, {})
    active = _between(wrt, list(seeds))
    flows: dict[Node, list[Node]] = defaultdict(list, {node: [g] for node, g in seeds.items()})
    ends: dict[Node, list[Node]] = defaultdict(list)
    gradients: dict[Node, Node] = {}

    adjoints = {delay: ops.open_delay(delay.width, -delay.attr) for delay in graph.find("delay") if delay in active}
    for delay, adjoint in adjoints.items():
        initial, source = delay.args
        flows[source].append(adjoint)
        flows[initial].append(ops.final(adjoint))

    for node in reversed(graph.nodes):
        if node not in active or not flows[node]:
            continue
        g = gradients[node] = reduce(add, flows[node])
        if node.op == "final":
            ends[node.args[0]].append(g)
        elif node.op != "delay":
            for i, arg in _differentiable(node).items():
                if arg in active:
                    flows[arg].append(RULES[node.op](node, g, i))

    for delay, adjoint in adjoints.items():
        initial = reduce(add, ends[delay]) if ends[delay] else adjoint.args[0]
        adjoint.args = (initial, gradients.get(delay) or ops.zeros(delay.type))
    return [gradients.get(node) or ops.zeros(node.type) for node in wrt]


def _between(sources: Sequence[Node], sinks: Sequence[Node]) -> set[Node]:
    """The nodes on a differentiable path from a source to a sink."""
    upstream = postorder(sinks, lambda node: _differentiable(node).values())
    users = defaultdict(list)
    for node in upstream:
        for arg in _differentiable(node).values():
            users[arg].append(node)
    return set(postorder(sources, users.__getitem__))

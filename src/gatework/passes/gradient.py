"""Backpropagation through time, as a graph transformation.

The gradient of a graph is more nodes of the same kinds. The adjoint of a delay is a delay in the other
direction, and the two swap ends: the gradient of one's final value is the other's initial value.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from math import pi
from operator import add

from gatework.graph import Axes, Graph, Node, Op, ops
from gatework.graph.primitives import Delay, Trait, having
from gatework.graph.walk import postorder

# A rule takes a node y, the gradient g of y, and the position i of an arg. It gives that arg's gradient.
Rule = Callable[[Node, Node, int], Node]


def _choice(first: Node, g: Node, of_first: bool) -> Node:
    return first.map(Op.SELECT, g, 0) if of_first else first.map(Op.SELECT, 0, g)


def _changed_axes(y: Node) -> list[int]:
    return [axis for axis, size in enumerate(y.shape) if size != y.args[0].shape[axis]]


def _broadcast(y: Node, g: Node, i: int) -> Node:
    [value] = y.args
    return ops.total(g, value.shape) if value.axes == Axes.SHARED else ops.reduce(Op.SUM, g, _changed_axes(y))


def _product(y: Node, g: Node, i: int) -> Node:
    if i % 2:
        return ops.product(y.args[i - 1], g, transposed=not y.attr)
    matrix, vector = y.args[i : i + 2]
    return Node(Op.OUTER, (vector, g) if y.attr else (g, vector), matrix.type)


def _slice(y: Node, g: Node, i: int) -> Node:
    axis, start, step = y.attr
    if step < 0:
        g, start = ops.flip(g, axis), start + 1 - y.shape[axis]
    return ops.pad(g, start, y.args[0].shape[axis] - start - y.shape[axis], axis)


def _concat(y: Node, g: Node, i: int) -> Node:
    sizes = [part.shape[y.attr] for part in y.args]
    return ops.part(g, sum(sizes[:i]), sizes[i], y.attr)


def _max(y: Node, g: Node, i: int) -> Node:
    """Elements that tie for the largest share its gradient."""
    is_max = y.args[0].map(Op.EQUAL, ops.broadcast(y, y.args[0].type))
    return is_max * ops.broadcast(g / ops.reduce(Op.SUM, is_max, _changed_axes(y)), is_max.type)


RULES: dict[Op, Rule] = {
    Op.EXP: lambda y, g, i: g * y,
    Op.LOG: lambda y, g, i: g / y.args[0],
    Op.SQRT: lambda y, g, i: g * 0.5 / y,
    Op.SIGMOID: lambda y, g, i: g * (y * (1 - y)),
    Op.TANH: lambda y, g, i: g * (1 - y * y),
    Op.SOFTPLUS: lambda y, g, i: g * y.args[0].map(Op.SIGMOID),
    Op.SIN: lambda y, g, i: g * y.args[0].map(Op.COS),
    Op.COS: lambda y, g, i: -g * y.args[0].map(Op.SIN),
    Op.ERF: lambda y, g, i: g * (-y.args[0] * y.args[0]).map(Op.EXP) * (2 / pi**0.5),
    Op.ADD: lambda y, g, i: g,
    Op.SUB: lambda y, g, i: -g if i else g,
    Op.MUL: lambda y, g, i: g * y.args[1 - i],
    Op.DIV: lambda y, g, i: -(g * y / y.args[1]) if i else g / y.args[1],
    Op.MAXIMUM: lambda y, g, i: _choice(y.args[1].map(Op.LESS, y.args[0]), g, i == 0),
    Op.SELECT: lambda y, g, i: _choice(y.args[0], g, i == 1),
    Op.RESHAPE: lambda y, g, i: ops.reshape(g, y.args[0].shape),
    Op.TRANSPOSE: lambda y, g, i: ops.transpose(g, [y.attr.index(axis) for axis in range(len(y.attr))]),
    Op.BROADCAST: _broadcast,
    Op.SLICE: _slice,
    Op.HOLD: lambda y, g, i: ops.fold(lambda total: total + g, g.shape, Delay(-y.attr), y.axes),
    Op.PAIR: lambda y, g, i: Node(Op.PAIR_SUM, (g,), y.args[0].type, -y.attr),
    Op.PAIR_SUM: lambda y, g, i: ops.spread(g, Axes.PAIR, y.attr),
    Op.CONCAT: _concat,
    Op.SUM: lambda y, g, i: ops.broadcast(g, y.args[0].type),
    Op.MAX: _max,
    Op.PRODUCT: _product,
    Op.GATHER: lambda y, g, i: Node(Op.SCATTER, (g, y.args[1]), y.args[0].type, y.attr),
}
NO_GRADIENT = having(Trait.NO_GRADIENT)


def _differentiable(node: Node) -> dict[int, Node]:
    """The args that a gradient flows to, by position."""
    if node.op in NO_GRADIENT:
        return {}
    return {i: arg for i, arg in enumerate(node.args) if not (arg.type.integer or (node.op, i) == (Op.SELECT, 0))}


def gradient(seeds: Mapping[Node, Node], wrt: Sequence[Node]) -> list[Node]:
    """The gradient for each node in `wrt`, given in `seeds` the gradients of some nodes that follow them."""
    graph = Graph({str(i): node for i, node in enumerate(seeds)}, {})
    active = _between(wrt, list(seeds))
    flows: dict[Node, list[Node]] = defaultdict(list, {node: [g] for node, g in seeds.items()})
    ends: dict[Node, list[Node]] = defaultdict(list)
    gradients: dict[Node, Node] = {}

    adjoints = {
        delay: ops.open_delay(delay.shape, Delay(-delay.attr.direction, delay.attr.steps), axes=delay.axes)
        for delay in graph.find(Op.DELAY)
        if delay in active
    }
    for delay, adjoint in adjoints.items():
        initial, source = delay.args
        flows[source].append(adjoint)
        flows[initial].append(ops.final(adjoint))

    for node in reversed(graph.nodes):
        if node not in active or not flows[node]:
            continue
        g = gradients[node] = reduce(add, flows[node])
        if node.op == Op.FINAL:
            ends[node.args[0]].append(g)
        elif node.op != Op.DELAY:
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

"""One layer of `torch.nn.RNN`, `GRU` or `LSTM` as a graph, with its parameters just as PyTorch stores them."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from gatework.graph import Axes, Graph, Node, Op, Shape, ops
from gatework.graph.primitives import BACKWARD, FORWARD, Delay
from gatework.torch.operator import Operator

# From each gate's term in x, its term in h, and the states, to the next states.
Step = Callable[..., list[Node]]


def _rnn(activation: Callable[[Node], Node], of_x: Sequence[Node], of_h: Sequence[Node], h: Node) -> list[Node]:
    return [activation(of_x[0] + of_h[0])]


def _gru(of_x: Sequence[Node], of_h: Sequence[Node], h: Node) -> list[Node]:
    r, z = ((of_x[gate] + of_h[gate]).map(Op.SIGMOID) for gate in (0, 1))
    n = (of_x[2] + r * of_h[2]).map(Op.TANH)
    return [n + z * (h - n)]


def _lstm(of_x: Sequence[Node], of_h: Sequence[Node], h: Node, c: Node) -> list[Node]:
    i, f, g, o = (a + b for a, b in zip(of_x, of_h, strict=True))
    c = f.map(Op.SIGMOID) * c + i.map(Op.SIGMOID) * g.map(Op.TANH)
    return [o.map(Op.SIGMOID) * c.map(Op.TANH), c]


MODES: dict[str, tuple[int, Step]] = {  # the number of gates, and the step
    "RNN_TANH": (1, partial(_rnn, lambda v: v.map(Op.TANH))),
    "RNN_RELU": (1, partial(_rnn, lambda v: v.map(Op.MAXIMUM, 0))),
    "GRU": (3, _gru),
    "LSTM": (4, _lstm),
}


def state_widths(mode: str, units: int, projection: int) -> list[int]:
    """Of h, and for an LSTM of c."""
    return [projection or units, units] if mode == "LSTM" else [units]


@lru_cache(maxsize=64)
def layer(mode: str, inputs: int, units: int, projection: int, bias: bool, directions: int, started: bool) -> Operator:
    """From x, each direction's states if `started`, and the weights, to y and each direction's final states."""
    gates, step = MODES[mode]
    widths = state_widths(mode, units, projection)
    x = ops.data("x", Axes.STEP, inputs)
    stacks: list[list[Node]] = []  # each of PyTorch's weights, in its order, as a parameter for each gate
    starts: list[Node] = []
    ends: list[Node] = []
    ys = []

    def stack(count: int, shape: Shape) -> list[Node]:
        stacks.append([ops.parameter(f"{len(stacks)}.{gate}", shape) for gate in range(count)])
        return stacks[-1]

    def biased(terms: list[Node]) -> list[Node]:
        return [term + ops.broadcast(b, term.type) for term, b in zip(terms, stack(gates, (units,)), strict=True)]

    def start(width: int) -> Node:
        starts.append(ops.data(f"start {len(starts)}", Axes.SEQUENCE, width))
        return starts[-1]

    for direction in (FORWARD, BACKWARD)[:directions]:
        states = [ops.open_delay((width,), Delay(direction), start(width) if started else None) for width in widths]
        of_x, of_h = ([ops.product(matrix, v) for matrix in stack(gates, (units, v.size))] for v in (x, states[0]))
        if bias:
            of_x, of_h = biased(of_x), biased(of_h)
        following = step(of_x, of_h, *states)
        if projection:
            following[0] = ops.product(stack(1, (projection, units))[0], following[0])
        ends += map(ops.final, map(ops.close, states, following))
        ys.append(following[0])

    outputs = {"y": ops.concat(ys)} | {f"end {index}": end for index, end in enumerate(ends)}
    graph = Graph(outputs, {node.attr: node.shape for nodes in stacks for node in nodes})
    names = [[node.attr for node in nodes] for nodes in stacks]
    return Operator(graph, [node.attr for node in (x, *starts)], names, time_major=True)

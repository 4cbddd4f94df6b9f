"""Functions that build nodes: first the primitive ops, then what is composed from them."""

from collections.abc import Callable, Sequence

from gatework.graph.nodes import Axes, Node, Shape, Type
from gatework.graph.signatures import FORWARD


def data(name: str, axes: Axes, width: int, *, integer: bool = False) -> Node:
    """An input."""
    return Node("input", (), Type(axes, (width,), integer), name)


def parameter(name: str, shape: Shape) -> Node:
    """A stored vector or matrix."""
    return Node("parameter", (), Type(Axes.SHARED, shape), name)


def zeros(type: Type) -> Node:
    """Zero in every element."""
    return Node("constant", (), type, 0.0)


def broadcast(value: Node, type: Type) -> Node:
    """A parameter or a single number, repeated to fill a type."""
    return value if value.type == type else Node("broadcast", (value,), type)


def product(matrix: Node, vector: Node, *, transposed: bool = False) -> Node:
    """matrix @ vector."""
    return Node("product", (matrix, vector), vector.type.with_width(matrix.type.shape[transposed]), transposed)


def part(value: Node, start: int, width: int) -> Node:
    """value[start : start + width], from the one piece that holds it all if the value is a concat."""
    offset = start
    for piece in value.args if value.op == "concat" else ():
        if 0 <= offset <= piece.width - width:
            value, start = piece, offset
            break
        offset -= piece.width
    return value if width == value.width else Node("slice", (value,), value.type.with_width(width), start)


def concat(parts: Sequence[Node]) -> Node:
    """Vectors end to end."""
    width = sum(each.width for each in parts)
    return parts[0] if len(parts) == 1 else Node("concat", tuple(parts), parts[0].type.with_width(width))


def reduce(op: str, value: Node) -> Node:
    """The "sum" or the "peak" of a vector."""
    return Node(op, (value,), value.type.with_width(1))


def total(value: Node, width: int = 1) -> Node:
    """The sum over every real row: a single number, or a vector of the value's width."""
    return Node("total", (value,), Type(Axes.SHARED, (width,)))


def gather(table: Node, ids: Node, column: int = 0) -> Node:
    """table[ids[column]]."""
    return Node("gather", (table, ids), ids.type.with_width(table.width), column)


def open_delay(width: int, direction: int = FORWARD, initial: Node | None = None) -> Node:
    """A delay whose source is yet to be built: give it one with `close`. It starts at zero by default."""
    start = Type(Axes.SEQUENCE, (width,))
    initial = zeros(start) if initial is None else broadcast(initial, start)
    return Node("delay", (initial,), Type(Axes.STEP, (width,)), direction)


def close(delay: Node, source: Node) -> Node:
    """Give an open delay its source, and return the delay."""
    delay.args = (delay.args[0], source)
    return delay


def final(delay: Node) -> Node:
    """What a delay holds once its sequence has ended."""
    return Node("final", (delay,), Type(Axes.SEQUENCE, (delay.width,)))


def fold(step: Callable[[Node], Node], width: int, direction: int = FORWARD) -> Node:
    """The end of the recurrence value = step(value), started at zero."""
    value = open_delay(width, direction)
    return final(close(value, step(value)))


def hold(value: Node, direction: int = FORWARD) -> Node:
    """A sequence's value at each of its steps: a delay that is its own source."""
    held = open_delay(value.width, direction, value)
    return close(held, held)


def is_hold(delay: Node) -> bool:
    """Whether a delay only repeats its initial value, and so is no part of the state."""
    return delay.args[1] is delay


def minimum(a: Node, b: Node) -> Node:
    """The smaller of two, element by element."""
    return -(-a).map("maximum", -b)


def absolute(value: Node) -> Node:
    """|value|, with a gradient of zero at zero."""
    return value * (value.constant(0).map("less", value) - value.map("less", 0))


def mean(value: Node) -> Node:
    """The mean of a vector."""
    return reduce("sum", value) * (1 / value.width)


def layer_norm(value: Node) -> Node:
    """A vector with its mean removed and its variance scaled to one."""
    centred = value - broadcast(mean(value), value.type)
    return centred * broadcast(1 / (mean(centred * centred) + 1e-5).map("sqrt"), value.type)


def below_peak(value: Node) -> Node:
    """A vector shifted to be at most zero, so that its exp cannot overflow."""
    return value - broadcast(reduce("peak", value), value.type)


def softmax(value: Node) -> Node:
    """exp of a vector, scaled to add up to one."""
    weights = below_peak(value).map("exp")
    return weights * broadcast(1 / reduce("sum", weights), value.type)

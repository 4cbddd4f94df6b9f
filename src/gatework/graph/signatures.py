"""Type rules: for each op, the test that a node and its args must pass."""

from collections.abc import Callable

from gatework.graph.nodes import Axes, Node, Shape, Type
from gatework.graph.primitives import ACCUMULATING, BACKWARD, ELEMENTWISE, FORWARD, REDUCTIONS, Op


def terms(product: Node) -> list[tuple[Node, Node]]:
    """The (matrix, vector) pairs that a product adds up."""
    return list(zip(product.args[::2], product.args[1::2], strict=True))


def history_shape(delay: Node) -> Shape:
    """Of a delay's initial and final values. One of several steps holds them all, in order of time."""
    return delay.shape if delay.attr.steps == 1 else (delay.attr.steps, *delay.shape)


def _rows(*nodes: Node) -> bool:
    """Whether all are numbers, for each sequence or else for each step."""
    axes = nodes[0].axes
    return axes != Axes.SHARED and all(node.type == Type(axes, node.shape) for node in nodes)


def _vectors(*nodes: Node) -> bool:
    return _rows(*nodes) and all(len(node.shape) == 1 and node.axes != Axes.PAIR for node in nodes)


def _along_one(node: Node) -> bool:
    return _rows(node) and node.axes in (Axes.STEP, Axes.SOURCE)


def _shared(node: Node, *shape: int) -> bool:
    return node.type == Type(Axes.SHARED, shape)


def _ids(ids: Node, column: int, rows: Node) -> bool:
    return ids.type.integer and 0 <= column < ids.size and ids.axes == rows.axes and _rows(rows)


def _expands(small: Shape, large: Shape) -> bool:
    return len(small) == len(large) and all(few in (1, many) for few, many in zip(small, large, strict=True))


def _alike_off(axis: int, *nodes: Node) -> bool:
    """Whether shapes differ on one axis at most."""
    others = {node.shape[:axis] + node.shape[axis + 1 :] for node in nodes}
    return _rows(*nodes) and len(others) == 1 and all(0 <= axis < len(node.shape) for node in nodes)


def _elementwise(node: Node, *args: Node) -> bool:
    # The only arithmetic on shared values is adding up the sums that make a tied parameter's gradient.
    of_sums = node.op == Op.ADD and all(arg.op in (Op.ADD, *ACCUMULATING) for arg in args)
    return all(arg.type == node.type for arg in args) and (_rows(node) or of_sums)


def _broadcast(node: Node, value: Node) -> bool:
    if value.op in (Op.PARAMETER, Op.ARRAY):
        return _rows(node) and node.axes != Axes.PAIR and value.shape in ((1,), node.shape)
    return _rows(node, value) and _expands(value.shape, node.shape)


def _transpose(node: Node, value: Node) -> bool:
    is_permutation = sorted(node.attr) == list(range(len(value.shape)))
    return _rows(node, value) and is_permutation and node.shape == tuple(value.shape[axis] for axis in node.attr)


def _slice(node: Node, value: Node) -> bool:
    axis, start, step = node.attr
    if not _alike_off(axis, node, value) or step not in (1, -1):
        return False
    return all(0 <= end < value.shape[axis] for end in (start, start + step * (node.shape[axis] - 1)))


def _hold(node: Node, value: Node) -> bool:
    return _along_one(node) and value.type == Type(Axes.SEQUENCE, node.shape) and node.attr in (FORWARD, BACKWARD)


def _paired(pair: Node, single: Node, direction: int) -> bool:
    return _along_one(single) and pair.type == Type(Axes.PAIR, single.shape) and direction in (FORWARD, BACKWARD)


def _concat(node: Node, *parts: Node) -> bool:
    return _alike_off(node.attr, node, *parts) and node.shape[node.attr] == sum(p.shape[node.attr] for p in parts)


def _product(node: Node, *args: Node) -> bool:
    order = -1 if node.attr else 1
    return (bool(args) and len(args) % 2 == 0) and all(
        matrix.op == Op.PARAMETER and _vectors(node, vector) and _shared(matrix, *(node.size, vector.size)[::order])
        for matrix, vector in terms(node)
    )


def _gather(node: Node, table: Node, ids: Node) -> bool:
    fits = table.op == Op.PARAMETER and _shared(table, table.shape[0], node.size)
    return fits and _vectors(node) and _ids(ids, node.attr, node)


def _dropout(node: Node, key: Node) -> bool:
    return 0 <= node.attr.rate < 1 and 0 <= node.attr.salt < 2**31 and _vectors(node) and _ids(key, 0, node)


def _delay(node: Node, initial: Node, source: Node) -> bool:
    direction, steps, _ = node.attr
    reaches = direction in (FORWARD, BACKWARD) and (steps == 1 or (steps > 1 and _vectors(node)))
    of_steps = node.type == source.type and _along_one(node)
    return reaches and of_steps and initial.type == Type(Axes.SEQUENCE, history_shape(node))


def _total(node: Node, value: Node) -> bool:
    return _rows(value) and value.axes != Axes.PAIR and (_shared(node, *value.shape) or _shared(node, 1))


def _scatter(node: Node, value: Node, ids: Node) -> bool:
    return (
        len(node.shape) == 2
        and _shared(node, *node.shape[:1], value.size)
        and _vectors(value)
        and _ids(ids, node.attr, value)
    )


SIGNATURES: dict[Op, Callable[..., bool]] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **dict.fromkeys(REDUCTIONS, lambda node, value: _rows(node, value) and _expands(node.shape, value.shape)),
    Op.INPUT: lambda node: node.axes not in (Axes.SHARED, Axes.PAIR) and len(node.shape) == 1,
    Op.PARAMETER: lambda node: _shared(node, *node.shape) and bool(node.shape),
    Op.ARRAY: lambda node: _shared(node, *node.shape) and len(node.attr) == node.size,
    Op.CONSTANT: lambda node: _rows(node) or (node.attr == 0 and _shared(node, *node.shape)),  # the empty sum
    Op.IOTA: _vectors,
    Op.RESHAPE: lambda node, value: _rows(node, value) and node.size == value.size,
    Op.TRANSPOSE: _transpose,
    Op.BROADCAST: _broadcast,
    Op.SLICE: _slice,
    Op.HOLD: _hold,
    Op.CONCAT: _concat,
    Op.PRODUCT: _product,
    Op.GATHER: _gather,
    Op.CAST: lambda node, ids: _ids(ids, 0, node) and ids.shape == node.shape,
    Op.DROPOUT: _dropout,
    Op.DELAY: _delay,
    Op.FINAL: lambda node, delay: delay.op == Op.DELAY and node.type == Type(Axes.SEQUENCE, history_shape(delay)),
    Op.PAIR: lambda node, value: _paired(node, value, node.attr),
    Op.PAIR_SUM: lambda node, value: _paired(value, node, node.attr),
    Op.PAIR_MAX: lambda node, value: _paired(value, node, node.attr) and node.axes == Axes.STEP,
    Op.TOTAL: _total,
    Op.OUTER: lambda node, left, right: _vectors(left, right) and _shared(node, left.size, right.size),
    Op.SCATTER: _scatter,
}

"""The closed set of ops. Each is listed with its meaning and the test that a node of it must pass."""

from collections.abc import Callable

from gatework.graph.nodes import Axes, Node, Type

FORWARD, BACKWARD = 1, -1

ELEMENTWISE = {
    **dict.fromkeys(["exp", "log", "sqrt", "sigmoid", "tanh", "softplus"], 1),
    **dict.fromkeys(["add", "sub", "mul", "div", "maximum"], 2),
    **dict.fromkeys(["less", "equal"], 2),  # one where it holds, else zero
    "select": 3,  # the second arg where the first is not zero, else the third
}
ACCUMULATING = ("total", "outer", "scatter")


def terms(product: Node) -> list[tuple[Node, Node]]:
    """The (matrix, vector) pairs that a product adds up."""
    return list(zip(product.args[::2], product.args[1::2], strict=True))


def _rows(*nodes: Node) -> bool:
    """Whether all are vectors of numbers, one for each sequence or else one for each step."""
    axes = nodes[0].axes
    return axes != Axes.SHARED and all(node.type == Type(axes, (node.width,)) for node in nodes)


def _shared(node: Node, *shape: int) -> bool:
    return node.type == Type(Axes.SHARED, shape)


def _ids(ids: Node, column: int, rows: Node) -> bool:
    in_range = type(column) is int and 0 <= column < ids.width
    return ids.type.integer and in_range and ids.axes == rows.axes and _rows(rows)


def _elementwise(node: Node, *args: Node) -> bool:
    # The only arithmetic on shared values is adding up the sums that make a tied parameter's gradient.
    of_sums = node.op == "add" and all(arg.op in ("add", *ACCUMULATING) for arg in args)
    alike = len(args) == ELEMENTWISE[node.op] and all(arg.type == node.type for arg in args)
    return alike and (_rows(node) or of_sums)


def _input(node: Node) -> bool:
    """Data from the caller. attr: its name."""
    return isinstance(node.attr, str) and node.axes != Axes.SHARED and len(node.type.shape) == 1


def _parameter(node: Node) -> bool:
    """A stored vector or matrix. attr: its name."""
    return isinstance(node.attr, str) and _shared(node, *node.type.shape)


def _constant(node: Node) -> bool:
    """attr in every element. A shared constant is the empty sum."""
    return type(node.attr) is float and (_rows(node) or (node.attr == 0 and _shared(node, *node.type.shape)))


def _iota(node: Node) -> bool:
    """0, 1, 2, ... along the width."""
    return _rows(node)


def _broadcast(node: Node, value: Node) -> bool:
    """A parameter repeated for every row, a single number repeated along the width, or both."""
    source = value.op == "parameter" or _rows(node, value)
    return _rows(node) and source and value.type.shape in ((1,), (node.width,))


def _product(node: Node, *args: Node) -> bool:
    """A sum of matrix @ vector, from args that alternate the two. attr: whether matrices are transposed."""
    order = -1 if node.attr else 1
    return (bool(args) and len(args) % 2 == 0 and type(node.attr) is bool) and all(
        matrix.op == "parameter" and _rows(node, vector) and _shared(matrix, *(node.width, vector.width)[::order])
        for matrix, vector in terms(node)
    )


def _slice(node: Node, value: Node) -> bool:
    """Adjacent elements. attr: the first."""
    return _rows(node, value) and type(node.attr) is int and 0 <= node.attr <= value.width - node.width


def _concat(node: Node, *parts: Node) -> bool:
    """Vectors end to end."""
    return _rows(node, *parts) and node.width == sum(part.width for part in parts)


def _reduction(node: Node, value: Node) -> bool:
    """The sum or the peak (largest element) of a vector. A peak only steadies exp, and has no gradient."""
    return _rows(node, value) and node.width == 1


def _delay(node: Node, initial: Node, source: Node) -> bool:
    """The source one step earlier, and `initial` at the first step. attr: the direction of time."""
    steps = node.type == source.type == Type(Axes.STEP, (node.width,))
    directed = type(node.attr) is int and node.attr in (FORWARD, BACKWARD)
    return steps and directed and initial.type == Type(Axes.SEQUENCE, (node.width,))


def _final(node: Node, delay: Node) -> bool:
    """What a delay holds once its sequence has ended."""
    return delay.op == "delay" and node.type == Type(Axes.SEQUENCE, (delay.width,))


def _gather(node: Node, table: Node, ids: Node) -> bool:
    """The row of a table that an id names. attr: which column of `ids` holds it."""
    fits = table.op == "parameter" and _shared(table, table.type.shape[0], node.width)
    return fits and _ids(ids, node.attr, node)


def _dropout(node: Node, key: Node) -> bool:
    """0 with probability `rate`, else 1 / (1 - rate), by a hash of key and salt. attr: (rate, salt)."""
    match node.attr:
        case (float(rate), int(salt)):
            return 0 <= rate < 1 and 0 <= salt < 2**31 and _ids(key, 0, node)
    return False


def _total(node: Node, value: Node) -> bool:
    """The sum over every real row, and over the width too when the result is a single number."""
    return _rows(value) and (_shared(node, value.width) or _shared(node, 1))


def _outer(node: Node, left: Node, right: Node) -> bool:
    """The sum of outer products over every real row."""
    return _rows(left, right) and _shared(node, left.width, right.width)


def _scatter(node: Node, value: Node, ids: Node) -> bool:
    """A table that holds, in each row, the sum of the values with that id. attr: as for gather."""
    return _shared(node, node.type.shape[0], value.width) and _ids(ids, node.attr, value)


SIGNATURES: dict[str, Callable[..., bool]] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    "input": _input,
    "parameter": _parameter,
    "constant": _constant,
    "iota": _iota,
    "broadcast": _broadcast,
    "product": _product,
    "slice": _slice,
    "concat": _concat,
    "sum": _reduction,
    "peak": _reduction,
    "delay": _delay,
    "final": _final,
    "gather": _gather,
    "dropout": _dropout,
    "total": _total,
    "outer": _outer,
    "scatter": _scatter,
}

# A dropout mask is MurmurHash3's finaliser of key + (salt + element) * HASH_STEP, in 32 bits: each round
# is x = (x ^ x >> shift) * factor. The top 24 bits, as a fraction, are compared with the rate.
HASH_STEP = 0x9E3779B9
HASH_ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1))

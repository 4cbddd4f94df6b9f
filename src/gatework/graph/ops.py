"""Functions that build nodes: first the primitive ops, then what is composed from them."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce as fold_left
from itertools import combinations
from math import prod
from operator import mul

from gatework.graph.nodes import Axes, DType, Node, Shape, Type
from gatework.graph.primitives import FORWARD, Delay, Op, Slice
from gatework.graph.signatures import history_shape

LAST = (-1,)
ONE_STEP = Delay()


def data(name: str, axes: Axes, width: int, *, integer: bool = False) -> Node:
    """An input."""
    return Node(Op.INPUT, (), Type(axes, (width,), DType.INTEGER if integer else DType.FLOAT), name)


def parameter(name: str, shape: Shape) -> Node:
    """A stored array."""
    return Node(Op.PARAMETER, (), Type(Axes.SHARED, shape), name)


def array(values: Iterable[float], shape: Shape) -> Node:
    """Fixed numbers. Like a parameter, they reach the rows by `broadcast`."""
    return Node(Op.ARRAY, (), Type(Axes.SHARED, shape), tuple(map(float, values)))


def zeros(type: Type) -> Node:
    """Zero in every element."""
    return Node(Op.CONSTANT, (), type, 0.0)


def reshape(value: Node, shape: Shape) -> Node:
    """The same elements in C order."""
    value = value.args[0] if value.op == Op.RESHAPE else value
    return value if value.shape == shape else Node(Op.RESHAPE, (value,), Type(value.axes, shape))


def flatten(value: Node) -> Node:
    """The elements as one vector."""
    return reshape(value, (value.size,))


def transpose(value: Node, order: Sequence[int]) -> Node:
    """The axes in another order."""
    shape, moved = tuple(value.shape[axis] for axis in order), [axis for axis in order if value.shape[axis] > 1]
    if moved == sorted(moved):
        return reshape(value, shape)
    return Node(Op.TRANSPOSE, (value,), Type(value.axes, shape), tuple(order))


def broadcast(value: Node, type: Type) -> Node:
    """A shared value repeated for every row, or a row's value repeated by NumPy's rule."""
    if value.op == Op.CONSTANT:
        return value if value.type == type else Node(Op.CONSTANT, (), type, value.attr)
    if value.axes != Axes.SHARED:
        value = reshape(value, (1,) * (len(type.shape) - len(value.shape)) + value.shape)
    return value if value.type == type else Node(Op.BROADCAST, (value,), type)


def hold(value: Node, direction: int = FORWARD, axes: Axes = Axes.STEP) -> Node:
    """A sequence's value at each of its steps."""
    type = Type(axes, value.shape)
    return (
        Node(value.op, value.args, type, value.attr) if is_uniform(value) else Node(Op.HOLD, (value,), type, direction)
    )


def spread(value: Node, axes: Axes, direction: int) -> Node:
    """A value repeated along the ragged axes that it lacks. One that does not vary can go along any."""
    if value.axes == axes:
        return value
    if axes != Axes.PAIR:
        return hold(per_sequence(value) or value, direction, axes)
    if value.op == Op.CONSTANT:
        return zeros(Type(axes, value.shape)).constant(value.attr)
    value = hold(value, direction) if value.axes == Axes.SEQUENCE else value
    return Node(Op.PAIR, (value,), Type(axes, value.shape), direction)


def over_source(op: Op, pairs: Node, direction: int) -> Node:
    """The "pair_sum" or "pair_max" at each step of time."""
    return Node(op, (pairs,), Type(Axes.STEP, pairs.shape), direction)


def per_sequence(value: Node) -> Node | None:
    """The reverse of `hold`, or None for a value that may change from step to step."""
    if value.op == Op.HOLD:
        return value.args[0]
    return Node(value.op, value.args, Type(Axes.SEQUENCE, value.shape), value.attr) if is_uniform(value) else None


def is_uniform(value: Node) -> bool:
    """Whether a value is the same in every row without being computed."""
    return value.op in (Op.CONSTANT, Op.IOTA) or (value.op == Op.BROADCAST and value.args[0].axes == Axes.SHARED)


def product(matrix: Node, vector: Node, *, transposed: bool = False) -> Node:
    """matrix @ vector, for a parameter."""
    return Node(Op.PRODUCT, (matrix, vector), vector.type.with_shape(matrix.shape[transposed]), transposed)


def _resized(value: Node, axis: int, size: int) -> Type:
    return value.type.with_shape(*value.shape[:axis], size, *value.shape[axis + 1 :])


def part(value: Node, start: int, size: int, axis: int = 0) -> Node:
    """value[start : start + size] on one axis, from the one piece that holds it all if the value is a concat."""
    offset = start
    for piece in value.args if (value.op, value.attr) == (Op.CONCAT, axis) else ():
        if 0 <= offset <= piece.shape[axis] - size:
            value, start = piece, offset
            break
        offset -= piece.shape[axis]
    if (start, size) == (0, value.shape[axis]):
        return value
    return Node(Op.SLICE, (value,), _resized(value, axis, size), Slice(axis, start))


def flip(value: Node, axis: int) -> Node:
    """One axis in reverse."""
    return Node(Op.SLICE, (value,), value.type, Slice(axis, value.shape[axis] - 1, -1))


def concat(parts: Sequence[Node], axis: int = 0) -> Node:
    """Values end to end."""
    size = sum(each.shape[axis] for each in parts)
    return parts[0] if len(parts) == 1 else Node(Op.CONCAT, tuple(parts), _resized(parts[0], axis, size), axis)


def reduce(op: Op, value: Node, axes: Iterable[int] = LAST) -> Node:
    """The sum or the max along some axes, which keep a size of 1."""
    reduced = {axis % len(value.shape) for axis in axes if value.shape}
    shape = tuple(1 if axis in reduced else size for axis, size in enumerate(value.shape))
    return value if shape == value.shape else Node(op, (value,), Type(value.axes, shape))


def total(value: Node, shape: Shape = (1,)) -> Node:
    """The sum over every real row: a single number, or an array of the value's shape."""
    return Node(Op.TOTAL, (value,), Type(Axes.SHARED, shape))


def addends(node: Node) -> list[Node]:
    """The sums over the batch that a shared value adds up."""
    found, pending = [], [node]
    while pending:
        node = pending.pop()
        if node.op == Op.ADD:
            pending += node.args
        elif node.op != Op.CONSTANT:
            found.append(node)
    return found


def gather(table: Node, ids: Node, column: int = 0) -> Node:
    """table[ids[column]]."""
    return Node(Op.GATHER, (table, ids), ids.type.with_shape(table.shape[1]), column)


def open_delay(shape: Shape, delay: Delay = ONE_STEP, initial: Node | None = None, axes: Axes = Axes.STEP) -> Node:
    """A delay whose source is yet to be built: give it one with `close`. It starts at zero by default."""
    node = Node(Op.DELAY, (), Type(axes, shape), delay)
    start = Type(Axes.SEQUENCE, history_shape(node))
    node.args = (zeros(start) if initial is None else broadcast(initial, start),)
    return node


def close(delay: Node, source: Node) -> Node:
    """Give an open delay its source, and return the delay."""
    delay.args = (delay.args[0], source)
    return delay


def final(delay: Node) -> Node:
    """What a delay holds once its sequence has ended."""
    return Node(Op.FINAL, (delay,), Type(Axes.SEQUENCE, history_shape(delay)))


def fold(step: Callable[[Node], Node], shape: Shape, delay: Delay, axes: Axes = Axes.STEP) -> Node:
    """The end of the recurrence value = step(value), started at zero."""
    value = open_delay(shape, delay, axes=axes)
    return final(close(value, step(value)))


def pad(value: Node, before: int, after: int, axis: int) -> Node:
    """A value between zeros."""
    parts = [zeros(_resized(value, axis, before)), value, zeros(_resized(value, axis, after))]
    return concat([each for each in parts if each.size], axis)


def take(value: Node, chosen: range, axis: int) -> Node:
    """Evenly spaced elements of one axis. They are the first column, when the axis is cut into rows of a step."""
    if chosen.step < 0:
        return flip(take(value, chosen[::-1], axis), axis)
    span = part(value, chosen.start, chosen[-1] - chosen.start + 1, axis)
    if span.shape[axis] == len(chosen):
        return span
    before, after = value.shape[:axis], value.shape[axis + 1 :]
    rows = reshape(pad(span, 0, chosen.step - 1, axis), (*before, len(chosen), chosen.step, *after))
    return reshape(part(rows, 0, 1, axis + 1), (*before, len(chosen), *after))


def einsum(operands: Sequence[tuple[Node, str]], result: str) -> Node:
    """A product of values, with a letter for each axis, summed over the letters that are not in the result.

    Back ends fuse the broadcasts, the product and the sum into one pass over the largest operand, as it lies.
    """
    operands = [_diagonal(*_untransposed(*operand)) for operand in operands]
    sizes = {letter: 1 for _, letters in operands for letter in letters}
    sizes |= {letter: n for node, letters in operands for letter, n in zip(letters, node.shape, strict=True) if n > 1}
    if len(operands) > 2:  # the pair that makes the least work goes first
        pairs = {(i, j): {*a, *b} for (i, (_, a)), (j, (_, b)) in combinations(enumerate(operands), 2)}
        first, second = min(pairs, key=lambda pair: (prod(sizes[c] for c in pairs[pair]), pairs[pair] <= {*result}))
        rest = [operand for index, operand in enumerate(operands) if index not in (first, second)]
        wanted = result + "".join(letters for _, letters in rest)
        kept = "".join(c for c in dict.fromkeys(operands[first][1] + operands[second][1]) if c in wanted)
        return einsum([(einsum([operands[first], operands[second]], kept), kept), *rest], result)
    sums_nothing = all(letter in result for letter, size in sizes.items() if size > 1)
    order = result if sums_nothing else max(operands, key=lambda operand: operand[0].size)[1]
    for _, letters in operands:
        new = [letter for letter in letters if letter not in order and sizes[letter] > 1]
        last = "".join(letter for letter in new if letter == letters[-1])
        order = "".join(letter for letter in new if letter != last) + order + last
    type = operands[0][0].type.with_shape(*(sizes[letter] for letter in order))
    terms = fold_left(mul, (broadcast(_arranged(node, letters, order), type) for node, letters in operands))
    summed = reduce(Op.SUM, terms, [axis for axis, letter in enumerate(order) if letter not in result])
    return _arranged(summed, order, result)


def _untransposed(value: Node, letters: str) -> tuple[Node, str]:
    if value.op != Op.TRANSPOSE:
        return value, letters
    return value.args[0], "".join(letter for _, letter in sorted(zip(value.attr, letters, strict=True)))


def _diagonal(value: Node, letters: str) -> tuple[Node, str]:
    """The elements whose indices agree wherever a letter is repeated."""
    for letter in sorted(set(letters)):
        while letters.count(letter) > 1:
            pair = letters.index(letter), letters.rindex(letter)
            rest, size = [axis for axis in range(len(letters)) if axis not in pair], value.shape[pair[0]]
            square = reshape(transpose(value, [*rest, *pair]), (*(value.shape[axis] for axis in rest), size * size))
            value = take(square, range(0, size * size, size + 1), len(rest))
            letters = "".join(letters[axis] for axis in rest) + letter
    return value, letters


def _arranged(value: Node, letters: str, order: str) -> Node:
    """A value with an axis for each letter of `order`. Those that it gains or loses have a size of 1."""
    sizes = dict(zip(letters, value.shape, strict=True))
    moved = transpose(value, sorted(range(len(letters)), key=lambda axis: order.find(letters[axis])))
    return reshape(moved, tuple(sizes.get(letter, 1) for letter in order))


def cumsum(value: Node, axis: int) -> Node:
    """Running sums, in rounds that each double the reach (Hillis and Steele)."""
    size = value.shape[axis]
    for shift in (2**bit for bit in range((size - 1).bit_length())):
        value = value + pad(part(value, 0, size - shift, axis), shift, 0, axis)
    return value


def minimum(a: Node, b: Node) -> Node:
    """The smaller of two, element by element."""
    return -(-a).map(Op.MAXIMUM, -b)


def absolute(value: Node) -> Node:
    """|value|, with a gradient of zero at zero."""
    return value * (value.constant(0).map(Op.LESS, value) - value.map(Op.LESS, 0))


def mean(value: Node, axes: Iterable[int] = LAST) -> Node:
    """The mean along some axes, which keep a size of 1."""
    summed = reduce(Op.SUM, value, axes)
    return summed * (summed.size / value.size)


def rms_norm(value: Node, eps: float) -> Node:
    """A value scaled to a root mean square of one along its last axis."""
    return value * broadcast(1 / (mean(value * value) + eps).map(Op.SQRT), value.type)


def layer_norm(value: Node) -> Node:
    """A value with its mean removed and its variance scaled to one along its last axis."""
    return rms_norm(value - broadcast(mean(value), value.type), 1e-5)


def below_max(value: Node) -> Node:
    """A value shifted to be at most zero along its last axis, so that its exp cannot overflow."""
    return value - broadcast(reduce(Op.MAX, value).map(Op.STOP_GRADIENT), value.type)


def softmax(value: Node) -> Node:
    """exp of a value, scaled to add up to one along its last axis."""
    weights = below_max(value).map(Op.EXP)
    return weights * broadcast(1 / reduce(Op.SUM, weights), value.type)


def logsumexp(value: Node, axes: Sequence[int]) -> Node:
    """log(sum(exp(value))) along some axes, which keep a size of 1. It is infinite only if the max is."""
    largest = reduce(Op.MAX, value, axes).map(Op.STOP_GRADIENT)
    shift = (largest - largest).map(Op.EQUAL, 0).map(Op.SELECT, largest, 0)
    return reduce(Op.SUM, (value - broadcast(shift, value.type)).map(Op.EXP), axes).map(Op.LOG) + shift

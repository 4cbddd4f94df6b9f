"""Elementwise ops, reductions, products and norms. What depends on stored values alone is worked out at once."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce as fold_left
from math import prod
from typing import Any

import numpy as np

from gatework.exchange.tensors import layout
from gatework.exchange.tensors.values import (
    TIME,
    Free,
    Stored,
    Tensor,
    Value,
    as_value,
    check_size,
    computed,
    expect,
    is_long,
    replaced,
    static,
    stepwise,
    stored,
    together,
    uniform,
)
from gatework.graph import Node, Op, ops
from gatework.graph.primitives import Delay
from gatework.language.vec import Vec, apply
from gatework.layers import Max, Mean

MAX_ROWS = 32  # a matrix that meets more vectors in one step does so in one fused sum, and not in a product for each
STEP_NUMBER = Delay(name="step number")


def elementwise(on_nodes: Callable[..., Node], on_arrays: Callable[..., Any] | None, *operands: Any) -> Value:
    """A function of values or numbers that broadcast."""
    values = list(map(as_value, operands))
    shape = layout.joint_shape(*(value.shape for value in values))
    if on_arrays and len(arrays := [value for value in values if isinstance(value, Stored)]) == len(values):
        counts = any(each.array.dtype == object for each in arrays) and any(e.array.dtype.kind == "f" for e in arrays)
        if not counts:  # a length that meets a fraction is a number, and no longer a size
            with np.errstate(all="ignore"):
                return max(arrays, key=lambda each: bool(each.name)).holding(on_arrays(*(a.array for a in arrays)))
    expect(all(size.zeros is None for size in shape if isinstance(size, Free)), "a convolution after padding of time")
    tensors = together(layout.aligned(value, shape) for value in values)
    order = layout.memory_order(tensors, shape)
    return Tensor.of(on_nodes(*(layout.spread(tensor, shape, order) for tensor in tensors)), shape, order)


def _primitive(op: Op, on_arrays: Callable[..., Any] | None = None) -> Callable[..., Value]:
    return partial(elementwise, lambda first, *others: first.map(op, *others), on_arrays)


add, sub, mul = _primitive(Op.ADD, operator.add), _primitive(Op.SUB, operator.sub), _primitive(Op.MUL, operator.mul)
div, equal = _primitive(Op.DIV, operator.truediv), _primitive(Op.EQUAL, operator.eq)
maximum, minimum = _primitive(Op.MAXIMUM, np.maximum), partial(elementwise, ops.minimum, np.minimum)
exp, log, sin, cos = (_primitive(Op(name), getattr(np, name)) for name in ("exp", "log", "sin", "cos"))
erf, absolute = _primitive(Op.ERF), partial(elementwise, ops.absolute, np.abs)
negative = partial(elementwise, operator.neg, operator.neg)
logical_not = partial(elementwise, lambda node: node.map(Op.EQUAL, 0), np.logical_not)
# The floor keeps the gradient finite at zero, where a spectrum's magnitude is during silence.
sqrt = partial(elementwise, lambda node: node.constant(1e-36).map(Op.MAXIMUM, node).map(Op.SQRT), np.sqrt)


def activate(function: Callable[[Vec], Vec], value: Any) -> Value:
    """An elementwise function of the cell language."""
    return elementwise(lambda node: apply(function, node)[0], None, value)


def steps(time: Free) -> Tensor:
    """0, 1, 2, ... along time."""
    number = ops.open_delay((1,), STEP_NUMBER)
    return Tensor.of(ops.close(number, number + 1), [time])


def less(a: Any, b: Any) -> Value:
    """a < b. A network sees only real steps, so a mask made from lengths is true all over."""
    a, b = as_value(a), as_value(b)
    if isinstance(length := uniform(b), Free) and not length.extra:
        is_step = isinstance(a, Tensor) and a.node.attr == STEP_NUMBER and length.is_time
        if is_step or uniform(a) == 0:
            return stored(np.ones([1] * max(len(a.shape), len(b.shape)), bool))
    return _primitive(Op.LESS, operator.lt)(a, b)


def where(condition: Value, a: Any, b: Any) -> Value:
    """a where the condition holds, else b."""
    a, b = as_value(a), as_value(b)
    if (always := uniform(condition)) is not None:
        return layout.expand(a if always else b, layout.joint_shape(condition.shape, a.shape, b.shape))
    return _primitive(Op.SELECT, np.where)(condition, a, b)


def clip(value: Value, low: Any = None, high: Any = None) -> Value:
    """A value kept between bounds."""
    value = value if low is None else maximum(value, low)
    return value if high is None else minimum(value, high)


def power(base: Any, exponent: Any) -> Value:
    """base ** exponent, for a constant exponent or a positive base."""
    base, number = as_value(base), uniform(exponent := as_value(exponent))
    if number is None or (isinstance(base, Stored) and base.array.dtype != object):
        expect(isinstance(base, Stored), "a base or an exponent that is constant")
        return elementwise(lambda a, b: (b * a.map(Op.LOG)).map(Op.EXP), operator.pow, base, exponent)
    base = layout.expand(computed(base), exponent.shape)
    if number < 0:
        return div(1.0, power(base, -number))
    if number in range(17):
        return fold_left(mul, [base] * int(number)) if number else layout.expand(stored(1.0), base.shape)
    expect(number % 1, f"a whole exponent of at most 16, got {number}")
    return sqrt(base) if number == 0.5 else exp(mul(log(maximum(1e-36, base)), number))


def reduce(how: str, value: Value, axes: Iterable[int] | None = None, keepdims: bool = True) -> Value:
    """The sum, mean, max or min along some axes, by default all. Along time, that is pooling."""
    shape = list(value.shape)
    axes = sorted({range(len(shape))[axis] for axis in axes or range(len(shape))})
    if isinstance(value, Stored):
        return value.holding(getattr(np, how)(value.array, tuple(axes), keepdims=keepdims))
    if how == "min":
        return negative(reduce("max", negative(value), axes, keepdims))
    node, within = value.node, [label for axis in axes if isinstance(label := value.axes[axis], int)]
    node = (
        ops.mean(node, within) if how == "mean" and within else ops.reduce(Op(how.replace("mean", "sum")), node, within)
    )
    for axis in axes:
        if isinstance(size := shape[axis], Free):
            expect(size.is_time and not size.extra, f"to pool over a sequence's own steps, got the axis of {size}")
            node, delay = ops.flatten(stepwise(node)), Delay(name="pooled")
            node = (Max() if how == "max" else Mean()).pool(node, delay)
            if how == "sum":
                node = node * ops.broadcast(computed(stored(size)).node, node.type)
        shape[axis] = 1
    result = Tensor.of(node, shape, value.order)
    return result if keepdims or not axes else layout.squeeze(result, axes)


def cumsum(value: Value, axis: int) -> Value:
    """Running sums."""
    if isinstance(value, Stored):
        return value.holding(value.array.cumsum(axis))
    if not isinstance(label := value.axes[axis], Free):
        return value if label is None else Tensor(ops.cumsum(value.node, label), value.axes)
    expect(label == TIME, f"sums that run forward in time, got the axis of {label}")
    earlier = ops.open_delay(value.node.shape, Delay(name="sum"))
    return Tensor(ops.close(earlier, earlier + stepwise(value.node)).args[1], value.axes)


def _below_max(value: Value, axis: int) -> Value:
    return sub(value, _primitive(Op.STOP_GRADIENT)(reduce("max", value, [axis])))


def softmax(value: Value, axis: int) -> Value:
    """Along any axis. Along time, it gives the weights of attention."""
    weights = exp(_below_max(value, axis))
    return div(weights, reduce("sum", weights, [axis]))


def log_softmax(value: Value, axis: int) -> Value:
    """log(softmax(value)), without underflow."""
    shifted = _below_max(value, axis)
    return sub(shifted, log(reduce("sum", exp(shifted), [axis])))


def affine(value: Value, gain: Value | None, bias: Value | None) -> Value:
    """gain * value + bias, of which either may be absent."""
    value = value if gain is None else mul(value, gain)
    return value if bias is None else add(value, bias)


def normalize(value: Value, axes: Sequence[int], eps: float, centred: bool = True) -> Value:
    """A value with a mean square of one along some axes."""
    value = sub(value, reduce("mean", value, axes)) if centred else value
    return div(value, sqrt(add(reduce("mean", mul(value, value), axes), eps)))


def per_channel(weight: Any, value: Value) -> Any:
    """A vector, if there is one, along the second axis of a value."""
    return weight and layout.unsqueeze(weight, *range(1, len(value.shape) - 1))


def batch_norm(value: Value, gain: Any, bias: Any, mean: Stored, variance: Stored, eps: float) -> Value:
    """With the stored statistics, which are not trained."""
    centre, deviation = replace(mean, fixed=True), sqrt(add(replace(variance, fixed=True), eps))
    value = div(sub(value, per_channel(centre, value)), per_channel(deviation, value))
    return affine(value, per_channel(gain, value), per_channel(bias, value))


def group_norm(value: Value, groups: int, gain: Any, bias: Any, eps: float) -> Value:
    """Each group of channels normalised over itself and all later axes."""
    grouped = layout.reshape(value, replaced(value.shape, 1, groups, -1))
    value = layout.reshape(normalize(grouped, range(2, len(grouped.shape)), eps), value.shape)
    return affine(value, per_channel(gain, value), per_channel(bias, value))


def linear(value: Value, weight: Value, bias: Value | None = None) -> Value:
    """The last axes of a value, summed against all but the first axis of a weight."""
    count = len(weight.shape) - 1
    outer, inner = list(value.shape[:-count]), value.shape[-count:]
    if isinstance(value, Stored) and isinstance(weight, Stored):
        check_size([*outer, weight.shape[0]])
        return affine(weight.holding(np.tensordot(value.array, np.moveaxis(weight.array, 0, -1), count)), None, bias)
    expect(inner == weight.shape[1:], f"a weight for {inner} features, got one of shape {weight.shape}")
    rows = prod(map(static, filter(is_long, outer)))
    if isinstance(value, Stored) or isinstance(weight, Tensor) or rows > MAX_ROWS:
        terms = mul(layout.unsqueeze(value, len(outer)), weight)
        return affine(reduce("sum", terms, range(-count, 0), keepdims=False), None, bias)
    # The weight's columns are put in the order that the value's elements already have.
    across, along = ([axis for axis in value.order if (axis < len(outer)) == side] for side in (True, False))
    columns = [axis - len(outer) + 1 for axis in along]
    array = weight.array.transpose(0, *columns, *(i for i in range(1, count + 1) if i not in columns))
    matrix = weight.holding(array.reshape(len(array), -1)).parameter()
    vectors = ops.reshape(value.laid(across + along), (rows, matrix.shape[1]) if rows > 1 else (matrix.shape[1],))
    each = [vectors] if rows == 1 else [ops.flatten(ops.part(vectors, row, 1)) for row in range(rows)]
    node = ops.concat([ops.product(matrix, vector) for vector in each])
    return affine(Tensor.of(node, [*outer, len(array)], [*across, len(outer)]), None, bias)


def matmul(a: Value, b: Value) -> Value:
    """By NumPy's rule. The axis that is summed over may be time."""
    if len(b.shape) == 1:
        return layout.squeeze(matmul(a, layout.unsqueeze(b, 1)), [-1])
    if len(a.shape) == 1:
        return layout.squeeze(matmul(layout.unsqueeze(a, 0), b), [-2])
    if isinstance(b, Stored) and len(b.shape) == 2:
        return linear(a, layout.transpose(b))
    if isinstance(a, Stored) and len(a.shape) == 2:
        return layout.swap(linear(layout.swap(b, -1, -2), a), -1, -2)
    expect(a.shape[-1] == b.shape[-2], f"matrices that fit, got {a.shape} and {b.shape}")
    return reduce("sum", mul(layout.unsqueeze(a, -1), layout.unsqueeze(b, -3)), [-2], keepdims=False)


def einsum(equation: str, *values: Value) -> Value:
    """With a letter for each axis, and none twice in one operand."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    plain = arrow and all(len(set(term)) == len(term) and "." not in term for term in terms)
    expect(plain, f"an equation with a result and a letter of its own for each axis, got {equation!r}")
    letters = result + "".join(dict.fromkeys(letter for letter in "".join(terms) if letter not in result))
    factors = []
    for value, term in zip(values, terms, strict=True):
        value = layout.transpose(value, [term.index(letter) for letter in letters if letter in term])
        factors.append(layout.unsqueeze(value, *(axis for axis, letter in enumerate(letters) if letter not in term)))
    product = fold_left(mul, factors)
    return product if letters == result else reduce("sum", product, range(len(result), len(letters)), keepdims=False)

"""The functions that equations can use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from gatework.graph import Axes, Node, Op, ops
from gatework.language.errors import Line
from gatework.language.roles import CellTrace
from gatework.language.shapes import ShapeVar, read_axes, read_shape
from gatework.language.vec import Axis, Operand, Vec, as_vecs, combine, contract, einsum, expect_vec

Nonlinearity = Callable[[Vec], Vec] | str | None


def _primitive(op: Op, *values: Operand) -> Vec:
    return combine(lambda first, *others: first.map(op, *others), *values)


def sigmoid(v: Vec) -> Vec:
    """The logistic function, 1 / (1 + exp(-v))."""
    return _primitive(Op.SIGMOID, v)


def tanh(v: Vec) -> Vec:
    """The hyperbolic tangent."""
    return _primitive(Op.TANH, v)


def relu(v: Vec) -> Vec:
    """maximum(v, 0)."""
    return maximum(v, 0)


def heaviside(v: Vec) -> Vec:
    """One where v is above zero, else zero. Its gradient is zero everywhere."""
    return _primitive(Op.LESS, 0, v)


def softplus(v: Vec) -> Vec:
    """log(1 + exp(v)), without overflow."""
    return _primitive(Op.SOFTPLUS, v)


def exp(v: Vec) -> Vec:
    """e to the power v."""
    return _primitive(Op.EXP, v)


def log(v: Vec) -> Vec:
    """The natural logarithm."""
    return _primitive(Op.LOG, v)


def sqrt(v: Vec) -> Vec:
    """The square root."""
    return _primitive(Op.SQRT, v)


def sin(v: Vec) -> Vec:
    """The sine of an angle in radians."""
    return _primitive(Op.SIN, v)


def cos(v: Vec) -> Vec:
    """The cosine of an angle in radians."""
    return _primitive(Op.COS, v)


def silu(v: Vec) -> Vec:
    """v * sigmoid(v), also called swish."""
    return v * sigmoid(v)


def gelu(v: Vec) -> Vec:
    """v times the standard normal distribution function of v: the exact form, as in PyTorch."""
    return 0.5 * v * (1 + _primitive(Op.ERF, v * 0.5**0.5))


def elu(v: Vec) -> Vec:
    """v where it is above zero, else exp(v) - 1."""
    return where(v > 0, v, exp(minimum(0, v)) - 1)


def stop_gradient(v: Vec) -> Vec:
    """v, as a constant to backpropagation."""
    return _primitive(Op.STOP_GRADIENT, v)


def where(condition: Operand, a: Operand, b: Operand) -> Vec:
    """a where the condition is not zero, else b."""
    return _primitive(Op.SELECT, condition, a, b)


def maximum(a: Operand, b: Operand) -> Vec:
    """The larger of two, element by element. At a tie the gradient goes to the second."""
    return _primitive(Op.MAXIMUM, a, b)


def minimum(a: Operand, b: Operand) -> Vec:
    """The smaller of two, element by element. At a tie the gradient goes to the second."""
    return combine(ops.minimum, a, b)


def layer_norm(v: Vec) -> Vec:
    """v with zero mean and unit variance (biased, with eps 1e-5) along its last axis. Add a gain and a bias."""
    return combine(ops.layer_norm, v)


def rms_norm(v: Vec, eps: float = 1e-5) -> Vec:
    """v / sqrt(mean(v * v) + eps) along its last axis."""
    return combine(partial(ops.rms_norm, eps=eps), v)


def softmax(v: Vec) -> Vec:
    """exp(v), scaled to add up to one along its last axis."""
    return combine(ops.softmax, v)


def logsumexp(v: Vec, axis: Axis = None, keepdims: bool = False) -> Vec:
    """log(exp(v).sum(axis)), without overflow."""
    return expect_vec(v).reduced(ops.logsumexp, axis, keepdims)


def cumsum(v: Vec, axis: int | None = None) -> Vec:
    """Running sums along an axis, or along all the elements in C order."""
    v = expect_vec(v).flatten() if axis is None else expect_vec(v)
    [axis] = read_axes(axis or 0, v.shape)
    return v.derive(v.shape, partial(ops.cumsum, axis=axis))


def matvec(matrix: Operand, vector: Operand) -> Vec:
    """(..., m, n) times (..., n), which gives (..., m)."""
    a, b = as_vecs([matrix, vector])
    if a.variable.value is None or len(a.shape) < 2:
        raise Line().error(f"expected a matrix, got the shape {a.shape}: give a state its shape with sized()")
    if b.variable.value is None:
        b.variable.tie(ShapeVar(a.shape[:-2] + a.shape[-1:]), "")
    return contract("...ij,...j->...i", a, b, -1)


def vecdot(a: Operand, b: Operand) -> Vec:
    """The dot product along the last axis, which goes."""
    a, b = as_vecs([a, b])
    if a.variable.value is None or b.variable.value is None:
        a.variable.tie(b.variable, "")
    return contract("...i,...i->...", a, b, -1)


def outer(a: Operand, b: Operand) -> Vec:
    """(..., m) times (..., n), which gives (..., m, n)."""
    return einsum("...i,...j->...ij", a, b)


def concat(*parts: Operand | Sequence[Operand], axis: int = -1) -> Vec:
    """Values end to end along an axis, as concat(a, b) or concat([a, b])."""
    given = [each for part in parts for each in (part if isinstance(part, Sequence) else [part])]
    if not given:
        raise Line().error("expected at least one Vec to concat")
    vecs = as_vecs(given)
    trace, shapes = vecs[0].trace, [vec.variable.value for vec in vecs]
    if None in shapes and axis in (0, -1):
        return Vec(trace, trace.shapes.sum_of([v.variable for v in vecs]), lambda _, *nodes: ops.concat(nodes), *vecs)
    first, (axis,) = vecs[0].shape, read_axes(axis, vecs[0].shape)
    if len({(len(vec.shape), vec.shape[:axis], vec.shape[axis + 1 :]) for vec in vecs}) > 1:
        raise Line().error(f"cannot concat the shapes {' and '.join(str(v.shape) for v in vecs)} along axis {axis}")
    shape = (*first[:axis], sum(vec.shape[axis] for vec in vecs), *first[axis + 1 :])
    return vecs[0].derive(shape, lambda *nodes: ops.concat(nodes, axis), *vecs[1:])


def sized(v: Vec, shape: int | Sequence[int]) -> Vec:
    """v, given a shape where it would otherwise be a vector of the cell's size: sized(W.q @ x[t], (4, 16)).

    A matrix then has a row for each element, in C order. A state or a bias takes the shape.
    """
    expect_vec(v).variable.tie(ShapeVar(read_shape(shape)), "this Vec and the size asked for")
    return v


def dropout(v: Vec, p: float) -> Vec:
    """In training, zero each element with probability p and scale up the rest: one mask for a whole sequence."""
    check_rate(p)
    trace = expect_vec(v).trace
    if not isinstance(trace, CellTrace):
        raise Line().error("dropout works only inside a cell")
    scope = trace.scope

    def masked(node: Node) -> Node:
        mask = ops.reshape(scope.mask(Axes.SEQUENCE, node.size, p), node.shape)
        return node * ops.spread(mask, node.axes, scope.direction)

    return combine(masked, v) if p else v


def check_rate(p: float) -> None:
    """Refuse a dropout rate that is no probability."""
    if not 0 <= p < 1:
        raise ValueError(f"expected a dropout rate of at least 0 and below 1, got {p!r}")


def identity(v: Vec) -> Vec:
    """v itself: no activation."""
    return v


ACTIVATIONS = {
    f.__name__: f for f in (identity, sigmoid, tanh, relu, heaviside, softplus, softmax, exp, silu, gelu, elu)
}


def activate(activation: Nonlinearity, v: Vec) -> Vec:
    """Apply an activation that is given as a function, by name, or as None for the identity."""
    function = ACTIVATIONS.get(activation) if isinstance(activation, str) else activation or identity
    if not callable(function):
        raise ValueError(f"expected an activation function or one of {', '.join(ACTIVATIONS)}, got {activation!r}")
    return function(v)

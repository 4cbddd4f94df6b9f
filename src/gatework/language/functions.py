"""The functions that equations can use."""

from collections.abc import Callable, Sequence

from gatework.graph import Axes, Node, ops
from gatework.language.model import check_size
from gatework.language.roles import CellTrace
from gatework.language.vec import Vec, combine, expect_vec
from gatework.language.widths import Line, Width

Activation = Callable[[Vec], Vec] | str | None


def _primitive(op: str, *values: Vec | float) -> Vec:
    return combine(lambda first, *others: first.map(op, *others), *values)


def sigmoid(v: Vec) -> Vec:
    """The logistic function, 1 / (1 + exp(-v))."""
    return _primitive("sigmoid", v)


def tanh(v: Vec) -> Vec:
    """The hyperbolic tangent."""
    return _primitive("tanh", v)


def relu(v: Vec) -> Vec:
    """maximum(v, 0)."""
    return maximum(v, 0)


def heaviside(v: Vec) -> Vec:
    """One where v is above zero, else zero. Its gradient is zero everywhere."""
    return _primitive("less", 0, v)


def softplus(v: Vec) -> Vec:
    """log(1 + exp(v)), without overflow."""
    return _primitive("softplus", v)


def exp(v: Vec) -> Vec:
    """e to the power v."""
    return _primitive("exp", v)


def log(v: Vec) -> Vec:
    """The natural logarithm."""
    return _primitive("log", v)


def sqrt(v: Vec) -> Vec:
    """The square root."""
    return _primitive("sqrt", v)


def maximum(a: Vec | float, b: Vec | float) -> Vec:
    """The larger of two, element by element. At a tie the gradient goes to the second."""
    return _primitive("maximum", a, b)


def minimum(a: Vec | float, b: Vec | float) -> Vec:
    """The smaller of two, element by element. At a tie the gradient goes to the second."""
    return combine(ops.minimum, a, b)


def layer_norm(v: Vec) -> Vec:
    """v with zero mean and unit variance (biased, with eps 1e-5). Scale and shift it with a gain and a bias."""
    return combine(ops.layer_norm, v)


def softmax(v: Vec) -> Vec:
    """exp(v), scaled to add up to one."""
    return combine(ops.softmax, v)


def concat(*parts: Vec | Sequence[Vec]) -> Vec:
    """Vectors end to end, as concat(a, b) or concat([a, b])."""
    vecs = [expect_vec(vec) for part in parts for vec in (part if isinstance(part, Sequence) else [part])]
    if not vecs:
        raise Line().error("expected at least one Vec to concat")
    trace = vecs[0].trace
    return Vec(trace, trace.widths.sum_of([vec.width for vec in vecs]), lambda _, *nodes: ops.concat(nodes), *vecs)


def sized(v: Vec, width: int) -> Vec:
    """v, given a width where it would otherwise have the cell's size: sized(W.p @ h[t], 16)."""
    expect_vec(v).width.tie(Width(check_size("a width", width)), "this Vec and the size asked for")
    return v


def dropout(v: Vec, p: float) -> Vec:
    """In training, zero each element with probability p and scale up the rest: one mask for a whole sequence."""
    check_rate(p)
    trace = expect_vec(v).trace
    if not isinstance(trace, CellTrace):
        raise Line().error("dropout works only inside a cell")
    scope = trace.scope

    def masked(node: Node) -> Node:
        mask = scope.mask(Axes.SEQUENCE, node.width, p)
        return node * (ops.hold(mask, scope.direction) if node.axes == Axes.STEP else mask)

    return combine(masked, v) if p else v


def check_rate(p: float) -> None:
    """Refuse a dropout rate that is no probability."""
    if not 0 <= p < 1:
        raise ValueError(f"expected a dropout rate of at least 0 and below 1, got {p!r}")


def identity(v: Vec) -> Vec:
    """v itself: no activation."""
    return v


ACTIVATIONS = {f.__name__: f for f in (identity, sigmoid, tanh, relu, heaviside, softplus, softmax, exp)}


def activate(activation: Activation, v: Vec) -> Vec:
    """Apply an activation that is given as a function, by name, or as None for the identity."""
    function = ACTIVATIONS.get(activation) if isinstance(activation, str) else activation or identity
    if not callable(function):
        raise ValueError(f"expected an activation function or one of {', '.join(ACTIVATIONS)}, got {activation!r}")
    return function(v)

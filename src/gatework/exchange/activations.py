"""The activations that other frameworks have besides ours. Their defaults are those of ONNX."""

from math import pi

from gatework.graph import Op
from gatework.language import functions
from gatework.language.functions import exp, maximum, minimum, tanh
from gatework.language.vec import Vec, combine


def clip(v: Vec, low: float, high: float) -> Vec:
    """v, kept between two bounds."""
    return minimum(maximum(v, low), high)


def affine(v: Vec, alpha: float = 1, beta: float = 0) -> Vec:
    """A straight line."""
    return alpha * v + beta


def hard_sigmoid(v: Vec, alpha: float = 0.2, beta: float = 0.5) -> Vec:
    """A straight line, kept between zero and one."""
    return clip(affine(v, alpha, beta), 0, 1)


def scaled_tanh(v: Vec, alpha: float = 1, beta: float = 1) -> Vec:
    """tanh, stretched along both axes."""
    return alpha * tanh(beta * v)


def leaky_relu(v: Vec, alpha: float = 0.01) -> Vec:
    """v above zero, and alpha * v below."""
    return maximum(v, 0) + alpha * minimum(v, 0)


def thresholded_relu(v: Vec, alpha: float = 1) -> Vec:
    """v above alpha, and zero elsewhere."""
    return combine(lambda node: node.constant(alpha).map(Op.LESS, node).map(Op.SELECT, node, 0), v)


def elu(v: Vec, alpha: float = 1) -> Vec:
    """v above zero, and alpha * (exp(v) - 1) below."""
    return maximum(v, 0) + alpha * (exp(minimum(v, 0)) - 1)


def softsign(v: Vec) -> Vec:
    """v / (1 + |v|)."""
    return v / (1 + abs(v))


def selu(v: Vec, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Vec:
    """elu, scaled to keep a mean of zero and a variance of one."""
    return gamma * elu(v, alpha)


def celu(v: Vec, alpha: float = 1) -> Vec:
    """elu, with a slope of one on both sides of zero."""
    return alpha * elu(v / alpha)


def gelu(v: Vec, approximate: str = "none") -> Vec:
    """Exact, or by way of tanh."""
    if approximate == "none":
        return functions.gelu(v)
    return 0.5 * v * (1 + tanh((2 / pi) ** 0.5 * (v + 0.044715 * v * v * v)))


def hard_swish(v: Vec) -> Vec:
    """silu, with straight lines for its sigmoid."""
    return v * hard_sigmoid(v, 1 / 6)


def mish(v: Vec) -> Vec:
    """v * tanh(softplus(v))."""
    return v * tanh(functions.softplus(v))

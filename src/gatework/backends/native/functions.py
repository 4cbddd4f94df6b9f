"""Elementwise ops on vectors. LLVM's own exp and tanh would become one library call for each lane."""

import math
from collections.abc import Callable, Sequence

from gatework.backends.native.ir import Value
from gatework.graph.signatures import HASH_ROUNDS, HASH_STEP

# expm1(r) / r on |r| <= ln(2) / 2, lowest power first: a minimax fit with a relative error of 4.5e-7.
EXPM1 = (1.0, 0.499994018, 0.166668312, 0.0418727165, 0.00833807518)
# r / tanh(r / 2) there, in powers of r * r: fitted so that exp(r) = (this + r) / (this - r) within the same error.
COTH = (2.00001264, 0.166249663)
ROUNDER = 1.5 * 2**23  # adding this rounds a float32 to an integer, and leaves that in the low bits
LN2_HIGH = 0.693359375  # so few bits that its multiples are exact


def fma(a: Value, b: Value | float, c: Value | float) -> Value:
    """a * b + c, in one instruction where the processor has it."""
    return a.function.intrinsic(f"fmuladd.v{a.function.lanes}f32", a.type, a, a.like(b), a.like(c))


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = fma(result, x, coefficient)
    return result


def _reduced(x: Value, factor: float, shift: int = 0) -> tuple[Value, Value]:
    """(s, r) such that exp(factor * x) = 2**shift * s * exp(factor * r), with s a power of two and r small."""
    rounder = ROUNDER + 127 - shift  # with the bias of the exponent already added
    rounded = fma(x, factor / math.log(2), rounder)
    power = rounded - rounder
    r = x
    for part in [math.log(2)] if x.function.module.target.has_fma else [LN2_HIGH, math.log(2) - LN2_HIGH]:
        r = fma(power, -part / factor, r)
    return (rounded.cast("bitcast", "i32") << 23).cast("bitcast", "float"), r


def _exp(x: Value) -> Value:
    scale, r = _reduced(x.at_least(-87.5).at_most(89), 1, shift=1)  # half, since 2**128 is no float32
    return fma(r, _polynomial(r, EXPM1), 1) * 2 * scale


def _sigmoid(x: Value) -> Value:
    """This divides anyway, so exp can be a ratio, which takes fewer terms than a polynomial."""
    scale, r = _reduced(x.at_least(-88).at_most(87), -1)
    even = _polynomial(r * r, COTH)
    below = even + r
    return below / fma(scale, even - r, below)


def _tanh(x: Value) -> Value:
    scale, r = _reduced(x.at_least(-10).at_most(10), 2)
    q = _polynomial(r, [c * 2 ** (i + 1) for i, c in enumerate(EXPM1)])
    expm1 = fma(scale * r, q, scale - 1)  # exactly r * q near zero, which keeps the relative accuracy there
    return expm1 / (expm1 + 2)


def _log1p(u: Value) -> Value:
    """For u from -0.3 to 1, as 2 atanh(u / (2 + u))."""
    s = u / (u + 2)
    return s * _polynomial(s * s, [2 / (2 * i + 1) for i in range(7)])


def _log(x: Value) -> Value:
    bits = x.cast("bitcast", "i32")
    exponent = (bits - 0x3F3504F3).binary("ashr", 23)  # leaves a mantissa from sqrt(1/2) to sqrt(2)
    mantissa = (bits - (exponent << 23)).cast("bitcast", "float")
    result = fma(exponent.cast("sitofp", "float"), math.log(2), _log1p(mantissa - 1))
    at_or_below_zero = x.like(-math.inf).where(x.equals(0), math.nan)
    return result.where(x < math.inf, x).where(x > 0, at_or_below_zero)


def _softplus(x: Value) -> Value:
    return x.at_least(0) + _log1p(_exp(x.at_most(0 - x)))


def maximum(a: Value, b: Value) -> Value:
    """The larger of two, or NaN if either is."""
    return a.where((a > b) | a.differs(a), b)


ELEMENTWISE: dict[str, Callable[..., Value]] = {
    "exp": _exp,
    "log": _log,
    "sqrt": lambda x: x.function.intrinsic(f"sqrt.v{x.function.lanes}f32", x.type, x),
    "sigmoid": _sigmoid,
    "tanh": _tanh,
    "softplus": _softplus,
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "maximum": maximum,
    "less": lambda a, b: a.like(1).where(a < b, 0),
    "equal": lambda a, b: a.like(1).where(a.equals(b), 0),
    "select": lambda condition, a, b: a.where(condition.differs(0), b),
}

# How each reduction combines two vectors, and the value that changes nothing.
REDUCERS: dict[str, tuple[Callable[[Value, Value], Value], float]] = {
    "sum": (ELEMENTWISE["add"], 0.0),
    "peak": (maximum, -math.inf),
}


def across_lanes(combine: Callable[[Value, Value], Value], vector: Value) -> Value:
    """A vector with all its lanes combined, in every lane."""
    lanes = vector.function.lanes
    for bit in range(lanes.bit_length() - 1):
        vector = combine(vector, vector.shuffle(vector, [lane ^ 1 << bit for lane in range(lanes)]))
    return vector


def dropout(key: Value, positions: Value, rate: float, salt: int) -> Value:
    """The mask at some positions of a vector."""
    bits = key.splat() + (positions + salt) * _signed(HASH_STEP)
    for shift, factor in HASH_ROUNDS:
        bits = (bits ^ bits >> shift) * _signed(factor)
    f = key.function
    return f.constant(f.vector, 0).where(bits >> 8 < int(rate * 2**24), 1 / (1 - rate))


def _signed(bits: int) -> int:
    return bits - 2**32 * (bits >> 31)

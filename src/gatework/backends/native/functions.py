"""Elementwise ops on vectors. LLVM's own exp and tanh would become one library call for each lane."""

import math
from collections.abc import Callable, Sequence

from gatework.backends.native.ir import Value
from gatework.graph import Op
from gatework.graph.primitives import HASH_ROUNDS, HASH_STEP

# expm1(r) / r on |r| <= ln(2) / 2, lowest power first: a minimax fit with a relative error of 4.5e-7.
EXPM1 = (1.0, 0.499994018, 0.166668312, 0.0418727165, 0.00833807518)
# r / tanh(r / 2) there, in powers of r * r: fitted so that exp(r) = (this + r) / (this - r) within the same error.
COTH = (2.00001264, 0.166249663)
# erfc(x) = s * this(s) * exp(-x * x) within 1.5e-7, for s = 1 / (1 + scale * x) (Abramowitz and Stegun, 7.1.26).
ERFC_SCALE, ERFC = 0.3275911, (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)
ROUNDER = 1.5 * 2**23  # adding this rounds a float32 to an integer, and leaves that in the low bits
WIDE_ROUNDER = 1.5 * 2**52
LN2_HIGH = 0.693359375  # so few bits that its multiples are exact


def fma(a: Value, b: Value | float, c: Value | float) -> Value:
    """a * b + c, in one instruction where the processor has it."""
    return a.function.intrinsic(f"fmuladd.v{a.lanes}f32", a.type, a, a.like(b), a.like(c))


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
    return _polynomial(r, [2 * c for c in (1, *EXPM1)]) * scale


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


def _sine(x: Value, quarter_turns: int = 0) -> Value:
    """sin(x + quarter_turns * pi / 2). The angle is reduced in float64, since phases can grow large."""
    wide = x.cast("fpext", "double")
    rounded = wide * (1 / math.pi) + quarter_turns / 2 + WIDE_ROUNDER
    r = (wide - (rounded - WIDE_ROUNDER - quarter_turns / 2) * math.pi).cast("fptrunc", "float")
    r = r.at_least(-math.pi / 2).at_most(math.pi / 2)
    sine = r * _polynomial(r * r, [(-1) ** i / math.factorial(2 * i + 1) for i in range(6)])
    is_odd = rounded.cast("bitcast", "i64").cast("trunc", "i32") << 31
    return (sine.cast("bitcast", "i32") ^ is_odd).cast("bitcast", "float")


def _erf(x: Value) -> Value:
    size = x.at_least(0 - x)
    s = x.like(1) / fma(size, ERFC_SCALE, 1)
    far = 1 - s * _polynomial(s, ERFC) * _exp(0 - x * x)
    series = [2 / math.sqrt(math.pi) * (-1) ** i / (math.factorial(i) * (2 * i + 1)) for i in range(8)]
    return (x * _polynomial(x * x, series)).where(size < 0.8, (0 - far).where(x < 0, far))


def maximum(a: Value, b: Value) -> Value:
    """The larger of two, or NaN if either is."""
    return a.where((a > b) | a.differs(a), b)


ELEMENTWISE: dict[Op, Callable[..., Value]] = {
    Op.EXP: _exp,
    Op.LOG: _log,
    Op.SQRT: lambda x: x.function.intrinsic(f"sqrt.v{x.function.lanes}f32", x.type, x),
    Op.SIGMOID: _sigmoid,
    Op.TANH: _tanh,
    Op.SOFTPLUS: _softplus,
    Op.SIN: _sine,
    Op.COS: lambda x: _sine(x, 1),
    Op.ERF: _erf,
    Op.STOP_GRADIENT: lambda x: x,
    Op.ADD: lambda a, b: a + b,
    Op.SUB: lambda a, b: a - b,
    Op.MUL: lambda a, b: a * b,
    Op.DIV: lambda a, b: a / b,
    Op.MAXIMUM: maximum,
    Op.LESS: lambda a, b: a.like(1).where(a < b, 0),
    Op.EQUAL: lambda a, b: a.like(1).where(a.equals(b), 0),
    Op.SELECT: lambda condition, a, b: a.where(condition.differs(0), b),
}

# How each reduction combines two vectors, and the value that changes nothing.
REDUCERS: dict[Op, tuple[Callable[[Value, Value], Value], float]] = {
    Op.SUM: (ELEMENTWISE[Op.ADD], 0.0),
    Op.MAX: (maximum, -math.inf),
}


def interleaved(function: Callable[[Value], Value], vectors: Sequence[Value]) -> list[Value]:
    """A function of each of 2ⁿ vectors. LLVM splits a long vector op by op, so their long chains overlap."""
    lanes, joined = vectors[0].lanes, list(vectors)
    while len(joined) > 1:
        joined = [a.shuffle(b, range(2 * a.lanes)) for a, b in zip(joined[::2], joined[1::2], strict=True)]
    result = function(joined[0])
    return [result.shuffle(result, range(start, start + lanes)) for start in range(0, result.lanes, lanes)]


def across_lanes(combine: Callable[[Value, Value], Value], vectors: Sequence[Value]) -> Value:
    """A vector whose lane i has all the lanes of vector i combined. Each round halves two vectors into one."""
    lanes = vectors[0].function.lanes
    quads, halves = range(0, lanes, 4), range(0, 2 * lanes, 8)
    rounds = [  # the lanes of one operand, and how far on the other's are; the cheapest shuffles come first
        ([quad + lane for quad in quads for lane in (0, lanes, 1, lanes + 1)], 2),
        ([quad + lane for quad in quads for lane in (0, 1, lanes, lanes + 1)], 2),
        *[([half + lane for half in halves for lane in range(4)], 4)] * (lanes.bit_length() - 3),
    ]
    for chosen, distance in rounds:
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [combine(a.shuffle(b, chosen), a.shuffle(b, [lane + distance for lane in chosen])) for a, b in pairs]
    return vectors[0]


def dropout(key: Value, positions: Value, rate: float, salt: int) -> Value:
    """The mask at some positions of a vector."""
    bits = key.splat() + (positions + salt) * _signed(HASH_STEP)
    for shift, factor in HASH_ROUNDS:
        bits = (bits ^ bits >> shift) * _signed(factor)
    f = key.function
    return f.constant(f.vector, 0).where(bits >> 8 < int(rate * 2**24), 1 / (1 - rate))


def _signed(bits: int) -> int:
    return bits - 2**32 * (bits >> 31)

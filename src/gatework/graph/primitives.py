"""The closed set of ops: for each, its meaning, its traits and the type of its `attr`."""

from enum import Flag, StrEnum, auto
from types import NoneType
from typing import Any, NamedTuple, Self

FORWARD, BACKWARD = 1, -1


class Trait(Flag):
    """What passes need to know of an op."""

    NONE = 0
    LEAF = auto()  # has no args
    ELEMENTWISE = auto()  # its args have its own type
    MOVEMENT = auto()  # picks or repeats the elements of one arg
    REDUCTION = auto()  # combines elements along the axes where the result has size 1
    ACCUMULATING = auto()  # a sum over every real row of the batch
    READS_MEMORY = auto()  # cannot take its args from registers
    NO_GRADIENT = auto()
    CHEAP = auto()  # faster to compute again than to store and load
    SLOW = auto()  # a long chain of instructions
    LOWERED = auto()  # added on the way to a back end, and never in a model


class Delay(NamedTuple):
    """How far a delay reaches, and what its value is called in a state."""

    direction: int = FORWARD
    steps: int = 1
    name: str = ""


class Slice(NamedTuple):
    """Adjacent elements of one axis, from `start` upward, or downward if `step` is -1."""

    axis: int
    start: int
    step: int = 1


class Mask(NamedTuple):
    """A dropout rate, and what sets a mask apart from the others with its key."""

    rate: float
    salt: int


class Strided(NamedTuple):
    """Element (i, j, ...) of a view is number offset + i * strides[0] + j * strides[1] + ... of its source."""

    offset: int
    strides: tuple[int, ...]


class Destination(NamedTuple):
    """An output's array, and where a value starts within each of its rows."""

    name: str
    offset: int = 0


_SLOW, _CHEAP = Trait.ELEMENTWISE | Trait.SLOW, Trait.ELEMENTWISE | Trait.CHEAP


class Op(StrEnum):
    """Each member is (name in a file, traits, number of args or None for any, type of attr)."""

    traits: Trait
    arity: int | None
    attr_type: Any

    def __new__(cls, name: str, traits: Trait = Trait.NONE, arity: int | None = 1, attr_type: Any = NoneType) -> Self:
        op = str.__new__(cls, name)
        op._value_, op.traits, op.arity, op.attr_type = name, traits, arity, attr_type
        return op

    INPUT = "input", Trait.LEAF, 0, str  # the caller's array of that name
    PARAMETER = "parameter", Trait.LEAF, 0, str
    ARRAY = "array", Trait.LEAF, 0, tuple[float, ...]  # fixed numbers, in C order
    CONSTANT = "constant", Trait.LEAF, 0, float  # in every element
    IOTA = "iota", Trait.LEAF, 0  # 0, 1, 2, ...

    EXP = "exp", _SLOW
    LOG = "log", _SLOW
    SQRT = "sqrt", Trait.ELEMENTWISE
    SIGMOID = "sigmoid", _SLOW
    TANH = "tanh", _SLOW
    SOFTPLUS = "softplus", _SLOW
    SIN = "sin", _SLOW
    COS = "cos", _SLOW
    ERF = "erf", _SLOW
    STOP_GRADIENT = "stop_gradient", _CHEAP | Trait.NO_GRADIENT
    ADD = "add", _CHEAP, 2
    SUB = "sub", _CHEAP, 2
    MUL = "mul", _CHEAP, 2
    DIV = "div", Trait.ELEMENTWISE, 2
    MAXIMUM = "maximum", _CHEAP, 2
    LESS = "less", _CHEAP | Trait.NO_GRADIENT, 2  # one where it holds, else zero
    EQUAL = "equal", _CHEAP | Trait.NO_GRADIENT, 2
    SELECT = "select", _CHEAP, 3  # the second arg where the first is not zero, else the third

    RESHAPE = "reshape", Trait.MOVEMENT
    TRANSPOSE = "transpose", Trait.MOVEMENT, 1, tuple[int, ...]  # for each axis, the arg's axis
    BROADCAST = "broadcast", Trait.MOVEMENT  # repeats axes of size 1, or a shared value for every row
    SLICE = "slice", Trait.MOVEMENT, 1, Slice
    HOLD = "hold", Trait.MOVEMENT, 1, int  # a sequence's value at each step. attr: which way in time its readers run
    CONCAT = "concat", Trait.READS_MEMORY, None, int  # along that axis
    SUM = "sum", Trait.REDUCTION
    MAX = "max", Trait.REDUCTION

    PRODUCT = "product", Trait.READS_MEMORY, None, bool  # a sum of matrix @ vector. attr: whether transposed
    GATHER = "gather", Trait.NONE, 2, int  # the row of a table that that column of some ids names
    CAST = "cast", Trait.NO_GRADIENT  # ids as numbers
    DROPOUT = "dropout", Trait.NO_GRADIENT, 1, Mask  # 0 or 1 / (1 - rate), by a hash of a key

    DELAY = "delay", Trait.NONE, 2, Delay  # of (initial, source): the source some steps earlier, at first `initial`
    FINAL = "final"  # what a delay holds once its sequence has ended

    # Each attr is the direction of time in which a sum over time is taken.
    PAIR = "pair", Trait.NONE, 1, int  # a value of time steps repeated along the source, or the reverse
    PAIR_SUM = "pair_sum", Trait.NONE, 1, int  # along the axis that the result lacks
    PAIR_MAX = "pair_max", Trait.NO_GRADIENT, 1, int  # along the source

    TOTAL = "total", Trait.ACCUMULATING  # of a value, and of its elements too if the result is one number
    OUTER = "outer", Trait.ACCUMULATING | Trait.READS_MEMORY, 2  # of the outer products of two vectors
    SCATTER = "scatter", Trait.ACCUMULATING | Trait.READS_MEMORY, 2, int  # into the rows that `gather` reads

    VIEW = "view", Trait.LOWERED | Trait.READS_MEMORY, 1, Strided  # any chain of movements
    STACK = "stack", Trait.LOWERED, None  # parameters of one shape, one above the other
    COPY = "copy", Trait.LOWERED  # to memory
    ADVANCE = "advance", Trait.LOWERED, 2  # writes a delay's source over its carry
    CHECKPOINT = "checkpoint", Trait.LOWERED  # a delay's carry, as it was at the start of a segment of time
    OUTPUT = "output", Trait.LOWERED, 1, Destination


def having(traits: Trait) -> frozenset[Op]:
    """The ops that have any of some traits."""
    return frozenset(op for op in Op if op.traits & traits)


ELEMENTWISE, MOVEMENTS, REDUCTIONS = having(Trait.ELEMENTWISE), having(Trait.MOVEMENT), having(Trait.REDUCTION)
ACCUMULATING, READS_MEMORY = having(Trait.ACCUMULATING), having(Trait.READS_MEMORY)

# A dropout mask is MurmurHash3's finaliser of key + (salt + element) * HASH_STEP, in 32 bits: each round
# is x = (x ^ x >> shift) * factor. The top 24 bits, as a fraction, are compared with the rate.
HASH_STEP = 0x9E3779B9
HASH_ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1))

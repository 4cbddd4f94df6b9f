"""What a cell's arguments can be: its input, its states, and three kinds of parameter."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Generic, NoReturn, TypeVar

from gatework.graph import Axes, Node, Type, ops
from gatework.graph.walk import postorder
from gatework.language.initializers import glorot, orthogonal
from gatework.language.model import Scope
from gatework.language.vec import Trace, Vec, expect_vec, refuse_as_vec
from gatework.language.widths import Line, Width

MAX_LAG = 1000

Member = TypeVar("Member")


class CellTrace(Trace):
    """Equations that may have parameters, states, and other cells inside them."""

    def __init__(self, axes: Axes, scope: Scope) -> None:
        super().__init__(axes)
        self.scope = scope  # of the cell whose equations are running now
        self.calls: Counter[str] = Counter()
        self.parameters: dict[str, Any] = {}  # by full name, so that a name used twice is one parameter
        self.products: set[Vec] = set()
        self.states: list[State] = []

    def recurs(self, vector: Vec) -> bool:
        """Whether a vector follows from a state's past with no matrix in between."""
        sources = set(postorder([vector], lambda vec: () if vec in self.products else vec.args))
        return any(sources.intersection(state.past) for state in self.states)


@dataclass(frozen=True)
class Time:
    """The type of `t`, the current step, and of `t - 1`, the one before."""

    lag: int = 0

    def __sub__(self, steps: int) -> Time:
        if not isinstance(steps, Integral) or self.lag + steps > MAX_LAG:
            raise Line().error(f"expected t minus a whole number of steps up to {MAX_LAG}, got {steps!r}")
        return Time(self.lag + int(steps))

    def __add__(self, steps: int) -> Time:
        return self - -steps


t = Time()


class _NotAVec:
    """Turns arithmetic on a role itself into an error that says what was meant."""

    def _refuse(self, *_: object) -> NoReturn:
        refuse_as_vec(self)

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __neg__ = __pow__ = __rmatmul__ = _refuse


class _History(_NotAVec):
    remedy = "say which step is meant, as in x[t] or h[t - 1]"

    def __init__(self, trace: CellTrace, name: str, width: Width, now: Vec | None) -> None:
        self.trace, self.name, self.width, self.now = trace, name, width, now
        self.first_read: Line | None = None
        self.past: list[Vec] = []

    def __getitem__(self, time: Time) -> Vec:
        if (lag := self._lag(time)) == 0:
            if self.now is None:
                remedy = f"assign it first, or read {self.name}[t - 1]"
                raise Line().error(f"{self.name}[t] is read before it is assigned: {remedy}")
            return self.now
        if self.trace.axes != Axes.STEP:
            raise Line().error("pooling has removed the time axis: put this cell before Last, Mean or Max")
        self.first_read = self.first_read or Line()
        direction = self.trace.scope.direction
        for later in range(len(self.past), lag):
            self.past.append(Vec(self.trace, self.width, lambda type: ops.open_delay(type.shape[0], direction)))
            self.trace.delays.append((self.past[-1], partial(self.__getitem__, Time(later))))
        return self.past[lag - 1]

    def _lag(self, time: object) -> int:
        if not isinstance(time, Time):
            remedy = "if a loop or an assignment has overwritten t, rename that variable or write gatework.t"
            raise Line().error(f"expected {self.name}[t] or {self.name}[t - 1], got {self.name}[{time!r}]: {remedy}")
        if time.lag < 0:
            raise Line().error(f"{self.name}[t + {-time.lag}] is in the future: wrap the cell in Bidirectional")
        return time.lag


class Input(_History):
    """A cell's input: x[t] is this step's, and x[t - 1] the one before, which starts at zero."""

    def __setitem__(self, time: Time, value: Vec) -> NoReturn:
        raise Line().error(f"{self.name} is an Input and cannot be assigned: use a State or a plain variable")


class State(_History):
    """What a cell remembers. Assign h[t] once; h[t - 1] and earlier steps start at zero."""

    def __setitem__(self, time: Time, value: Vec) -> None:
        if self._lag(time):
            raise Line().error(f"the past cannot be assigned: assign {self.name}[t]")
        if self.now is not None:
            raise Line().error(f"{self.name}[t] is assigned twice: keep the first value in a plain variable")
        self.width.tie(expect_vec(value).width, f"{self.name} and the value assigned to it")
        self.now = value


class _Group(_NotAVec, ABC, Generic[Member]):
    remedy = "name one of its parameters, as in W.h @ x[t] or b.h"

    def __init__(self, trace: CellTrace, name: str) -> None:
        self._trace, self._scope, self._name = trace, trace.scope, name

    def __getitem__(self, member: str | int) -> Member:
        name = f"{self._name}.{member}"
        known: dict[str, Member] = self._trace.parameters
        if (key := self._scope.prefix + name) not in known:
            known[key] = self._new(name)
        return known[key]

    def __getattr__(self, member: str) -> Member:
        return self[member]

    @abstractmethod
    def _new(self, name: str) -> Member: ...


class Weights(_Group["Matrix"]):
    """Hands out matrices by name: W.r @ v, or W["r"] @ v. A name used twice is one tied parameter."""

    def _new(self, name: str) -> Matrix:
        return Matrix(self._trace, self._scope, name)

    def __matmul__(self, other: object) -> NoReturn:
        self._refuse()


class Matrix(_NotAVec):
    """One weight matrix. It starts orthogonal if it multiplies a state's past, and by Glorot's rule if not."""

    remedy = "a matrix can only multiply a vector, as in W.h @ v or 0.5 * (W.h @ v); Gains are elementwise"

    def __init__(self, trace: CellTrace, scope: Scope, name: str) -> None:
        self._trace, self._scope, self._name = trace, scope, name
        self._outputs, self._inputs = trace.widths.new(), Width()
        self._node: Node | None = None

    def __matmul__(self, vector: Vec) -> Vec:
        self._inputs.tie(expect_vec(vector).width, f"the vectors that {self._name} multiplies")

        def build(type: Type, node: Node) -> Node:
            if self._node is None:
                start = orthogonal if self._trace.recurs(vector) else glorot
                self._node = self._scope.parameter(self._name, (type.shape[0], node.width), start)
            return ops.product(self._node, node)

        product = Vec(self._trace, self._outputs, build, vector)
        self._trace.products.add(product)
        return product


class _Vectors(_Group[Vec]):
    _start: float

    def __init__(self, trace: CellTrace, name: str, *, absent: bool = False) -> None:
        super().__init__(trace, name)
        self._absent = absent

    def _new(self, name: str) -> Vec:
        def build(type: Type) -> Node:
            if self._absent:
                return ops.zeros(type)
            return ops.broadcast(self._scope.parameter(name, type.shape, self._start), type)

        return Vec(self._trace, self._trace.widths.new(), build)


class Biases(_Vectors):
    """Hands out vectors that start at zero: b.r, or b["r"]."""

    _start = 0.0


class Gains(_Vectors):
    """Hands out vectors that start at one: g.r, or g["r"]."""

    _start = 1.0

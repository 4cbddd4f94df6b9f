"""`Vec`, the value in an equation. It records what is done to it, and becomes a node once widths are known."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from numbers import Real
from typing import NoReturn, Self

from gatework.graph import Axes, Node, Type, ops
from gatework.language.widths import Line, Width, Widths


class Trace:
    """The equations of one layer, in the order that they were written."""

    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        self.widths = Widths()
        self.vecs: list[Vec] = []
        self.delays: list[tuple[Vec, Callable[[], Vec]]] = []  # each with a way to find its source

    def given(self, node: Node) -> Vec:
        """A node from outside the equations."""
        return Vec(self, Width(node.width), lambda type: node)

    def lower(self, results: Sequence[Vec]) -> list[Node]:
        """The nodes of some results. Every width must be settled."""
        self.widths.propagate()
        nodes: dict[Vec, Node] = {}
        for vec in self.vecs:
            assert vec.width.size
            nodes[vec] = vec.build(Type(self.axes, (vec.width.size,)), *(nodes[arg] for arg in vec.args))
        for delay, source in self.delays:
            ops.close(nodes[delay], nodes[source()])
        return [nodes[result] for result in results]


class Vec:
    """A vector at one step of one sequence. It has + - * /, unary minus, whole powers, abs() and slices."""

    trace: Trace
    __array_priority__ = 1  # so that NumPy's numbers defer to the operators below

    def __init__(self, trace: Trace, width: Width, build: Callable[..., Node], *args: Vec) -> None:
        """`build` takes this value's type and the nodes of the args."""
        if any(arg.trace is not trace for arg in args):
            raise Line().error("this Vec belongs to another layer: pass values on through the cell's result")
        self.trace, self.width, self.build, self.args = trace, width, build, args
        trace.vecs.append(self)

    def __add__(self, other: Vec | float) -> Vec:
        return combine(operator.add, self, other)

    def __sub__(self, other: Vec | float) -> Vec:
        return combine(operator.sub, self, other)

    def __mul__(self, other: Vec | float) -> Vec:
        return combine(operator.mul, self, other)

    def __truediv__(self, other: Vec | float) -> Vec:
        return combine(operator.truediv, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> Vec:
        return combine(operator.sub, other, self)

    def __rtruediv__(self, other: float) -> Vec:
        return combine(operator.truediv, other, self)

    def __neg__(self) -> Vec:
        return combine(operator.neg, self)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Vec:
        return combine(ops.absolute, self)

    def __pow__(self, power: int) -> Vec:
        if not isinstance(power, Real) or power not in range(1, 9):
            raise Line().error("a Vec has whole powers from 1 to 8: use sqrt(v), or exp(p * log(v))")
        return reduce(operator.mul, [self] * int(power))

    def __len__(self) -> int:
        self.trace.widths.propagate()
        if not self.width.size:
            remedy = "give its state a width by keyword, as in Cell(64, h=64), or use one matrix for each part"
            raise Line().error(f"this Vec's width is not known yet, so it cannot be sliced: {remedy}")
        return self.width.size

    def __getitem__(self, part: slice) -> Vec:
        if not isinstance(part, slice):
            raise Line().error("a Vec takes slices such as v[0:1]; only an Input or a State takes [t]")
        chosen = range(len(self))[part]
        if chosen.step != 1 or not chosen:
            raise Line().error(f"expected a slice of adjacent elements within a width of {len(self)}, got {part}")
        return Vec(self.trace, Width(len(chosen)), lambda _, node: ops.part(node, chosen.start, len(chosen)), self)

    def _refuse_decision(self, *_: object) -> NoReturn:
        remedy = "use maximum, minimum or a gate such as z * a + (1 - z) * b"
        raise Line().error(f"a Vec has no value yet, so `if` and comparisons cannot use it: {remedy}")

    __bool__ = __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refuse_decision
    __hash__ = object.__hash__

    def _refuse_conversion(self, *_: object, **__: object) -> NoReturn:
        remedy = "use gatework's own functions, such as gatework.tanh, or abs(v)"
        raise Line().error(f"a Vec has no value yet, so NumPy and math cannot use it: {remedy}")

    __array__ = __float__ = _refuse_conversion


def expect_vec(value: object) -> Vec:
    """A Vec, and nothing else."""
    if not isinstance(value, Vec):
        refuse_as_vec(value)
    return value


def refuse_as_vec(value: object) -> NoReturn:
    """Say how to make a Vec of what came instead."""
    remedy = getattr(type(value), "remedy", "equations work on x[t], states, biases and numbers")
    raise Line().error(f"expected a Vec, got {type(value).__name__}: {remedy}")


def combine(function: Callable[..., Node], *values: Vec | float) -> Vec:
    """A function of nodes that all have the width of its result, applied to Vecs and numbers."""
    vecs = [expect_vec(value) for value in values if not isinstance(value, Real)] or [expect_vec(values[0])]
    for vec in vecs[1:]:
        vecs[0].width.tie(vec.width, "the two sides")

    def build(type: Type, *nodes: Node) -> Node:
        remaining = iter(nodes)
        return function(*(next(remaining) if isinstance(v, Vec) else nodes[0].constant(v) for v in values))

    return Vec(vecs[0].trace, vecs[0].width, build, *vecs)


def apply(equations: Callable[..., Vec | Sequence[Vec]], *nodes: Node) -> list[Node]:
    """Run equations with no parameters or state, such as an activation or a loss, on nodes."""
    trace = Trace(nodes[0].axes)
    results = equations(*map(trace.given, nodes))
    return trace.lower([expect_vec(vec) for vec in (results if isinstance(results, Sequence) else [results])])

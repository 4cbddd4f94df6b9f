"""The layers that are not cells: dense, embedding, dropout, pooling, and ways to combine layers."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import accumulate, groupby
from operator import add
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gatework.graph import Axes, Node, ops
from gatework.graph.signatures import BACKWARD
from gatework.language.cell import cell
from gatework.language.functions import Activation, activate, check_rate
from gatework.language.initializers import Initializer, normal
from gatework.language.model import Block, Scope, Signal, check_size
from gatework.language.roles import Biases, Input, Weights, t
from gatework.language.vec import Vec

Layers = Block | Sequence["Layers"]  # a list is layers one after another


def id_fields(layers: Layers) -> int:
    """How many ids some layers read at each step."""
    if isinstance(layers, Block):
        return layers.id_fields
    return id_fields(layers[0]) if isinstance(layers, list | tuple) and layers else 0


def build(layers: Layers, x: Signal, scope: Scope) -> Signal:
    """Add a layer, or a list of them, to a network."""
    if isinstance(layers, list | tuple):
        for index, layer in enumerate(layers):
            x = build(layer, x, scope.nested(index))
        return x
    if not isinstance(layers, Block):
        raise TypeError(f"expected a layer such as GRU(64) or Last(), got {layers!r}")
    if layers.id_fields != (x.node.width if x.node.type.integer else 0):
        raise ValueError(f"expected an Embedding first in the network, or first in every branch there; got {layers}")
    return layers.build(x, scope)


@cell
def _dense(x: Input, W: Weights, b: Biases, *, activation: Activation) -> Vec:
    return activate(activation, W.y @ x[t] + b.y)


_dense.__name__ = "Dense"  # as errors and descriptions call it


class Dense(Block):
    """activation(W.y @ x + b.y), at each step or after pooling. It takes a cell's `bias`, `init` and `frozen`."""

    def __init__(self, size: int, activation: Activation = None, **options: Any) -> None:
        self._cell = _dense(check_size("Dense's size", size), activation=activation, **options)

    def build(self, x: Signal, scope: Scope) -> Signal:
        return self._cell.build(x, scope)

    def __repr__(self) -> str:
        return repr(self._cell).replace(", activation=None", "")


@dataclass(frozen=True)
class Embedding(Block):
    """A learned vector for each id: a row of E.x. The network's input size is then the vocabulary.

    With `fields=k`, x is (batch, time, k), and the vectors of each step's k ids are added up.
    """

    size: int
    fields: int = 1
    init: Mapping[str, Initializer] = field(default_factory=dict, repr=False)

    @property
    def id_fields(self) -> int:
        return check_size("Embedding's fields", self.fields)

    def build(self, x: Signal, scope: Scope) -> Signal:
        assert scope.vocabulary
        shape = scope.vocabulary, check_size("Embedding's size", self.size)
        table = scope.with_rules(self.init, ()).parameter("E.x", shape, normal(self.fields**-0.5))
        scope.require_matches(self.init, "Embedding")
        return Signal.of(reduce(add, (ops.gather(table, x.node, i) for i in range(self.fields))))


@dataclass(frozen=True)
class Dropout(Block):
    """In training, zero each value with probability p, afresh at each step, and scale up the rest."""

    p: float

    def __post_init__(self) -> None:
        check_rate(self.p)

    def build(self, x: Signal, scope: Scope) -> Signal:
        return x._replace(node=x.node * scope.mask(x.node.axes, x.node.width, self.p)) if self.p else x


@dataclass(frozen=True)
class Normalize(Block):
    """(x - mean.x) / scale.x. Unless they are given, the first `Trainer.fit` takes both from its training data."""

    mean: ArrayLike | None = field(default=None, repr=False)
    scale: ArrayLike | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.scale is not None and not np.all(self.scale):
            raise ValueError(f"expected a scale with no zeros (give a constant feature 1), got {self.scale}")

    def build(self, x: Signal, scope: Scope) -> Signal:
        def statistic(name: str, given: ArrayLike | None, default: float) -> Node:
            stored = scope.parameter(name, x.node.type.shape, default if given is None else given, fixed=True)
            return ops.broadcast(stored, x.node.type)

        centred = x.node - statistic("mean.x", self.mean, 0)
        if self.mean is None and self.scale is None:
            scope.unfitted[scope.prefix] = centred
        return x._replace(node=centred / statistic("scale.x", self.scale, 1))


class _Pooling(Block):
    """Pooling is a recurrence like any other, so it has a state, a gradient, and no memory for each step."""

    def build(self, x: Signal, scope: Scope) -> Signal:
        if x.node.axes != Axes.STEP:
            raise ValueError(f"{self} has no time axis to pool over: an earlier layer has already pooled it")
        # Features are pooled in the direction that they were computed in, so none has to wait in memory.
        runs = [(sum(width for width, _ in run), way) for way, run in groupby(x.runs, key=lambda run: run[1])]
        starts = accumulate((width for width, _ in runs), initial=0)
        parts = [(ops.part(x.node, start, width), way) for start, (width, way) in zip(starts, runs, strict=False)]
        return Signal.of(ops.concat([self.pool(*part) for part in parts]))

    @abstractmethod
    def pool(self, x: Node, direction: int) -> Node:
        """One vector for each sequence."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Last(_Pooling):
    """The final step of each sequence. For features that were computed backward, that is the first."""

    def pool(self, x: Node, direction: int) -> Node:
        return ops.fold(lambda _: x, x.width, direction)


class Mean(_Pooling):
    """The mean over the real steps of each sequence."""

    def pool(self, x: Node, direction: int) -> Node:
        total, steps = self._sum(x, direction), self._sum(ops.part(x, 0, 1).constant(1), direction)
        return total / ops.broadcast(steps.map("maximum", 1), total.type)

    @staticmethod
    def _sum(value: Node, direction: int) -> Node:
        """Kahan's summation: the low bits that each addition loses are carried along, or a long sum would drift."""
        total, lost = ops.open_delay(value.width, direction), ops.open_delay(value.width, direction)
        term = value + lost
        following = total + term
        ops.close(lost, term - (following - total))
        return ops.final(ops.close(total, following))


class Max(_Pooling):
    """The largest value of each feature over the real steps of each sequence."""

    def pool(self, x: Node, direction: int) -> Node:
        begun = ops.open_delay(1, direction)
        begun = ops.broadcast(ops.close(begun, begun.constant(1)), x.type)
        return ops.fold(lambda largest: begun.map("select", x.map("maximum", largest), x), x.width, direction)


def _side_by_side(signals: Sequence[Signal]) -> Signal:
    if any(signal.node.type.integer for signal in signals):
        raise ValueError("expected an Embedding first in every branch that reads ids, got an empty branch")
    if len({signal.node.axes for signal in signals}) != 1:
        raise ValueError("expected one or more branches that all pool over time, or that all do not")
    return Signal(ops.concat([signal.node for signal in signals]), sum((signal.runs for signal in signals), ()))


@dataclass(frozen=True)
class Bidirectional(Block):
    """A cell run forward in time and a second one run backward, with their outputs concatenated."""

    cell: Layers

    def build(self, x: Signal, scope: Scope) -> Signal:
        scopes = scope.nested("forward"), replace(scope.nested("backward"), direction=BACKWARD)
        return _side_by_side([build(self.cell, x, each) for each in scopes])


@dataclass(frozen=True)
class Parallel(Block):
    """Branches on the same input, with their outputs concatenated. A branch is a layer or a list of layers."""

    branches: Sequence[Layers]

    def __post_init__(self) -> None:
        if not isinstance(self.branches, list | tuple):
            raise TypeError(f"expected a list of branches, got {self.branches!r}")

    @property
    def id_fields(self) -> int:
        return id_fields(self.branches)

    def build(self, x: Signal, scope: Scope) -> Signal:
        return _side_by_side([build(branch, x, scope.nested(i)) for i, branch in enumerate(self.branches)])


@dataclass(frozen=True)
class Residual(Block):
    """A layer, or a list of layers, with its input added to its output."""

    layer: Layers

    def build(self, x: Signal, scope: Scope) -> Signal:
        y = build(self.layer, x, scope)
        if y.node.type != x.node.type:
            raise ValueError(f"expected {self.layer} to give {x.node.type} like its input, got {y.node.type}")
        return y._replace(node=x.node + y.node)

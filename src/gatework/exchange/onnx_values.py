"""What an ONNX tensor stands for while a model is read, and the operators that only move its elements about."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from gatework.graph import Node, ops
from gatework.network.data import Array

# The names of a tensor's axes. Which of the input's first two is time shows only once an operator loops over it.
FIRST, SECOND, DIRECTION, WIDTH, UNIT = "first", "second", "direction", "width", "unit"


class Stored(NamedTuple):
    """A tensor that does not depend on the data. In a shape, a free size is the name of its axis."""

    name: str
    array: Array


class Extra(Enum):
    """An input of the model that a network takes in its own way."""

    STATE = "an initial state"
    LENGTHS = "the lengths"


class Flow(NamedTuple):
    """A tensor that depends on x. If it has an axis of directions, its node holds them end to end."""

    node: Node
    axes: tuple[str, ...]
    directions: int = 1
    column: int = 0  # of ids, once their axis of fields is gone

    @property
    def shape(self) -> list[int | str]:
        """Each size, or the name of a free one."""
        sizes = {DIRECTION: self.directions, WIDTH: self.node.size // self.directions, UNIT: 1}
        return [sizes.get(axis, axis) for axis in self.axes]

    def without(self, *positions: int) -> "Flow":
        """The same node, with fewer axes."""
        dropped = {position % len(self.axes) for position in positions}
        return self._replace(axes=tuple(axis for index, axis in enumerate(self.axes) if index not in dropped))

    def stacked(self, node: Node, position: int, directions: int) -> "Flow":
        """Another node with these axes, which has this many directions along one of them."""
        axes = list(self.axes)
        axes[position] = DIRECTION if directions > 1 else UNIT
        return Flow(node, tuple(axes), directions)


Value = Stored | Extra | Flow


def expect(condition: object, expected: str) -> None:
    """Refuse a use of an operator that a network has no form for."""
    if not condition:
        raise ValueError(f"expected {expected}")


def vectors(value: Value) -> Flow:
    """A value that must be numbers, with its features along the last axis."""
    if not isinstance(value, Flow):
        given = value.value if isinstance(value, Extra) else "a constant"
        raise ValueError(f"expected values that are computed from the first input, got {given}")
    expect(value.axes[-1:] == (WIDTH,) and value.directions == 1, "features along the last axis, and no other")
    expect(not value.node.type.integer, "numbers, got ids")
    return value


def constant(value: Value | None) -> Array:
    """A value that must be stored in the model."""
    if not isinstance(value, Stored):
        raise ValueError("expected weights, indices and shapes to be stored in the model, and not inputs of it")
    return value.array


def squeeze(flow: Flow, positions: Sequence[int] | None) -> Flow:
    """Drop axes of size one."""
    positions = [i for i, axis in enumerate(flow.axes) if axis == UNIT] if positions is None else positions
    expect(all(flow.shape[position] == 1 for position in positions), "to drop only axes whose size is always 1")
    return flow.without(*positions)


def unsqueeze(flow: Flow, positions: Sequence[int]) -> Flow:
    """Add axes of size one."""
    axes = list(flow.axes)
    for position in sorted(position % (len(axes) + len(positions)) for position in positions):
        axes.insert(position, UNIT)
    return flow._replace(axes=tuple(axes))


def reshape(flow: Flow, shape: Sequence[int | str], fixed_sizes: dict[str, int]) -> Flow:
    """Join the directions to the features, which is all that a reshape may do."""
    axes = tuple(axis for axis in flow.axes if axis not in (DIRECTION, UNIT))
    joined = Flow(flow.node, axes)
    adjacent = flow.directions == 1 or flow.axes[-2:] == (DIRECTION, WIDTH)
    sizes = [flow.shape[index] if size == 0 else size for index, size in enumerate(shape)]
    same = len(sizes) == len(axes) and all(
        size in (-1, own, fixed_sizes.get(axis)) for size, own, axis in zip(sizes, joined.shape, axes, strict=True)
    )
    expect(adjacent and same, f"only to join directions and features, got {flow.shape} to {list(shape)}")
    return joined


def part(flow: Flow, position: int, chosen: slice) -> Flow:
    """Some adjacent features or directions."""
    size = flow.shape[position]
    if not isinstance(size, int) or not (span := range(size)[chosen]) or span.step != 1:
        raise ValueError("expected a run of features or of directions, or the last step by Gather")
    if len(span) == size:
        return flow
    if flow.axes[position] == WIDTH:
        return flow._replace(node=ops.part(vectors(flow).node, span.start, len(span)))
    width = flow.node.size // size
    return flow.stacked(ops.part(flow.node, span.start * width, len(span) * width), position, len(span))


def concat(values: Sequence[Value], position: int) -> Flow:
    """Features or directions end to end."""
    flows = [value if isinstance(value, Flow) else vectors(value) for value in values]
    first, node = flows[0], ops.concat([flow.node for flow in flows])
    expect(all(flow.without(position).shape == first.without(position).shape for flow in flows), "tensors alike")
    if first.axes[position] == WIDTH:
        return vectors(first)._replace(node=node)
    expect(first.axes[position] in (DIRECTION, UNIT), "to join features or directions, and not steps or sequences")
    expect(first.without(position).axes.count(DIRECTION) == 0, "one axis of directions")
    return first.stacked(node, position, sum(flow.directions for flow in flows))

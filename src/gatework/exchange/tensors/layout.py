"""The ops that only move elements about. Each takes stored values too, and then gives one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, pairwise
from math import prod
from typing import Any

import numpy as np

from gatework.exchange.tensors.values import (
    Free,
    Size,
    Stored,
    Tensor,
    Value,
    check_size,
    computed,
    expect,
    is_long,
    replaced,
    static,
    stepwise,
    stored,
    together,
    uniform,
)
from gatework.graph import Node, Op, ops
from gatework.graph.primitives import BACKWARD, FORWARD, Delay

MAX_PIECES = 2048  # that one op may cut a value into
END = 2**31 - 1  # exporters write this, or more, for the end of an axis


def transpose(value: Value, order: Sequence[int] | None = None) -> Value:
    """The axes in another order, by default the reverse."""
    axes = range(len(value.shape))
    order = [axes[axis] for axis in order] if order else list(axes[::-1])
    expect(sorted(order) == list(axes), f"an order of {len(axes)} axes, got {order}")
    if isinstance(value, Tensor):
        return Tensor(value.node, tuple(value.axes[axis] for axis in order))
    name = value.name
    if name and order == [1, 0]:  # `to_onnx` marks a transposed matrix in the same way, so its name comes back
        name = name.removesuffix(".T") if name.endswith(".T") else f"{name}.T"
    return replace(value, array=value.array.transpose(order), name=name)


def swap(value: Value, a: int, b: int) -> Value:
    """Two axes exchanged."""
    order = list(range(len(value.shape)))
    order[a], order[b] = order[b], order[a]
    return transpose(value, order)


def squeeze(value: Value, axes: Sequence[int] | None = None) -> Value:
    """Without some axes of size one, by default all."""
    shape = value.shape
    dropped = {range(len(shape))[axis] for axis in axes} if axes else {i for i, n in enumerate(shape) if n == 1}
    expect(all(shape[axis] == 1 for axis in dropped), f"to drop only axes whose size is always 1, got {shape}")
    if isinstance(value, Stored):
        return value.holding(value.array.squeeze(tuple(dropped)))
    return Tensor(value.node, tuple(label for axis, label in enumerate(value.axes) if axis not in dropped))


def unsqueeze(value: Value, *axes: int) -> Value:
    """With new axes of size one."""
    if isinstance(value, Stored):
        return value.holding(np.expand_dims(value.array, axes))
    labels, rank = list(value.axes), len(value.axes) + len(axes)
    for axis in sorted(range(rank)[axis] for axis in axes):
        labels.insert(axis, None)
    return Tensor(value.node, tuple(labels))


def reshape(value: Value, shape: Sequence[Size]) -> Value:
    """The same elements in C order. One size may be -1, and an example's size stands for a free one."""
    if isinstance(value, Stored):
        array = value.array.reshape([1 if isinstance(size, Free) else size for size in shape])
        return expand(value.holding(array), [size if isinstance(size, Free) else 1 for size in shape])
    free: list[tuple[int, Free]] = []  # each free size, after how many elements come before it
    for axis, size in enumerate(value.shape):
        if isinstance(size, Free):
            free += [(_count(value.shape[:axis]), part) for part in size.parts or [size]]
    for places in combinations_with_replacement(range(len(shape)), len(free)):
        if found := _placed(shape, list(zip(places, free, strict=True)), value.node.size):
            if list(filter(is_long, found)) == list(filter(is_long, value.shape)):
                long = (label for label in value.axes if isinstance(label, int))
                return Tensor(value.node, tuple(next(long) if is_long(n) else None if n == 1 else n for n in found))
            return Tensor.of(value.flat, found)
    if not shape and not free:
        return squeeze(value, range(len(value.shape)))
    raise ValueError(f"expected a shape that keeps steps and sequences apart, got {value.shape} to {tuple(shape)}")


def _count(shape: Sequence[Size]) -> int:
    return prod(size for size in shape if not isinstance(size, Free))


def _placed(shape: Sequence[Size], places: list[tuple[int, tuple[int, Free]]], count: int) -> list[Size] | None:
    """The whole shape, if the free sizes can have these places in it."""
    found = list(shape)
    for axis, size in enumerate(shape):
        if here := [part for place, (_, part) in places if place == axis]:
            found[axis] = joined = prod(here[1:], start=here[0])
            if not (set(size.names) == set(joined.names) if isinstance(size, Free) else size in (-1, joined.fixed)):
                return None
        elif isinstance(size, Free):
            return None
    if -1 in found and (known := -_count(found)) > 0:
        found[found.index(-1)] = count // known
    fits = all(isinstance(size, Free) or size > 0 for size in found) and _count(found) == count
    return found if fits and all(_count(found[:place]) == before for place, (before, _) in places) else None


def flatten(value: Value, start: int, stop: int) -> Value:
    """Some adjacent axes as one."""
    shape: Any = value.shape
    return reshape(value, [*shape[:start], prod(shape[start:stop]), *shape[stop:]])


def joint_shape(*shapes: Sequence[Size]) -> list[Size]:
    """NumPy's rule of broadcasting, in which a free size also absorbs an example's."""
    rank = max(map(len, shapes))
    joint: list[Size] = []
    for sizes in zip(*((*[1] * (rank - len(shape)), *shape) for shape in shapes), strict=True):
        free = next((size for size in sizes if isinstance(size, Free)), None)
        others = {size for size in sizes if size not in (1, free) and not (free and size == free.fixed)}
        expect(len(others) <= (not free), f"shapes that broadcast, got {' and '.join(str(tuple(s)) for s in shapes)}")
        joint.append(free or next(iter(others), 1))
    check_size(joint)
    return joint


def aligned(value: Value, shape: Sequence[Size]) -> Value:
    """A value with as many axes as a shape. What a file repeats for each sequence of its example is kept once."""
    value = unsqueeze(value, *range(len(shape) - len(value.shape)))
    for axis, (own, size) in enumerate(zip(value.shape, shape, strict=True)):
        if isinstance(size, Free) and is_long(own):
            repeats = isinstance(value, Stored) and (value.array == value.array.take([0], axis)).all()
            expect(repeats, f"a constant that is the same all along the axis of {size}, got the shape {value.shape}")
            value = take(value, [0], axis)
    return value


def spread(tensor: Tensor, shape: Sequence[Size], order: Sequence[int]) -> Node:
    """An aligned tensor's node, repeated to have these axes of a shape."""
    sizes = tuple(static(shape[axis]) for axis in order) or (1,)
    node = tensor.node if tensor.node.op == Op.CONSTANT else tensor.laid(order)
    return ops.broadcast(node, node.type.with_shape(*sizes))


def memory_order(tensors: Sequence[Tensor], shape: Sequence[Size]) -> list[int]:
    """For a result: that of the largest operand that is no weight, with the axes that it lacks outermost."""
    own = max(tensors, key=lambda tensor: (not ops.is_uniform(tensor.node), tensor.node.size)).order
    return [axis for axis, size in enumerate(shape) if is_long(size) and axis not in own] + own


def expand(value: Value, shape: Sequence[Size]) -> Value:
    """A value broadcast against a shape."""
    shape = joint_shape(value.shape, shape)
    value = aligned(value, shape)
    if isinstance(value, Stored) and not any(isinstance(size, Free) for size in shape):
        return value.holding(np.broadcast_to(value.array, list(map(static, shape))))
    tensor = computed(value)
    order = memory_order([tensor], shape)
    return Tensor.of(spread(tensor, shape, order), shape, order)


def concat(values: Sequence[Value], axis: int) -> Value:
    """Values end to end."""
    values = [value for value in values if value.shape[axis] != 0] or values[:1]
    if len(values) == 1:
        return values[0]
    size = sum(static(value.shape[axis]) for value in values)
    shape = replaced(joint_shape(*(replaced(value.shape, axis, 1) for value in values)), axis, size)
    check_size(shape)
    if len(arrays := [value for value in values if isinstance(value, Stored)]) == len(values):
        return max(arrays, key=lambda each: bool(each.name)).holding(np.concatenate([a.array for a in arrays], axis))
    axis, tensors = range(len(shape))[axis], together(aligned(value, shape) for value in values)
    order = memory_order(tensors, shape)
    parts = [spread(tensor, replaced(shape, axis, tensor.shape[axis]), order) for tensor in tensors]
    return Tensor.of(ops.concat(parts, order.index(axis)), shape, order)


def stack(values: Sequence[Value], axis: int) -> Value:
    """Values along a new axis."""
    return concat([unsqueeze(value, axis) for value in values], axis)


def take(value: Value, indices: Sequence[int], axis: int) -> Value:
    """Some elements of an axis of a fixed size."""
    check_size([len(indices)])
    size, shape = static(value.shape[axis]), replaced(value.shape, axis, len(indices))
    chosen = np.asarray(indices, np.int64)
    expect(((-size <= chosen) & (chosen < size)).all(), f"indices into an axis of size {size}")
    if len(chosen) > size:
        check_size(shape)
    if isinstance(value, Stored):
        return value.holding(value.array.take(chosen, axis), f".{chosen[0]}" if 0 < len(chosen) < size else "")
    if not len(chosen):
        return stored(np.zeros([1 if isinstance(each, Free) else each for each in shape], np.float32))
    if (label := value.axes[axis]) is None:
        return expand(value, shape)
    assert isinstance(label, int)
    parts = [ops.take(value.node, run, label) for run in _runs(chosen % size)]
    return Tensor.of(ops.concat(parts, label), shape, value.order)


def _runs(indices: Any) -> Iterator[range]:
    """The evenly spaced stretches."""
    steps = np.diff(indices)
    turns = np.flatnonzero((np.diff(steps) != 0) | (steps[1:] == 0)) + 2
    expect(len(turns) < MAX_PIECES, f"indices in at most {MAX_PIECES:,} evenly spaced runs")
    start = 0
    for stop in [*turns, len(indices)]:
        if stop - start > 1 and not steps[start]:
            yield range(indices[start], indices[start] + 1)
            start += 1
        elif stop - start == 1 and stop < len(indices):  # it may begin the next run
            continue
        first, step = int(indices[start]), int(steps[start]) if stop - start > 1 else 1
        yield range(first, first + step * (stop - start), step)
        start = stop


def part(value: Value, axis: int, start: Size | None, stop: Size | None, step: int = 1) -> Value:
    """value[start:stop:step] on one axis. Of time, that may be all of it, either way, or one end."""
    size = value.shape[axis]
    if not isinstance(size, Free):
        chosen = range(size)[start if start is None else static(start) : stop if stop is None else static(stop) : step]
        return value if chosen == range(size) else take(value, chosen, axis)
    assert isinstance(value, Tensor)
    first = (start or 0, stop, step) == (0, 1, 1) and size.example != 1
    start, stop = _from_end(start, size), 1 if first else _from_end(stop, size)
    if (start or 0, stop, step) == (0, None, 1):
        return value
    if size.is_time and size.zeros is None:
        if (start or 0, stop, step) == (0, -size.extra, 1) and size.extra:
            return value.relabelled(axis, replace(size, extra=0))
        if (start or -1, stop, step) == (-1, None, -1) and start != 0 and not size.extra:
            return value.relabelled(axis, replace(size, reverse=not size.reverse))
        if (start or 0, stop, step) in ((0, 1, 1), (-1, None, 1)) and not size.extra:
            return _end(value, axis, size, bool(start))
    raise ValueError(f"expected the whole axis of {size}, or the first or last step, got [{start}:{stop}:{step}]")


def _from_end(index: Size | None, size: Free) -> int | None:
    """A place on a free axis as Python would write it."""
    if isinstance(index, Free):
        expect(index.names == size.names, f"a place on the axis of {size}, got {index}")
        return index.extra - size.extra if index.extra < size.extra else None
    if index is None or abs(index) >= END:
        return None
    back = index - size.fixed
    return index if not size.example or index <= 0 or back < -max(size.extra, 1) else back if back < 0 else None


def _end(value: Value, axis: int, time: Free, last: bool) -> Tensor:
    expect(time.is_time and not time.extra, f"one of a sequence's own steps, got an element on the axis of {time}")
    expect(not (last and time.padded), "the final state and not the last step, which lengths or sequence_lens may pad")
    tensor, delay = computed(value), Delay(FORWARD if last != time.reverse else BACKWARD, 1, "last")
    return Tensor(ops.fold(lambda _: stepwise(tensor.node), tensor.node.shape, delay), tensor.axes).relabelled(
        axis, None
    )


def select(value: Value, index: Size, axis: int) -> Value:
    """One element of an axis, which goes."""
    if not isinstance(size := value.shape[axis], Free):
        return squeeze(take(value, [static(index)], axis), [axis])
    start = _from_end(index, size)
    expect(start in (0, -1), f"the first or the last step, got number {index} on the axis of {size}")
    return squeeze(_end(value, axis, size, bool(start)), [axis])


def gather(value: Value, indices: Stored, axis: int) -> Value:
    """value.take(indices, axis)."""
    if indices.array.size > 1:
        chosen = take(value, indices.array.ravel().tolist(), axis)
        return reshape(chosen, replaced(value.shape, axis, *indices.shape))
    axis = range(len(value.shape))[axis]
    return unsqueeze(select(value, indices.array.item(), axis), *range(axis, axis + indices.array.ndim))


def last_real(value: Value, indices: Value) -> Value:
    """From (batch, time, ...), the step that each sequence's length less one names."""
    time = value.shape[1]
    if not (isinstance(time, Free) and uniform(indices) == time - 1):
        raise ValueError("expected each sequence's last real step")
    return select(computed(value).relabelled(1, replace(time, padded=False)), -1, 1)


def split(value: Value, sizes: int | Sequence[int], axis: int) -> list[Value]:
    """Pieces of these sizes, or all of one size but the last."""
    total = static(value.shape[axis])
    expect(total // sizes < MAX_PIECES if isinstance(sizes, int) else len(sizes) < MAX_PIECES, "fewer pieces")
    bounds = [*range(0, total, sizes), total] if isinstance(sizes, int) else np.cumsum([0, *sizes]).tolist()
    expect(bounds[-1] == total, f"pieces that add up to {total}, got {sizes}")
    return [part(value, axis, start, stop) for start, stop in pairwise(bounds)]


def tile(value: Value, counts: Sequence[Size]) -> Value:
    """A value repeated along each axis."""
    value = unsqueeze(value, *range(len(counts) - len(value.shape)))
    for axis, count in enumerate(counts):
        if (size := value.shape[axis]) != 1 and count != 1:
            check_size([size, count])
            value = take(value, np.tile(np.arange(static(size)), static(count)).tolist(), axis)
    return expand(value, [count if size == 1 else 1 for size, count in zip(value.shape, counts, strict=True)])


def pad(value: Value, axis: int, before: int, after: int, mode: Any = "constant", fill: float = 0) -> Value:
    """An axis made longer, in one of `np.pad`'s modes."""
    size = value.shape[axis]
    if not (before or after):
        return value
    if isinstance(size, Free):
        plain = size.is_time and not size.extra and (mode, fill) == ("constant", 0) and min(before, after) >= 0
        expect(plain, f"only time to be padded, once and with zeros, got the axis of {size} and the mode {mode!r}")
        return computed(value).relabelled(axis, replace(size, extra=before + after, zeros=before))
    value = part(value, axis, max(-before, 0), size + min(after, 0))
    widths = max(before, 0), max(after, 0)
    check_size(replaced(value.shape, axis, size + sum(widths)))
    if mode != "constant":
        return take(value, np.pad(np.arange(static(value.shape[axis])), widths, mode).tolist(), axis)
    shape = [1 if isinstance(each, Free) else each for each in value.shape]
    first, second = (stored(np.full(replaced(shape, axis, width), fill, np.float32)) for width in widths)
    return concat([first, value, second], axis)

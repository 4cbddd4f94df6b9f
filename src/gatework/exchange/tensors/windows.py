"""Convolutions and pooling in windows, over time or within a step. Values are (batch, channels, ...)."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from gatework.exchange.tensors import arithmetic, layout
from gatework.exchange.tensors.values import (
    Free,
    Stored,
    Tensor,
    Value,
    check_size,
    computed,
    expect,
    replaced,
    static,
    stepwise,
    stored,
)
from gatework.graph import Axes, Node, Type, ops
from gatework.graph.primitives import BACKWARD, FORWARD, Delay


class Window(NamedTuple):
    """How a kernel moves along one axis."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        """From its first element to its last."""
        return (self.size - 1) * self.dilation

    def same(self, length: int | Free, early: bool = False) -> "Window":
        """Padded so that only the stride shortens the axis. An odd element goes last, unless it is `early`."""
        total = max(self.reach - (0 if isinstance(length, Free) else (length - 1) % self.stride), 0)
        return self._replace(before=(total + early) // 2, after=total - (total + early) // 2)


def unfold(value: Value, windows: Sequence[Window], fill: float = 0) -> Value:
    """With an element for each place of the window, and at the end a new axis for each of the window's own."""
    expect(len(windows) == len(value.shape) - 2, f"a kernel with {len(value.shape) - 2} axes, got {len(windows)}")
    for axis, window in enumerate(windows, 2):
        expect(min(window[:3]) > 0, f"a positive size, stride and dilation, got {window}")
        size = value.shape[axis]
        if isinstance(size, Free):
            value = _over_time(computed(value), axis, size, window, fill)
            continue
        value = layout.pad(value, axis, window.before, window.after, fill=fill)
        starts = range(0, static(value.shape[axis]) - window.reach, window.stride)
        expect(0 < min(len(starts), window.size) < layout.MAX_PIECES, f"a window that fits {size} elements")
        check_size([*replaced(value.shape, axis, len(starts)), window.size])
        if len(starts) <= max(window.size, arithmetic.MAX_ROWS):
            places = [layout.part(value, axis, start, start + window.reach + 1, window.dilation) for start in starts]
            value = layout.concat([layout.swap(layout.unsqueeze(each, -1), axis, -1) for each in places], axis)
        else:
            taps = range(0, window.reach + 1, window.dilation)
            value = layout.stack([layout.part(value, axis, i, i + starts[-1] + 1, window.stride) for i in taps], -1)
    return value


def _over_time(tensor: Tensor, axis: int, time: Free, window: Window, fill: float) -> Value:
    expect(time.is_time and (not time.extra or (time.zeros is not None and not fill)), f"steps, got {time}")
    before, extra = window.before + (time.zeros or 0), time.extra + window.before + window.after - window.reach
    keeps_steps = window.stride == 1 and extra >= 0 and window.size < layout.MAX_PIECES
    expect(keeps_steps, f"a window over time to give each step a result: a stride of 1, and {window.reach} of padding")
    node = ops.flatten(stepwise(tensor.node))
    shape = replaced(tensor.shape, axis, replace(time, extra=extra, zeros=None))
    lags = [(before - tap * window.dilation) * (-1 if time.reverse else 1) for tap in range(window.size)]
    taps = ops.concat([_delayed(node, lag, fill) for lag in lags])
    return Tensor.of(taps, [*shape, window.size], [len(shape), *tensor.order])


def _delayed(node: Node, lag: int, fill: float) -> Node:
    if not lag:
        return node
    initial = ops.zeros(Type(Axes.SEQUENCE, (1,))).constant(fill)
    return ops.close(
        ops.open_delay(node.shape, Delay(FORWARD if lag > 0 else BACKWARD, abs(lag), "tap"), initial), node
    )


def convolve(value: Value, weight: Value, bias: Value | None, windows: Sequence[Window], groups: int = 1) -> Value:
    """The weight is (outputs, channels of a group, ...)."""
    count, patches = len(windows), unfold(value, windows)
    patches = layout.transpose(patches, [0, *range(2, 2 + count), 1, *range(2 + count, 2 + 2 * count)])
    if groups == 1:
        y = arithmetic.linear(patches, weight)
    else:
        expect(value.shape[1] == groups * weight.shape[1], f"a weight for {value.shape[1]} channels")
        patches = layout.reshape(patches, replaced(patches.shape, 1 + count, groups, 1, -1))
        terms = arithmetic.mul(patches, layout.reshape(weight, replaced(weight.shape, 0, groups, -1)))
        y = layout.flatten(arithmetic.reduce("sum", terms, range(-1 - count, 0), False), 1 + count, 3 + count)
    return layout.transpose(arithmetic.affine(y, None, bias), [0, 1 + count, *range(1, 1 + count)])


def convolve_transposed(
    value: Value, weight: Stored, bias: Value | None, windows: Sequence[Window], groups: int = 1
) -> Value:
    """A convolution of the value spread out by zeros. The weight is (channels, outputs of a group, ...)."""
    for axis, window in enumerate(windows, 2):
        if window.stride > 1:
            length = (static(value.shape[axis]) - 1) * window.stride + 1
            spaced = layout.pad(layout.unsqueeze(value, axis + 1), axis + 1, 0, window.stride - 1)
            value = layout.part(layout.flatten(spaced, axis, axis + 2), axis, 0, length)
    array = np.flip(weight.array, tuple(range(2, weight.array.ndim)))
    array = array.reshape(groups, -1, *array.shape[1:]).swapaxes(1, 2)
    full = [Window(w.size, 1, w.dilation, w.reach - w.before, w.reach - w.after) for w in windows]
    return convolve(value, weight.holding(array.reshape(-1, *array.shape[2:])), bias, full, groups)


def pool(how: str, value: Value, windows: Sequence[Window], count_padding: bool = True) -> Value:
    """The max or the mean of each window."""
    if isinstance(time := value.shape[-1], Free) and [(w.size, *w[2:]) for w in windows] == [(time.fixed, 1, 0, 0)]:
        return arithmetic.reduce(how, value, [-1])  # one window as long as the example
    axes = range(-len(windows), 0)
    pooled = arithmetic.reduce(how, unfold(value, windows, -inf if how == "max" else 0), axes, keepdims=False)
    if count_padding or how == "max" or not any(window.before or window.after for window in windows):
        return pooled
    return arithmetic.div(pooled, pool(how, layout.expand(stored(1.0), [1, 1, *value.shape[2:]]), windows))

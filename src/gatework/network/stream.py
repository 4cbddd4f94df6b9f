"""Running a network one step at a time."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gatework.backends.native import Batch
from gatework.graph import Axes
from gatework.network.data import Array, Sequences, numbers, read_inputs
from gatework.network.state import NetworkState, state_values

if TYPE_CHECKING:
    from gatework.network.network import Network


class Stream:
    """Keeps a network's state between steps, and follows changes to its parameters. For one thread at a time."""

    _state: Array | None
    _x: Array
    _y: Array
    _call: Callable[[], object]

    def __init__(self, network: Network, state: NetworkState | None = None) -> None:
        network.programs.require_forward("stream()")
        self._network, self._params = network, network.params
        self._vocabulary = network.model.vocabulary
        self.reset()
        if state is not None:
            size = len(getattr(state, "values", ()))
            self._state = state_values(state, size, network.model.structure).copy()

    def reset(self) -> None:
        """Start new sequences, perhaps another number of them."""
        self._state = None
        self._bound_to: object = None

    @property
    def state(self) -> NetworkState | None:
        """The state so far, which `run` or another stream can continue; None before the first step."""
        return None if self._state is None else NetworkState(self._state.copy(), self._network.model.structure)

    def step(self, x: ArrayLike) -> Array:
        """The output for one step: x is (features,) or (batch, features), or for an `Embedding`, ids."""
        # A step takes about a microsecond, so an input like the last one skips the general checks.
        if self._bound_to is not self._params.packed or not (
            (type(x) is np.ndarray and x.shape == self._x.shape and x.dtype is self._x.dtype)
            if self._vocabulary is None
            else (type(x) is int and 0 <= x < self._vocabulary and not self._x.shape)
        ):
            x = self._prepare(x)
        self._x[...] = x
        self._call()
        return self._y.copy()

    def _prepare(self, x: ArrayLike) -> Array:
        model, programs = self._network.model, self._network.programs
        x = numbers(x, "x")
        one = () if model.vocabulary is not None and model.features == 1 else (model.features,)
        if one not in (x.shape, x.shape[1:]):
            many = f"(batch, {model.features})" if one else "(batch,)"
            raise ValueError(f"expected one step of shape {one} or {many}, got {x.shape}")
        size = 1 if x.shape == one else len(x)
        if model.vocabulary is not None:
            read_inputs(x.reshape(size, 1, *one), None, model)
        if self._state is None:
            self._state = programs.fresh_state(size).copy()
        elif len(self._state) != size:
            raise ValueError(f"expected a batch of {len(self._state)} as before, got {size}: reset() starts anew")
        if self._bound_to is not self._params.packed or x.shape != self._x.shape:
            program, packed = programs.forward_with_state, self._params.packed
            inputs = np.zeros((size, 1, model.features), np.float32 if model.vocabulary is None else np.int32)
            arrays = {"x": inputs, "state": self._state, "next state": self._state}
            self._call = program.bind(self._params.weights(program), arrays, Batch(size, 1))
            self._x = inputs.reshape(x.shape)
            self._y = arrays["y"].reshape(*[size][: x.ndim - len(one)], model.output.width)
            self._bound_to = packed
        return x

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self._network, self.state)


def generate(network: Network, prefix: Sequences, steps: int, temperature: float, seed: int | None) -> Array:
    """See `Network.generate`."""
    model = network.model
    ids = model.vocabulary is not None
    if model.output.width != (model.vocabulary or model.features) or (ids and model.features > 1):
        needed = f"{model.vocabulary} outputs, one for each id" if ids else f"{model.features} outputs like its inputs"
        raise ValueError(f"to feed outputs back in, expected a network with {needed}, got {model.output.width}")
    if not isinstance(steps, Integral) or steps < 0 or not temperature >= 0:
        raise ValueError(f"expected steps and temperature of 0 or more, got {steps!r} and {temperature!r}")
    if not hasattr(prefix, "__len__") or not len(prefix) or np.ndim(prefix[0]) < 1 - ids:
        shape = "(time,)" if ids else f"(time, {model.features})"
        raise ValueError(
            f"expected a prefix of shape {shape} with at least one step, or a batch of them, got {prefix!r}"
        )
    if np.ndim(prefix[0]) == 1 - ids:  # a single sequence
        return generate(network, [prefix], steps, temperature, seed)[0]
    if not all(map(len, prefix)):
        raise ValueError("expected a prefix of at least one step")
    y, state = network.run(prefix)
    if model.output.axes == Axes.STEP:
        y = np.array([row[-1] for row in y])
    stream, rng = network.stream(state), np.random.default_rng(seed)
    result = np.empty((len(y), steps), np.int64) if ids else np.empty((len(y), steps, model.features), np.float32)
    for step in range(steps):
        if ids:  # the largest after Gumbel noise is a sample from the softmax
            y = (y + temperature * rng.gumbel(size=y.shape) if temperature else y).argmax(-1)
        result[:, step] = y
        y = stream.step(y)
    return result

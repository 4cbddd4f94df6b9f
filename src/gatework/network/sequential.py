"""A network from a list of layers."""

from collections.abc import Sequence

import numpy as np

from gatework.graph import Axes, ops
from gatework.language.model import Scope, Signal, check_size
from gatework.layers import Layers, build, id_fields
from gatework.network.network import Network


class Sequential(Network):
    """Layers one after another.

    >>> net = Sequential(8, [GRU(64), Dense(3)], seed=0)

    `inputs` is the number of features at each step, or the vocabulary when the first layer is an `Embedding`.
    The same seed gives the same starting parameters.
    """

    def __init__(self, inputs: int, layers: Sequence[Layers], seed: int | None = None) -> None:
        inputs = check_size("the number of inputs", inputs)
        if not isinstance(layers, list | tuple) or not layers:
            raise TypeError(f"expected a list of one or more layers, got {layers!r}")
        fields = id_fields(layers)
        scope = Scope(np.random.default_rng(seed), vocabulary=inputs if fields else None)
        x = ops.data("x", Axes.STEP, fields or inputs, integer=bool(fields))
        y = build(layers, Signal.of(x), scope).node
        self._adopt(scope.model(x, y, map(repr, layers)), scope.values)

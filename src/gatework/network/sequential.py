"""A network from a list of layers."""

from collections.abc import Mapping, Sequence

import numpy as np

from gatework.language.scope import Scope, Signal
from gatework.language.signature import Ids, Inputs, Port
from gatework.layers import Layers, build, id_fields
from gatework.network.network import Network


class Sequential(Network):
    """Layers one after another.

    >>> net = Sequential(8, [GRU(64), Dense(3)], seed=0)

    `inputs` is the number of features at each step, or the vocabulary when the first layer is an `Embedding`.
    Several inputs go by name, and a cell's `Input` arguments take those of the same names:

    >>> net = Sequential({"x": 8, "dt": 1, "site": Static(27), "word": Ids(5000)}, [CfC(64), Dense(1)])

    The same seed gives the same starting parameters.
    """

    def __init__(self, inputs: int | Inputs, layers: Sequence[Layers], seed: int | None = None) -> None:
        if not isinstance(layers, list | tuple) or not layers:
            raise TypeError(f"expected a list of one or more layers, got {layers!r}")
        if not isinstance(inputs, Mapping):
            inputs = {"x": Ids(inputs, fields) if (fields := id_fields(layers)) else inputs}
        sources = [Port.declared(name, kind).source() for name, kind in inputs.items()]
        if all(source.port.static for source in sources):
            raise ValueError(f"expected at least one input with a time axis, got {inputs}")
        scope = Scope(np.random.default_rng(seed), sources)
        y = build(layers, Signal.first(sources), scope).node
        self._adopt(scope.model(y, map(repr, layers)), scope.values)

"""Any network as a PyTorch module."""

import json
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from gatework.language.model import KEYS, Model
from gatework.network import Network
from gatework.network.data import read_inputs
from gatework.network.programs import Programs
from gatework.torch.operator import Operator, as_array, suits_kernels


class Module(nn.Module):
    """A copy of a network that trains with PyTorch's optimisers.

    >>> module = Module(Sequential(8, [GRU(64), Dense(3)]))

    PyTorch reserves the dot, so the parameter "0.W.r" is "0/W/r" here. A frozen one requires no gradient.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        if not isinstance(network, Network):
            raise TypeError(f"expected a gatework Network, got {type(network).__name__}")
        self._description = json.dumps(network.model.to_json())  # plain text, to be pickled and copied
        self._names = {name: name.replace(".", "/") for name in network.params}
        for name, own in self._names.items():
            self.register_parameter(own, nn.Parameter(torch.tensor(network.params[name]), name not in network.frozen))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, x: Tensor, lengths: Tensor | ArrayLike | None = None) -> Tensor:
        """y for x of shape (batch, time, features), or ids of shape (batch, time). Padding comes out zero."""
        if not isinstance(x, Tensor):
            raise TypeError(
                f"expected x to be a tensor (pad unequal sequences, and give lengths), got {type(x).__name__}"
            )
        model, operator = _prepare(self._description, self.training)
        weights = [_without(model.absent.get(name), getattr(self, own)) for name, own in self._names.items()]
        lengths = lengths.tolist() if isinstance(lengths, Tensor) else lengths
        if model.vocabulary is None:
            _, batch = read_inputs(np.broadcast_to(0, x.shape), lengths, model)  # only its shape can be wrong
            if not x.is_floating_point():
                raise ValueError(f"expected x to hold floating-point numbers, got {x.dtype}")
            if weights and x.dtype != weights[0].dtype and not torch.is_autocast_enabled(x.device.type):
                raise ValueError(f"expected x to be {weights[0].dtype} like the parameters, got {x.dtype}")
            numbers = [x, *weights]
        else:
            ids, batch = read_inputs(as_array(x.cpu()), lengths, model)
            x, numbers = x.reshape(ids.shape).int(), weights
        keys = [
            torch.randint(-(2**31), 2**31, (*batch.shape(axes), 1), dtype=torch.int32, device=x.device)
            for axes, name in KEYS.items()
            if name in operator.inputs
        ]
        return (operator if suits_kernels(numbers) else operator.interpret)(batch, x, *keys, *weights)[0]

    def network(self) -> Network:
        """A network with this module's present parameters, to save, stream or export."""
        values = {name: as_array(getattr(self, own).float().cpu()) for name, own in self._names.items()}
        return Network.from_model(_prepare(self._description, False)[0], values)

    def extra_repr(self) -> str:
        return ", ".join(_prepare(self._description, False)[0].layers)


def _without(absent: tuple[int, ...] | None, weight: Tensor) -> Tensor:
    """Zeros for the connections that a wired network lacks, so that they get no gradient."""
    if not absent:
        return weight
    return weight.flatten().index_fill(0, torch.tensor(absent, device=weight.device), 0).view_as(weight)


@lru_cache(maxsize=64)
def _prepare(description: str, dropout: bool) -> tuple[Model, Operator]:
    model = Model.from_json(json.loads(description))
    graph = Programs(model).graph(dropout=dropout)
    inputs = ["x", *(name for name in KEYS.values() if name in graph.inputs)]
    return model, Operator(graph, inputs, [[name] for name in graph.parameters], time_major=False)

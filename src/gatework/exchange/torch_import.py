"""PyTorch modules as networks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from gatework.exchange.assembly import Part, assemble, both_ways
from gatework.exchange.gates import TORCH_ORDER, Kind, Stacked, unstack
from gatework.exchange.variants import Function, choose_cell
from gatework.extras import require
from gatework.language.functions import relu, sigmoid, tanh
from gatework.layers import Dense, Dropout, Embedding
from gatework.network import Network
from gatework.network.data import Array

if TYPE_CHECKING:
    from torch import nn

PLAIN_FORWARD = ("torch.nn.", "gatework.torch.")  # the packages whose modules compute what their names say
MODES: dict[str, tuple[Kind, list[Function]]] = {
    "RNN_TANH": ("RNN", [tanh]),
    "RNN_RELU": ("RNN", [relu]),
    "GRU": ("GRU", [sigmoid, tanh]),
    "LSTM": ("LSTM", [sigmoid, tanh, tanh]),
}


def from_torch(modules: nn.Module | Iterable[nn.Module]) -> Network:
    """A network with the weights of an `nn.RNN`, `GRU` or `LSTM`, or of a list of modules applied in turn.

    The list may also hold `nn.Embedding`, `Linear` and `Dropout`. The network always takes the batch axis first.
    """
    require("torch", "from_torch")
    return assemble(_parts(modules))


def _parts(modules: nn.Module | Iterable[nn.Module]) -> list[Part]:
    from torch import nn

    name = type(modules).__name__
    if isinstance(modules, nn.Module):
        _require_plain(modules)
    if isinstance(modules, Iterable) and not isinstance(modules, str):
        return [part for module in modules for part in _parts(module)]
    if not isinstance(modules, nn.RNNBase | nn.Embedding | nn.Linear | nn.Dropout):
        raise ValueError(f"expected nn.RNN, GRU, LSTM, Embedding, Linear or Dropout, got {name}")
    return _layer(modules)


def _require_plain(module: nn.Module) -> None:
    """Refuse a module that may compute something other than its class's name says."""
    from torch.nn.modules import module as every

    cls = type(module)
    standard = all(method.__module__.startswith(PLAIN_FORWARD) for method in (cls.forward, cls.__call__))
    if not standard or "forward" in vars(module):
        raise ValueError(f"cannot import {cls.__name__}, which has a forward of its own: list its layers in order")
    hooks = module._forward_pre_hooks, module._forward_hooks, every._global_forward_pre_hooks
    if any(hooks) or every._global_forward_hooks:  # PyTorch has no public way to list them
        raise ValueError(f"cannot import {cls.__name__}, which has forward hooks that may change it: remove them")


def _layer(module: nn.RNNBase | nn.Embedding | nn.Linear | nn.Dropout) -> list[Part]:
    from torch import nn

    name = type(module).__name__
    weights = {key: value.double().clone().numpy(force=True) for key, value in module.state_dict().items()}
    try:
        if isinstance(module, nn.RNNBase):
            parts = list(_recurrent(module, weights))
        elif isinstance(module, nn.Linear):
            biased = "bias" in weights
            values = {"W.y": weights.pop("weight")} | ({"b.y": weights.pop("bias")} if biased else {})
            parts = [Part(Dense(module.out_features, bias=biased), values)]
        elif isinstance(module, nn.Embedding):
            if module.max_norm is not None:
                raise ValueError(f"cannot import {name} with max_norm={module.max_norm}")
            parts = [Part(Embedding(module.embedding_dim), {"E.x": weights.pop("weight")})]
        else:
            parts = [Part(Dropout(module.p))]
    except KeyError as missing:
        raise ValueError(f"expected {name} to have the plain weight {missing}, got {', '.join(weights)}") from None
    if weights:
        raise ValueError(f"importing {name} would leave {', '.join(weights)} unused")
    return parts


def _recurrent(module: nn.RNNBase, weights: dict[str, Array]) -> Iterator[Part]:
    kind, activations = MODES[module.mode]
    options = {"reset_after": kind == "GRU", "projection": module.proj_size}
    cell = choose_cell(kind, module.hidden_size, activations, bias=module.bias, **options)
    fields = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"] if module.bias else ["weight_ih", "weight_hh"]

    def one_way(suffix: str) -> Part:
        values = unstack(Stacked(*(weights.pop(field + suffix) for field in fields)), TORCH_ORDER[kind], kind == "GRU")
        return Part(cell, values | ({"W.h": weights.pop(f"weight_hr{suffix}")} if module.proj_size else {}))

    for index in range(module.num_layers):
        if index and module.dropout:
            yield Part(Dropout(module.dropout))
        forward = one_way(f"_l{index}")
        yield both_ways(forward, one_way(f"_l{index}_reverse")) if module.bidirectional else forward

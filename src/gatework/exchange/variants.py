"""The built-in cell, and its options, for another framework's recurrent layer."""

from collections.abc import Callable, Sequence
from typing import Any

from gatework.cells import GRU, LSTM, Elman
from gatework.exchange.gates import Kind
from gatework.language.cell import Cell
from gatework.language.functions import relu, sigmoid, tanh
from gatework.language.vec import Vec

Function = Callable[[Vec], Vec]

TORCH_MODES: dict[str, tuple[Kind, list[Function]]] = {
    "RNN_TANH": ("RNN", [tanh]),
    "RNN_RELU": ("RNN", [relu]),
    "GRU": ("GRU", [sigmoid, tanh]),
    "LSTM": ("LSTM", [sigmoid, tanh, tanh]),
}


def choose_cell(kind: Kind, units: int, activations: Sequence[Function], *, bias: bool, **options: Any) -> Cell:
    """The activations are those of the gates, the candidate and an LSTM's output; a plain RNN has just one."""
    options = {name: value for name, value in options.items() if value}  # a cell need not know those that are off
    if not bias:
        options["bias"] = False
    if kind == "RNN":
        return Elman(units, activation=activations[0], **options)
    gate, *others = activations
    options |= {name: f for name, f in zip(("activation", "output_activation"), others, strict=False) if f is not tanh}

    def complement(v: Vec) -> Vec:  # their z weighs the old state, and only a sigmoid is sure to be symmetric
        return 1 - gate(-v)

    if gate is not sigmoid:
        options |= {"gate": gate} if kind == "LSTM" else {"reset_gate": gate, "update_gate": complement}
    return (GRU if kind == "GRU" else LSTM)(units, **options)


def torch_cell(mode: str, units: int, bias: bool, projection: int) -> Cell:
    """One direction of one layer of an `nn.RNN`, `GRU` or `LSTM`."""
    kind, activations = TORCH_MODES[mode]
    return choose_cell(kind, units, activations, bias=bias, reset_after=kind == "GRU", projection=projection)

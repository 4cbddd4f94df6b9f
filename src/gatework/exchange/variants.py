"""The cell for an imported layer: a built-in one where that will do, and else the same with other activations.

The variants are not options of the built-in cells, since only an import needs them, and since they follow the other
frameworks: a gate may have σ(-v) ≠ 1 - σ(v), so a GRU's gate has to give the share of the old state.
"""

from collections.abc import Callable, Sequence
from typing import Any

from gatework.cells import GRU, LSTM, Elman
from gatework.exchange.gates import Kind
from gatework.language.cell import Cell, cell
from gatework.language.functions import dropout, sigmoid, tanh
from gatework.language.parameters import Biases, Gains, Weights
from gatework.language.roles import Input, State, t
from gatework.language.vec import Vec

Function = Callable[[Vec], Vec]


@cell
def GRUVariant(
    x: Input,
    h: State,
    W: Weights,
    U: Weights,
    b: Biases,
    *,
    gate: Function,
    candidate: Function,
    reset_after: bool = False,
    recurrent_dropout: float = 0,
) -> Vec:
    """A GRU with any activations. z's parameters have the sign that they have in the built-in one."""
    past = dropout(h[t - 1], recurrent_dropout)
    r = gate(W.r @ x[t] + U.r @ past + b.r)
    keep = gate(-(W.z @ x[t] + U.z @ past + b.z))
    recalled = r * (U.n @ past + b.hn) if reset_after else U.n @ (r * past)
    h[t] = keep * h[t - 1] + (1 - keep) * candidate(W.n @ x[t] + recalled + b.n)
    return h[t]


@cell
def LSTMVariant(
    x: Input,
    h: State,
    c: State,
    W: Weights,
    U: Weights,
    b: Biases,
    peep: Gains,
    *,
    gate: Function,
    candidate: Function,
    output: Function,
    peepholes: bool = False,
    coupled: bool = False,
    recurrent_dropout: float = 0,
) -> Vec:
    """An LSTM with any activations. If it is `coupled`, it forgets as much as it takes in."""
    past = dropout(h[t - 1], recurrent_dropout)

    def opening(name: str, seen: Vec) -> Vec:
        total = W[name] @ x[t] + U[name] @ past + b[name]
        return gate(total + peep[name] * seen if peepholes else total)

    i = opening("i", c[t - 1])
    f = 1 - i if coupled else opening("f", c[t - 1])
    c[t] = f * c[t - 1] + i * candidate(W.g @ x[t] + U.g @ past + b.g)
    h[t] = opening("o", c[t]) * output(c[t])
    return h[t]


def choose_cell(kind: Kind, units: int, activations: Sequence[Function], *, bias: bool, **options: Any) -> Cell:
    """The activations are those of the gates, the candidate and an LSTM's output; a plain RNN has just one."""
    options = {name: value for name, value in options.items() if value}  # a cell need not know those that are off
    if not bias:
        options["bias"] = False
    if kind == "RNN":
        return Elman(units, activation=activations[0], **options)
    built_in, variant = (GRU, GRUVariant) if kind == "GRU" else (LSTM, LSTMVariant)
    if activations[0] is sigmoid and set(activations[1:]) == {tanh} and "coupled" not in options:
        return built_in(units, **options)
    return variant(units, **dict(zip(("gate", "candidate", "output"), activations, strict=False)), **options)

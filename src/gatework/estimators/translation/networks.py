"""The translator's two networks: a decoder that attends to its source, and an aligner that CTC trains."""

from collections.abc import Sequence

from gatework.language.cell import Cell, cell
from gatework.language.functions import concat, dropout, tanh, vecdot
from gatework.language.memory import Memory
from gatework.language.parameters import Biases, Weights
from gatework.language.roles import Input, State, t
from gatework.language.signature import Encoded, Ids
from gatework.language.vec import Vec
from gatework.layers import Bidirectional, Dense, Dropout, Embedding, Layers
from gatework.network import Network, Sequential

DROPOUT = 0.3


@cell
def Attention(x: Input, source: Memory, fed: State, W: Weights, b: Biases, *, inner: Cell) -> Vec:
    """Attention as in Luong et al. 2015: the result is fed back, so the cell knows where it has looked."""
    fed.start = tanh(W.start @ source.last + b.start)
    h = inner(concat(x[t], dropout(fed[t - 1], DROPOUT)))
    context = source.sum(source.softmax(vecdot(W.key @ source.steps, h)) * source.steps)
    fed[t] = tanh(W.fed @ concat(h, context) + b.fed)
    return fed[t]


def _reader(source: Ids | int, recurrent: Cell, width: int, depth: int) -> Sequence[Layers]:
    first = Embedding(width // 2) if isinstance(source, Ids) else Dense(width, "relu")
    return [first, *[Dropout(DROPOUT), Bidirectional(recurrent(width))] * depth, Dropout(DROPOUT)]


def decoder(source: Ids | int, target: Ids, recurrent: Cell, width: int, seed: int) -> Network:
    """From the source and the symbols so far, to scores for the next."""
    layers = [Embedding(width // 2), Dropout(DROPOUT), Attention(width, inner=recurrent), Dropout(DROPOUT)]
    inputs = {"x": target, "source": Encoded(source, _reader(source, recurrent, width, 1))}
    return Sequential(inputs, [*layers, Dense(target.vocabulary)], seed)  # type: ignore[arg-type]


def aligner(source: Ids | int, target: Ids, recurrent: Cell, width: int, seed: int) -> Network:
    """From each step of the source, to the scores of each symbol and of the blank."""
    layers = [*_reader(source, recurrent, width, 2), Dense(target.vocabulary)]
    return Sequential({"x": source}, layers, seed)

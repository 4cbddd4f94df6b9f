"""A network from imported layers and their values."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gatework.language.scope import Block
from gatework.layers import Bidirectional
from gatework.network import Network, Sequential
from gatework.network.data import Array


class Part(NamedTuple):
    """A layer, and its parameters by their names within it."""

    layer: Block
    values: Mapping[str, Array] = {}


def both_ways(forward: Part, backward: Part) -> Part:
    """Two cells that differ only in their values, as one bidirectional layer."""
    ways = {"forward": forward, "backward": backward}
    values = {f"{way}.{name}": value for way, part in ways.items() for name, value in part.values.items()}
    return Part(Bidirectional(forward.layer), values)


def assemble(parts: Sequence[Part]) -> Network:
    """The layers one after another. The first of the values is the matrix or table that reads the input."""
    values = {f"{index}.{name}": value for index, part in enumerate(parts) for name, value in part.values.items()}
    if not values:
        raise ValueError("expected at least one layer with weights")
    name, first = next(iter(values.items()))
    network = Sequential(first.shape[0 if name.endswith("E.x") else 1], [part.layer for part in parts], seed=0)
    assert values.keys() == network.params.keys()
    network.params.update(values)
    return network

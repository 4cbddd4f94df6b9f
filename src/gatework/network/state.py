"""What a network remembers between calls."""

from dataclasses import dataclass

from gatework.backends.layout import Floats


@dataclass(frozen=True, eq=False)
class NetworkState:
    """Every delay of a network, for each sequence of a batch. Pass it back to continue; it never changes.

    It fits any network of the same structure, whatever the parameters: a copy, or the same one after more training.
    """

    values: Floats  # (batch, width), laid out by `with_state`
    structure: str

    def __repr__(self) -> str:
        return f"<state of {len(self.values)} sequences>"


def state_values(state: NetworkState, batch: int, structure: str) -> Floats:
    """A state's array, if it fits."""
    if not isinstance(state, NetworkState):
        raise TypeError(f"expected a state that run() returned, got {type(state).__name__}")
    if state.structure != structure:
        raise ValueError("expected a state of this network, got one of a network with other layers")
    if len(state.values) != batch:
        raise ValueError(f"expected a state for {batch} sequences, got one for {len(state.values)}")
    return state.values

"""Networks: a model and its parameters, run on the native back end."""

from gatework.network.network import Network
from gatework.network.sequential import Sequential
from gatework.network.state import NetworkState
from gatework.network.stream import Stream

__all__ = ["Network", "NetworkState", "Sequential", "Stream"]

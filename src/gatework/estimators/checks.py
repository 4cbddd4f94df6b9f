"""Whether the parts of a saved estimator fit together, so that a bad file fails when it is opened."""

from typing import Any

import numpy as np

from gatework.graph import Axes
from gatework.network import Network


def check_shape(name: str, shape: tuple[int, ...], *arrays: Any) -> None:
    """Refuse anything but arrays of finite numbers, of one shape."""
    for array in arrays:
        if not isinstance(array, np.ndarray) or array.shape != shape or not np.isfinite(array).all():
            found = f"shape {array.shape}" if isinstance(array, np.ndarray) else type(array).__name__
            raise ValueError(f"expected {name} to be finite numbers of shape {shape}, got {found}")


def check_network(net: Network, inputs: int, outputs: int, axes: Axes, vocabulary: int | None = None) -> None:
    """Refuse a network that takes or gives anything else."""
    model = net.model
    if (model.features, model.vocabulary, model.output.size, model.output.axes) != (inputs, vocabulary, outputs, axes):
        taken = f"{inputs} inputs" if vocabulary is None else f"{inputs} ids below {vocabulary}"
        wanted = f"from {taken} to {outputs} outputs for each {axes.name.lower()}"
        raise ValueError(f"expected a network {wanted}, got {repr(net).splitlines()[0]}")

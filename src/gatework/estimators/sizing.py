"""Measures for choosing a network's size and how long it trains."""

from math import prod

import numpy as np

from gatework.network import Network


def work_per_step(net: Network) -> int:
    """Roughly the operations that training takes for one step: six for each weight outside an embedding."""
    return 6 * sum(prod(shape) for name, shape in net.params.layout.shapes.items() if ".E." not in name)


def round_width(width: float, least: int, most: int) -> int:
    """A width between two bounds that fills whole vector registers."""
    return int(np.clip(16 * round(width / 16), least, most))

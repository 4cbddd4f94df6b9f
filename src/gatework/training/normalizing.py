"""Give each `Normalize` layer the mean and deviation of what reaches it from the training data."""

from collections.abc import Iterable

import numpy as np

from gatework.backends import native
from gatework.graph import ops
from gatework.network import Network
from gatework.passes.modes import without_dropout
from gatework.training.batching import Examples, large_batches


def fit_normalizers(net: Network, data: Examples | Iterable[Examples]) -> None:
    """Layer by layer, since each changes what the next one sees."""
    for prefix in net.model.unfitted:
        centred = net.model.graph.outputs[prefix]
        sums = {"sum": centred, "squares": centred * centred, "count": centred.constant(1)}
        graph = net.model.graph.with_outputs({name: ops.total(node, node.width) for name, node in sums.items()})
        program = native.compile(without_dropout(graph))
        mean = np.zeros(centred.width, np.float32)
        flat = net.params.flat.copy()  # the network changes only once the statistics are whole
        for _ in range(2):  # the variance is accurate only around a mean that is already close
            totals = np.zeros(program.totals.size)
            weights = program.pack(flat)
            for piece in large_batches(data):
                part = program.totals.zeros()
                program.run(weights, piece.arrays, piece.batch, part)
                totals += part
            total, squares, count = (totals[span] for span in program.totals.spans.values())
            if not count.all():
                raise ValueError("expected at least one step for Normalize to learn from, got none")
            shift = total / count
            mean += shift
            net.params.layout.view(flat, f"{prefix}mean.x")[...] = mean
        scale = np.sqrt(np.maximum(squares / count - shift**2, 0))
        if not np.isfinite(scale).all():
            raise ValueError("expected values whose squares fit float32 (below 1e18) at a Normalize layer")
        constant = scale <= 1e-7 * np.abs(mean)
        net.params.update({f"{prefix}mean.x": mean, f"{prefix}scale.x": np.where(constant, 1, scale)})

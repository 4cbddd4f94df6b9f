"""Multi-query associative recall: a matrix state solves it, and a GRU with as many parameters does not.

Each sequence lists pairs of a key and a value, and then asks for the keys again in another order.
"""

import time

import numpy as np

import gatework as gw

PAIRS, KEYS, VALUES, WIDTH = 16, 64, 64, 64


def problems(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Tokens, and at each query the value that went with it."""
    rng = np.random.default_rng(seed)
    keys = rng.random((count, KEYS)).argsort()[:, :PAIRS]
    values, asked = rng.integers(VALUES, size=(count, PAIRS)), rng.random((count, PAIRS)).argsort()
    listed = np.stack([keys, KEYS + values], -1).reshape(count, -1)
    x = np.concatenate([listed, np.take_along_axis(keys, asked, 1)], 1)
    return x, np.concatenate([np.full(listed.shape, np.nan), np.take_along_axis(values, asked, 1)], 1)


def solve(layer: gw.Cell) -> None:
    """Train, and score on new problems."""
    start, net = (
        time.perf_counter(),
        gw.Sequential(KEYS + VALUES, [gw.Embedding(WIDTH), layer, gw.Dense(VALUES)], seed=0),
    )
    trainer = gw.Trainer(net, "cross_entropy", gw.Adam(1e-2), seed=0)
    trainer.fit(*problems(100_000, seed=0), epochs=1, batch_size=64, progress=False)
    x, y = problems(1000, seed=1)
    right = (net(x).argmax(-1) == y)[:, -PAIRS:].mean()
    size = sum(value.size for value in net.params.values())
    print(f"{layer!r}: {size:,} parameters, {right:.1%} right after {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    solve(gw.GatedDeltaNet(WIDTH, heads=2))
    solve(gw.GRU(52))

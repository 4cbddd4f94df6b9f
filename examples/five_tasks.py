"""A GRU learns five classic problems. Each is scored on 1,000 freshly drawn sequences."""

from functools import partial

import numpy as np

import gatework as gw
from gatework import tasks

TASKS = {
    "XOR": (tasks.xor, 300),
    "distracted sequence recall": (tasks.distracted_recall, 4000),
    "embedded Reber grammar": (tasks.embedded_reber, 2000),
    "timing": (tasks.timing, 6000),
    "adding, length 200": (partial(tasks.adding, length=200), 4000),
}
BATCH, EPOCHS = 32, 10


def solve(generate, updates):
    x, y = generate(updates * BATCH // EPOCHS, seed=0)
    per_step = np.ndim(y[0]) == 2
    head = [gw.Dense(y[0].shape[-1])] if per_step else [gw.Last(), gw.Dense(1)]
    net = gw.Sequential(x[0].shape[-1], [gw.GRU(32), *head], seed=0)
    trainer = gw.Trainer(net, "binary_cross_entropy" if per_step else "mse", gw.Adam(0.01), seed=0)
    history = trainer.fit(x, y, EPOCHS, BATCH, schedule="one_cycle", progress=False)

    x, y = generate(1000, seed=1)
    if not per_step:
        return f"MSE {trainer.evaluate(x, y):.5f}", history.seconds[-1]
    right = [np.array_equal(logits > 0, target) for logits, target in zip(net(x), y, strict=True)]
    return f"{np.mean(right):.1%} of sequences wholly right", history.seconds[-1]


if __name__ == "__main__":
    print("| task | updates | result | seconds |\n| --- | --- | --- | --- |")
    for name, (generate, updates) in TASKS.items():
        result, seconds = solve(generate, updates)
        print(f"| {name} | {updates:,} | {result} | {seconds:.1f} |")

"""Four cells on the adding problem, and the gradients that show why some fail.

Usage: python examples/adding.py [FIGURE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import gatework as gw

LENGTHS, SIZE, BATCH, EPOCHS, EXAMPLES = (50, 200, 1000), 32, 32, 10, 12_800


def cells(length):
    # A gate whose bias is log(T) keeps its state for about T steps (Tallec and Ollivier 2018).
    def keeping(sign):
        return lambda rng, shape: sign * np.log(rng.uniform(1, length, shape))

    return {
        "Elman": gw.Elman(SIZE),
        "Jordan": gw.Jordan(SIZE),
        "GRU": gw.GRU(SIZE),
        "LSTM": gw.LSTM(SIZE),
        "GRU, slow gates": gw.GRU(SIZE, init={"b.z": keeping(-1)}),
        "LSTM, slow gates": gw.LSTM(SIZE, init={"b.f": keeping(1), "b.i": keeping(-1)}),
    }


def compare(length, before, after):
    """Train each cell, draw its gradients on two axes, and yield a table entry for it."""
    (x, y), test = gw.tasks.adding(EXAMPLES, length, seed=0), gw.tasks.adding(1000, length, seed=1)
    for name, cell in cells(length).items():
        net = gw.Sequential(2, [cell, gw.Last(), gw.Dense(1)], seed=0)
        before.plot(gw.gradient_flow(net, x[:64]).norms, label=name, linewidth=1.2)
        trainer = gw.Trainer(net, optimizer=gw.Adam(0.01), seed=0, clip=1.0)
        trainer.fit(x, y, EPOCHS, BATCH, schedule="one_cycle", progress=False)
        flow = gw.gradient_flow(net, x[:64])
        after.plot(flow.norms, linewidth=1.2)
        yield f"{trainer.evaluate(*test):.4f}, {flow.verdict}"


if __name__ == "__main__":
    figure = Figure(figsize=(9, 5), layout="constrained")
    grid = figure.subplots(2, len(LENGTHS), sharex="col", subplot_kw={"yscale": "log", "ylim": (1e-12, 1e4)})
    print(f"| length | {' | '.join(cells(1))} |\n|{' --- |' * (1 + len(cells(1)))}")
    for length, (before, after) in zip(LENGTHS, grid.T, strict=True):
        print(f"| {length:,} | {' | '.join(compare(length, before, after))} |", flush=True)
        before.set_title(f"length {length:,}")
        after.set_xlabel("steps back in time")
    for axes in grid.flat:
        axes.axhspan(1e-3, 1e3, color="#e6f2e6")
        axes.label_outer()
    grid[0, 0].set_ylabel("gradient before training")
    grid[1, 0].set_ylabel("gradient after training")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "adding.png", dpi=120)

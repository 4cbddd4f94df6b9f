"""Chung et al. 2014 on the JSB chorales: predict the next chord with cells of the paper's sizes.

Usage: python examples/chorales.py jsb-chorales-quarter.json [FIGURE]

The data is Boulanger-Lewandowski, Bengio and Vincent's (2012), as JSON in github.com/czhuang/JSB-Chorales-dataset.
"""

import json
import sys
from pathlib import Path

import numpy as np

import gatework as gw

KEYS, LOWEST_NOTE, SEEDS = 88, 21, 3
PUBLISHED = [(gw.Elman(100), 9.10), (gw.GRU(46), 8.54), (gw.LSTM(36, peepholes=True), 8.67)]


def piano_roll(piece):
    roll = np.zeros((len(piece), KEYS), np.float32)
    for step, notes in enumerate(piece):
        roll[step, [int(note) - LOWEST_NOTE for note in notes]] = 1
    return roll


def examples(pieces):
    rolls = [piano_roll(piece) for piece in pieces]
    return [roll[:-1] for roll in rolls], [roll[1:] for roll in rolls]


def train(cell, data, seed):
    net = gw.Sequential(KEYS, [cell, gw.Dense(KEYS, init={"b.y": -3})], seed=seed)  # most keys are silent
    trainer = gw.Trainer(net, "binary_cross_entropy", gw.Adam(3e-3), seed=seed, weight_noise=0.075)
    trainer.fit(*data["train"], epochs=300, batch_size=4, validation=data["valid"], patience=20, progress=False)
    return trainer


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    data = {split: examples(pieces) for split, pieces in json.loads(Path(sys.argv[1]).read_bytes()).items()}
    print("| cell | parameters | test NLL (range) | paper | epochs | seconds |\n" + "| --- " * 6 + "|")
    for cell, published in PUBLISHED:
        trainers = [train(cell, data, seed) for seed in range(SEEDS)]
        scores = [KEYS * trainer.evaluate(*data["test"]) for trainer in trainers]
        epochs, seconds = np.mean([(len(each.history), each.history.seconds[-1]) for each in trainers], 0)
        count = sum(value.size for value in trainers[0].net.params.values())
        score = f"{np.mean(scores):.2f} ({min(scores):.2f}–{max(scores):.2f})"
        print(f"| `{cell}` | {count:,} | {score} | {published:.2f} | {epochs:.0f} | {seconds:.1f} |", flush=True)
        if cell.__name__ == "GRU" and len(sys.argv) > 2:
            trainers[0].history.plot(sys.argv[2])

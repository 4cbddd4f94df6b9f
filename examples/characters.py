"""Train a character GRU on any text, print its loss on the last tenth, and sample from it.

Usage: python examples/characters.py TEXT_FILE
"""

import sys
from pathlib import Path

import numpy as np

import gatework as gw

ROWS, WINDOW, CHARACTERS = 32, 48, 3_000_000  # the last is how many training reads

text = Path(sys.argv[1]).read_text("utf-8-sig")
alphabet, ids = np.unique(list(text), return_inverse=True)
training, test = np.split(ids, [int(0.9 * len(ids))])

# Each row reads its own stretch of the text, a window at a time, and keeps its state from window to window.
length = (len(training) - 1) // ROWS
x, y = (training[shift : shift + ROWS * length].reshape(ROWS, length) for shift in (0, 1))

layers = [gw.Embedding(32), gw.GRU(256, reset_after=True), gw.Dropout(0.05), gw.Dense(len(alphabet))]
net = gw.Sequential(len(alphabet), layers, seed=0)
trainer = gw.Trainer(net, "cross_entropy", gw.AdamW(8e-3, betas=(0.9, 0.99), weight_decay=0.1), seed=0)
epochs = int(np.clip(round(CHARACTERS / x.size), 1, 20))
trainer.fit(x, y, epochs, ROWS, truncate=WINDOW, schedule="linear")

print(f"{trainer.evaluate([test[:-1]], [test[1:]]):.3f} nats per character on the last tenth\n")
sample = "".join(alphabet[net.generate(test[:WINDOW], 500, temperature=0.7, seed=0)])
print("".join(c if c.isprintable() or c in "\t\n" else ascii(c)[1:-1] for c in sample))

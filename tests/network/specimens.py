"""Networks with each kind of state, and an input for them."""

import numpy as np

import gatework as gw
from gatework import Input, State, Vec, Weights, t


@gw.cell
def Lagged(x: Input, h: State, W: Weights) -> Vec:
    h[t] = gw.tanh(W.x @ x[t - 1] + W.h @ gw.dropout(h[t - 2], 0.5))
    return h[t]


POOLING = gw.Parallel([gw.Last(), gw.Mean(), gw.Max()])
STEPS = gw.Sequential(3, [gw.LSTM(5), Lagged(4)], seed=0)
POOLED = gw.Sequential(3, [gw.GRU(5), POOLING], seed=0)
IDS = gw.Sequential(7, [gw.Embedding(4), gw.GRU(5), gw.Dense(7)], seed=0)
X = np.random.default_rng(0).normal(size=(2, 12, 3))

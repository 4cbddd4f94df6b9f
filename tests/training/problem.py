"""One small problem, for the tests of training."""

import numpy as np

import gatework as gw

X = np.random.default_rng(0).normal(size=(40, 12, 3)).astype(np.float32)
Y = np.cumsum(X[..., :1], 1) / 3


def network(*extra):
    return gw.Sequential(3, [gw.GRU(8), *extra, gw.Dense(1)], seed=0)


def fitted(*data, net=None, optimizer=None, **options):
    net = net or network()
    options = {"epochs": 2, "batch_size": 16, "progress": False} | options
    gw.Trainer(net, optimizer=optimizer or gw.Adam(0.01), seed=0).fit(*data, **options)
    return net.params.flat

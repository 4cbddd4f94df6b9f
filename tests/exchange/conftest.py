import numpy as np
import pytest

import gatework as gw
from gatework import Biases, Gains, Input, State, Weights, t


@gw.cell
def Odd(x: Input, h: State, W: Weights, b: Biases, g: Gains):
    """Every op of the language, lags, a tied matrix, and arithmetic on parameters alone."""
    v = gw.layer_norm(W.x @ x[t - 1] + W.h @ gw.dropout(h[t - 2], 0.2)) * gw.exp(b.scale)
    mixed = gw.softmax(W.h @ v) + gw.log(1 + abs(v)) / gw.sqrt(1 + gw.softplus(g.h * h[t - 1]))
    h[t] = 0.5 * gw.tanh(gw.minimum(mixed, 1.5) + b.h)
    return gw.concat(h[t], gw.sigmoid(x[t][1:]))


@gw.cell
def Tensors(x: Input, S: State, total: State, W: Weights, b: Biases):
    """Every op on shapes and a start."""
    S.start = gw.sized(b.start, (2, 3, 2))
    grid = gw.gelu(gw.sized(W.x @ x[t], (2, 2, 3))) * np.array([1, -2, 0.5])
    S[t] = gw.sin(0.5 * S[t - 3] + grid.mT[:, ::-1]) + gw.cos(S[t - 1].mT).max(axis=1)[..., None] / 4
    total[t] = 0.5 * gw.sized(total[t - 1], 1) + S[t].mean()
    return gw.concat(S[t], S[t - 1][:, :1] * total[t], axis=1)


def wired():
    """A gate that fires late, a state that does not start at zero, and connections that are absent."""
    x, h, gate = gw.Layer(3), gw.Layer(4, start=[0.1, 0.2, 0.3, 0.4]), gw.Layer(4, start=0.5)
    x.project(h)
    x.project(gate)
    gate.gate(h.project(h, gw.Connect.ALL_TO_ELSE), gw.Gate.OUTPUT)
    y = gw.Layer(2)
    h.project(y)
    return gw.Network(input=x, hidden=[h, gate], output=y, seed=0)


# The inputs, the layers, and the recurrent ONNX operators that they become.
NETWORKS = {
    "GRU": (3, [gw.Normalize([1, 2, 3], 2), gw.GRU(5), gw.Dropout(0.5), gw.Dense(2, "softmax")], "GRU"),
    "stack": (3, [gw.GRU(4, reset_after=True), gw.Residual(gw.LSTM(4, bias=False)), gw.Last()], "GRU LSTM Scan"),
    "ids": (9, [gw.Embedding(3), gw.LSTM(4, peepholes=True), gw.Elman(3, activation="relu")], "Scan RNN"),
    "fields": (9, [gw.Embedding(3, fields=2), gw.Jordan(4, y=2), gw.Max()], "Scan Scan Scan"),
    "custom": (3, [Odd(4), gw.Parallel([gw.Mean(), gw.Last()])], "Scan Scan Scan Scan Scan"),
    "cell state": (3, [gw.LSTM(4, returns="c")], "Scan"),
    "no loop": (3, [gw.Dense(1, "relu")], ""),
    "both ways": (3, [gw.Bidirectional(gw.LSTM(4)), gw.Last(), gw.Dense(2)], "LSTM LSTM"),
    "both ways, custom": (3, [gw.Bidirectional(gw.LSTM(4, projection=2, layer_norm=True))], "Scan Scan"),
    "both ways, stacked": (
        3,
        [gw.Bidirectional(gw.GRU(4, reset_after=True)), gw.Bidirectional(gw.Elman(2, activation="sigmoid"))],
        "GRU GRU RNN RNN",
    ),
    "tensors": (3, [Tensors(12)], "Scan Scan"),
    "matrix": (
        3,
        [gw.Conv1d(4, 2, dilation=3), gw.Mamba(6, state=4, kernel=1), gw.SLSTM(4, heads=2)],
        "Scan " * 3,
    ),
    "wired": (3, None, "Scan Scan"),
}


@pytest.fixture(params=NETWORKS)
def case(request, rng, tmp_path):
    """A loaded network with random parameters, a source of inputs for it, and its recurrent operators."""
    inputs, layers, operators = NETWORKS[request.param]
    net = gw.Sequential(inputs, layers, seed=0) if layers else wired()
    net.params.update({name: value + rng.normal(0, 0.15, value.shape) for name, value in net.params.items()})
    net.save(tmp_path / "net.safetensors")

    def draw(*shape):
        if net.model.vocabulary is None:
            return rng.normal(size=(*shape, inputs)).astype("float32")
        return rng.integers(0, inputs, (*shape, 2) if net.model.features == 2 else shape)

    return gw.load(tmp_path / "net.safetensors"), draw, operators.split()

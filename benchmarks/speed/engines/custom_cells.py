"""Cells that gatework has never seen, written as a user would write them."""

from gatework import Biases, Gains, Input, State, Vec, Weights, cell, layer_norm, sigmoid, t, tanh


@cell
def LayerNormLSTM(x: Input, h: State, c: State, W: Weights, U: Weights, G: Gains, b: Biases) -> Vec:
    """An LSTM that normalises each gate and its memory."""
    i = sigmoid(G.i * layer_norm(W.i @ x[t] + U.i @ h[t - 1]) + b.i)
    f = sigmoid(G.f * layer_norm(W.f @ x[t] + U.f @ h[t - 1]) + b.f)
    g = tanh(G.g * layer_norm(W.g @ x[t] + U.g @ h[t - 1]) + b.g)
    o = sigmoid(G.o * layer_norm(W.o @ x[t] + U.o @ h[t - 1]) + b.o)
    c[t] = f * c[t - 1] + i * g
    h[t] = o * tanh(G.c * layer_norm(c[t]) + b.c)
    return h[t]


@cell
def Multiplicative(x: Input, h: State, W: Weights, U: Weights, b: Biases) -> Vec:
    """A leaky cell whose input scales its recurrence, so that their products cannot be merged."""
    drive = W.a @ x[t] + b.a
    k = sigmoid(W.k @ x[t] + U.k @ h[t - 1] + b.k)
    h[t] = h[t - 1] + k * (tanh(drive + (1 + drive) * (U.a @ h[t - 1])) - h[t - 1])
    return h[t]


@cell
def SecondOrder(x: Input, h: State, v: State, W: Weights, U: Weights, b: Biases) -> Vec:
    """A cell with a damped velocity, which looks two steps back."""
    force = tanh(W.f @ x[t] + U.f @ h[t - 1] + b.f)
    damping = sigmoid(W.d @ x[t] + U.d @ h[t - 2] + b.d)
    v[t] = damping * v[t - 1] + (1 - damping) * force
    moved = v[t] + 0.5 * h[t - 2]
    h[t] = moved / (1 + abs(moved))
    return h[t]

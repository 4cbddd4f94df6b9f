"""Cells that gatework has never seen, written as a user would write them."""

from gatework import (
    Biases,
    Gains,
    Input,
    State,
    Vec,
    Weights,
    cell,
    exp,
    layer_norm,
    matvec,
    outer,
    sigmoid,
    sized,
    softplus,
    sqrt,
    t,
    tanh,
)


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


def _project(x: Input, S: State, W: Weights, heads: int) -> tuple[Vec, Vec, Vec, Vec]:
    """A query, a key and a value for each head, and the state after its decay."""
    q, k, v = ((w @ x[t]).reshape(heads, -1) for w in (W.q, W.k, W.v))
    return q, k, v, sigmoid(sized(W.a @ x[t], (heads, 1, 1))) * sized(S[t - 1], (*v.shape, v.shape[1]))


@cell
def GatedDelta(x: Input, S: State, W: Weights, *, heads: int) -> Vec:
    """The gated delta rule."""
    q, k, v, kept = _project(x, S, W, heads)
    k = k / sqrt((k * k).sum(axis=-1, keepdims=True) + 1e-6)
    S[t] = kept + outer(sigmoid(sized(W.b @ x[t], (heads, 1))) * (v - matvec(kept, k)), k)
    return matvec(S[t], q).flatten()


@cell
def ScalarDecay(x: Input, S: State, W: Weights, *, heads: int) -> Vec:
    """The recurrence of Mamba-2."""
    q, k, v, kept = _project(x, S, W, heads)
    S[t] = kept + outer(v, k)
    return matvec(S[t], q).flatten()


@cell
def SelectiveScan(x: Input, h: State, W: Weights, g: Gains) -> Vec:
    """The recurrence of Mamba, with 16 states for each channel."""
    dt, v = softplus(W.dt @ x[t])[:, None], (W.v @ x[t])[:, None]
    A = -exp(sized(g.A, (len(v), 16)))
    h[t] = exp(dt * A) * h[t - 1] + (dt * v) * sized(W.B @ x[t], 16)
    return matvec(h[t], W.C @ x[t])


@cell
def Squashed(x: Input, S: State, W: Weights, *, heads: int) -> Vec:
    """An invented cell that is not linear in its matrix."""
    q, k, v, kept = _project(x, S, W, heads)
    S[t] = tanh(kept + outer(v, k))
    return matvec(S[t], q).flatten()


@cell
def Momentum(x: Input, S: State, M: State, W: Weights, *, heads: int) -> Vec:
    """An invented cell whose matrix has a velocity, and learns from a squashed error."""
    q, k, v, kept = _project(x, S, W, heads)
    error = tanh(v - matvec(S[t - 1], k))
    M[t] = sigmoid(sized(W.b @ x[t], (heads, 1, 1))) * sized(M[t - 1], kept.shape) + outer(0.1 * error, k)
    S[t] = kept + M[t]
    return matvec(S[t], q).flatten()

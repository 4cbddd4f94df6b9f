"""The built-in cells. They are written as a user would write them, and nothing below treats them specially.

`recurrent_dropout` drops from the past state where matrices read it, with one mask for a whole sequence (Gal and
Ghahramani 2016). `layer_norm` standardises each gate's sum before a gain and the bias (Ba et al. 2016).
"""

from gatework.language.cell import cell
from gatework.language.functions import (
    Activation,
    activate,
    dropout,
    exp,
    layer_norm,
    maximum,
    relu,
    sigmoid,
    sized,
    softplus,
    tanh,
)
from gatework.language.initializers import uniform
from gatework.language.roles import Biases, Gains, Input, State, Weights, t
from gatework.language.vec import Vec


@cell
def Elman(
    x: Input,
    h: State,
    W: Weights,
    U: Weights,
    b: Biases,
    *,
    activation: Activation = tanh,
    recurrent_dropout: float = 0,
) -> Vec:
    """The simple recurrent network (Elman 1990, "Finding structure in time")."""
    h[t] = activate(activation, W.h @ x[t] + U.h @ dropout(h[t - 1], recurrent_dropout) + b.h)
    return h[t]


@cell
def Jordan(
    x: Input,
    y: State,
    W: Weights,
    U: Weights,
    b: Biases,
    *,
    activation: Activation = tanh,
    output_activation: Activation = None,
    recurrent_dropout: float = 0,
) -> Vec:
    """Feeds its output back (Jordan 1986, "Serial order"). `Jordan(64, y=3)` has three outputs."""
    h = activate(activation, W.h @ x[t] + U.h @ dropout(y[t - 1], recurrent_dropout) + b.h)
    y[t] = activate(output_activation, W.y @ h + b.y)
    return y[t]


@cell(init={"b.f": 1, "peep.*": 0})
def LSTM(
    x: Input,
    h: State,
    c: State,
    W: Weights,
    U: Weights,
    b: Biases,
    peep: Gains,
    gain: Gains,
    *,
    peepholes: bool = False,
    projection: int | None = None,
    layer_norm: bool = False,
    recurrent_dropout: float = 0,
) -> Vec:
    """Long short-term memory (Hochreiter and Schmidhuber 1997), with the forget gate of Gers et al. 2000.

    `peepholes` let the gates see c (Gers and Schmidhuber 2000). `projection` is a width for h (Sak et al. 2014).
    """
    past = dropout(h[t - 1], recurrent_dropout)
    sums = {gate: (W[gate] @ x[t] + U[gate] @ past, b[gate]) for gate in "ifog"}

    def drive(gate: str, seen: Vec | None = None) -> Vec:
        total, bias = sums[gate]
        if peepholes and seen is not None:
            total += peep[gate] * seen
        return (_normalized(total, gain[gate]) if layer_norm else total) + bias

    i, f = sigmoid(drive("i", c[t - 1])), sigmoid(drive("f", c[t - 1]))
    g = tanh(drive("g"))
    c[t] = f * c[t - 1] + i * g
    o = sigmoid(drive("o", c[t]))
    shown = o * tanh(_normalized(c[t], gain.c) + b.c if layer_norm else c[t])
    h[t] = shown if projection is None else sized(W.h @ shown, projection)
    return h[t]


@cell
def GRU(
    x: Input,
    h: State,
    W: Weights,
    U: Weights,
    b: Biases,
    gain: Gains,
    *,
    reset_after: bool = False,
    layer_norm: bool = False,
    recurrent_dropout: float = 0,
) -> Vec:
    """The gated recurrent unit (Cho et al. 2014). With `reset_after`, the form of PyTorch, Keras and cuDNN."""
    past = dropout(h[t - 1], recurrent_dropout)

    def drive(gate: str, total: Vec) -> Vec:
        return (_normalized(total, gain[gate]) if layer_norm else total) + b[gate]

    r = sigmoid(drive("r", W.r @ x[t] + U.r @ past))
    z = sigmoid(drive("z", W.z @ x[t] + U.z @ past))
    recalled = r * (U.n @ past + b.hn) if reset_after else U.n @ (r * past)
    n = tanh(drive("n", W.n @ x[t] + recalled))
    h[t] = (1 - z) * h[t - 1] + z * n
    return h[t]


def _normalized(v: Vec, gain: Vec) -> Vec:
    return gain * layer_norm(v)


@cell
def MGU(x: Input, h: State, W: Weights, U: Weights, b: Biases, *, recurrent_dropout: float = 0) -> Vec:
    """The minimal gated unit (Zhou et al. 2016): a GRU whose one gate both resets and updates."""
    past = dropout(h[t - 1], recurrent_dropout)
    f = sigmoid(W.f @ x[t] + U.f @ past + b.f)
    n = tanh(W.n @ x[t] + U.n @ (f * past) + b.n)
    h[t] = (1 - f) * h[t - 1] + f * n
    return h[t]


@cell(init={"u.h": uniform(0, 1)})
def IndRNN(x: Input, h: State, W: Weights, u: Gains, b: Biases, *, activation: Activation = relu) -> Vec:
    """The independently recurrent network (Li et al. 2018): each unit sees only its own past."""
    h[t] = activate(activation, W.h @ x[t] + u.h * h[t - 1] + b.h)
    return h[t]


@cell
def MinGRU(x: Input, h: State, W: Weights, b: Biases) -> Vec:
    """A GRU whose gate and candidate see only the input (Feng et al. 2024, "Were RNNs all we needed?")."""
    z = sigmoid(W.z @ x[t] + b.z)
    h[t] = (1 - z) * h[t - 1] + z * (W.n @ x[t] + b.n)
    return h[t]


@cell(init={"b.f": 1})
def SLSTM(
    x: Input, h: State, c: State, n: State, m: State, W: Weights, U: Weights, b: Biases, *, recurrent_dropout: float = 0
) -> Vec:
    """xLSTM's scalar cell (Beck et al. 2024), with one head: an exponential input gate, and a normaliser n."""
    past = dropout(h[t - 1], recurrent_dropout)
    log_i, forget, o, g = (W[gate] @ x[t] + U[gate] @ past + b[gate] for gate in "ifog")
    log_f = m[t - 1] - softplus(-forget)
    m[t] = maximum(log_f, log_i)  # c and n are kept divided by exp(m), so that neither overflows
    i, f = exp(log_i - m[t]), exp(log_f - m[t])
    c[t] = f * c[t - 1] + i * tanh(g)
    n[t] = f * n[t - 1] + i
    h[t] = sigmoid(o) * c[t] / maximum(n[t], 1e-30)  # n is zero if the first i underflows
    return h[t]


@cell(init={"W.h": uniform(-1, 1), "b.h": uniform(-0.2, 0.2)}, frozen=["*"])
def Reservoir(
    x: Input,
    h: State,
    W: Weights,
    U: Weights,
    b: Biases,
    *,
    spectral_radius: float = 0.9,
    input_scale: float = 1,
    leak: float = 1,
) -> Vec:
    """An echo state network's random, frozen part (Jaeger 2001), with the leak of Jaeger et al. 2007.

    U.h is orthogonal, so the spectral radius is exact.
    """
    echo = tanh(input_scale * (W.h @ x[t]) + spectral_radius * (U.h @ h[t - 1]) + b.h)
    h[t] = (1 - leak) * h[t - 1] + leak * echo
    return h[t]

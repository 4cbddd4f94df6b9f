"""The built-in cells. They are written as a user would write them, and nothing below treats them specially."""

from gatework.language.cell import cell
from gatework.language.functions import Activation, activate, sigmoid, tanh
from gatework.language.roles import Biases, Input, State, Weights, t
from gatework.language.vec import Vec


@cell
def Elman(x: Input, h: State, W: Weights, U: Weights, b: Biases, *, activation: Activation = tanh) -> Vec:
    """The simple recurrent network (Elman 1990, "Finding structure in time")."""
    h[t] = activate(activation, W.h @ x[t] + U.h @ h[t - 1] + b.h)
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
) -> Vec:
    """Feeds its output back (Jordan 1986, "Serial order"). `Jordan(64, y=3)` has three outputs."""
    h = activate(activation, W.h @ x[t] + U.h @ y[t - 1] + b.h)
    y[t] = activate(output_activation, W.y @ h + b.y)
    return y[t]


@cell(init={"b.f": 1})
def LSTM(x: Input, h: State, c: State, W: Weights, U: Weights, b: Biases) -> Vec:
    """Long short-term memory (Hochreiter and Schmidhuber 1997), with the forget gate of Gers et al. 2000."""
    i = sigmoid(W.i @ x[t] + U.i @ h[t - 1] + b.i)
    f = sigmoid(W.f @ x[t] + U.f @ h[t - 1] + b.f)
    o = sigmoid(W.o @ x[t] + U.o @ h[t - 1] + b.o)
    g = tanh(W.g @ x[t] + U.g @ h[t - 1] + b.g)
    c[t] = f * c[t - 1] + i * g
    h[t] = o * tanh(c[t])
    return h[t]


@cell
def GRU(x: Input, h: State, W: Weights, U: Weights, b: Biases, *, reset_after: bool = False) -> Vec:
    """The gated recurrent unit (Cho et al. 2014). With `reset_after`, the form of PyTorch, Keras and cuDNN."""
    r = sigmoid(W.r @ x[t] + U.r @ h[t - 1] + b.r)
    z = sigmoid(W.z @ x[t] + U.z @ h[t - 1] + b.z)
    recalled = r * (U.n @ h[t - 1] + b.hn) if reset_after else U.n @ (r * h[t - 1])
    n = tanh(W.n @ x[t] + recalled + b.n)
    h[t] = (1 - z) * h[t - 1] + z * n
    return h[t]

"""Each cell as a step for `lax.scan`, with its recurrent matrices merged wherever the equations allow.

A step takes the states and the gates' `W x + b`, computed outside the loop. Its first state is the output.
"""

from collections.abc import Callable, Iterable

import jax.numpy as jnp
from jax import Array
from jax.nn import sigmoid, soft_sign
from jax.numpy import tanh

Parameters = dict[str, Array]
States = tuple[Array, ...]
Step = Callable[..., States]


def merged(p: Parameters, group: str, gates: Iterable[str]) -> Array:
    """The gates' parameters side by side, to multiply from the right."""
    return jnp.concatenate([p[f"{group}.{gate}"] for gate in gates]).T


def layer_norm(v: Array) -> Array:
    """Standardise the last axis."""
    return (v - v.mean(-1, keepdims=True)) / jnp.sqrt(v.var(-1, keepdims=True) + 1e-5)


def gru(p: Parameters) -> Step:
    """The reset gate acts after the matrix."""
    U = merged(p, "U", "rzn")

    def step(wx: Array, h: Array) -> States:
        (xr, xz, xn), (hr, hz, hn) = jnp.split(wx, 3, -1), jnp.split(h @ U, 3, -1)
        n = tanh(xn + sigmoid(xr + hr) * (hn + p["b.hn"]))
        return (h + sigmoid(xz + hz) * (n - h),)

    return step


def default_gru(p: Parameters) -> Step:
    """The reset gate acts before the matrix."""
    U, Un = merged(p, "U", "rz"), p["U.n"].T

    def step(wx: Array, h: Array) -> States:
        (xr, xz, xn), (hr, hz) = jnp.split(wx, 3, -1), jnp.split(h @ U, 2, -1)
        n = tanh(xn + (sigmoid(xr + hr) * h) @ Un)
        return (h + sigmoid(xz + hz) * (n - h),)

    return step


def lstm(p: Parameters) -> Step:
    """The usual LSTM."""
    U = merged(p, "U", "ifgo")

    def step(wx: Array, h: Array, c: Array) -> States:
        i, f, g, o = jnp.split(wx + h @ U, 4, -1)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        return sigmoid(o) * tanh(c), c

    return step


def layer_norm_lstm(p: Parameters) -> Step:
    """Its biases follow the normalisation, so it is given `W x` alone."""
    U, G, b = (merged(p, group, "ifgo") for group in "UGb")

    def step(wx: Array, h: Array, c: Array) -> States:
        gates = layer_norm((wx + h @ U).reshape(len(h), 4, -1)).reshape(wx.shape)
        i, f, g, o = jnp.split(G * gates + b, 4, -1)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        return sigmoid(o) * tanh(p["G.c"] * layer_norm(c) + p["b.c"]), c

    return step


def elman(p: Parameters) -> Step:
    """The hidden layer feeds back."""
    U = p["U.h"].T
    return lambda wx, h: (tanh(wx + h @ U),)


def jordan(p: Parameters) -> Step:
    """The output feeds back."""
    U, Wy = p["U.h"].T, p["W.y"].T
    return lambda wx, y: (tanh(wx + y @ U) @ Wy + p["b.y"],)


def multiplicative(p: Parameters) -> Step:
    """The twin of `custom_cells.Multiplicative`."""
    U = merged(p, "U", "ak")

    def step(wx: Array, h: Array) -> States:
        (drive, xk), (ha, hk) = jnp.split(wx, 2, -1), jnp.split(h @ U, 2, -1)
        return (h + sigmoid(xk + hk) * (tanh(drive + (1 + drive) * ha) - h),)

    return step


def second_order(p: Parameters) -> Step:
    """The twin of `custom_cells.SecondOrder`."""
    Uf, Ud = p["U.f"].T, p["U.d"].T

    def step(wx: Array, h: Array, older: Array, v: Array) -> States:
        xf, xd = jnp.split(wx, 2, -1)
        damping = sigmoid(xd + older @ Ud)
        v = damping * v + (1 - damping) * tanh(xf + h @ Uf)
        return soft_sign(v + 0.5 * older), h, v

    return step


# Each cell's step, and how many states it carries.
CELLS = {
    "GRU": (gru, 1),
    "LSTM": (lstm, 2),
    "Elman": (elman, 1),
    "Jordan": (jordan, 1),
    "default GRU": (default_gru, 1),
    "layer-norm LSTM": (layer_norm_lstm, 2),
    "multiplicative": (multiplicative, 1),
    "second-order": (second_order, 3),
}

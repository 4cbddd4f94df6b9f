"""Matrix states, for PyTorch and JAX alike: each as its plain recurrence and, if it is linear, chunkwise.

Time comes first. The projections of all steps are computed before any recurrence.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from ..case import MatrixCase

Tensor = Any
Tensors = tuple[Tensor, ...]


class Library(NamedTuple):
    """What the two spell differently."""

    xp: Any
    sigmoid: Callable[[Tensor], Tensor]
    softplus: Callable[[Tensor], Tensor]
    stop_gradient: Callable[[Tensor], Tensor]
    running_max: Callable[[Tensor], Tensor]
    scan: Callable[..., tuple[Any, Tensor]]
    solve: Callable[[Tensor, Tensor], Tensor]  # (identity + a strictly lower triangle)⁻¹ @ a matrix


def project(lib: Library, case: MatrixCase, weights: Mapping[str, Tensor], x: Tensor) -> Tensors:
    """What the recurrence reads at each step. Decays are logarithms."""

    def linear(name: str, heads: int = case.heads) -> Tensor:
        y = x @ weights[f"0.W.{name}"].T
        y = y + weights[f"0.b.{name}"] if f"0.b.{name}" in weights else y
        return y.reshape(*y.shape[:-1], heads, -1)

    if case.cell == "Mamba":
        dt = lib.softplus(linear("dt", case.units))
        return dt, dt * linear("v", case.units), linear("B", 1), linear("C", 1)
    q, k, v = map(linear, "qkv")
    if case.cell == "mLSTM":
        return q, k * k.shape[-1] ** -0.5, v, -lib.softplus(-linear("f")), linear("i"), lib.sigmoid(linear("o"))
    if case.cell == "gated delta":
        k = k / lib.xp.sqrt((k * k).sum(-1)[..., None] + 1e-6)
    gates = [lib.sigmoid(linear("b"))] if "0.W.b" in weights else []
    return q, k, v, -lib.softplus(-linear("a")), *gates


def start(lib: Library, case: MatrixCase) -> Tensors:
    """The states before the first step."""
    head, d = (case.batch, case.heads), case.units // case.heads
    others = {"mLSTM": [(*head, d), (*head, 1)], "momentum": [(*head, d, d)]}.get(case.cell, [])
    first = (case.batch, case.units, 16) if case.cell == "Mamba" else (*head, d, d)
    return tuple(lib.xp.zeros(shape) for shape in (first, *others))


def _matvec(matrix: Tensor, vector: Tensor) -> Tensor:
    return (matrix * vector[..., None, :]).sum(-1)


def _outer(a: Tensor, b: Tensor) -> Tensor:
    return a[..., None] * b[..., None, :]


def step(lib: Library, cell: str, A: Tensor, state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensor]:
    """One step of the plain recurrence."""
    xp, (S, *others) = lib.xp, state
    if cell == "Mamba":
        dt, u, B, C = inputs
        S = xp.exp(dt * A) * S + u * B
        return (S,), (S * C).sum(-1)
    q, k, v, decay, *gates = inputs
    if cell == "mLSTM":
        (n, before), (log_i, o) = others, gates
        m = lib.stop_gradient(xp.maximum(decay + before, log_i))
        f, k = xp.exp(decay + before - m), xp.exp(log_i - m) * k
        S, n = f[..., None] * S + _outer(v, k), f * n + k
        return (S, n, m), o * _matvec(S, q) / xp.maximum(abs((n * q).sum(-1)[..., None]), xp.exp(-m))
    kept = xp.exp(decay)[..., None] * S
    if cell == "momentum":
        others = [gates[0][..., None] * others[0] + _outer(0.1 * xp.tanh(v - _matvec(S, k)), k)]
        S = kept + others[0]
    else:
        S = kept + _outer(gates[0] * (v - _matvec(kept, k)) if cell == "gated delta" else v, k)
    S = xp.tanh(S) if cell == "squashed" else S
    return (S, *others), _matvec(S, q)


def _rates(lib: Library, weights: Mapping[str, Tensor]) -> Tensor:
    return -lib.xp.exp(weights["0.g.A"]) if "0.g.A" in weights else None


def one_step(
    lib: Library, case: MatrixCase, weights: Mapping[str, Tensor], state: Tensors, x: Tensor
) -> tuple[Tensors, Tensor]:
    """The next state and the output, for streaming."""
    state, y = step(lib, case.cell, _rates(lib, weights), state, project(lib, case, weights, x))
    return state, y.reshape(case.batch, -1)


def forward(lib: Library, case: MatrixCase, weights: Mapping[str, Tensor], x: Tensor) -> Tensor:
    """The output at every step."""
    xp, inputs, A = lib.xp, project(lib, case, weights, x), _rates(lib, weights)
    if not case.chunk:
        y = lib.scan(partial(step, lib, case.cell, A), start(lib, case), inputs)[1]
    elif case.cell == "Mamba":
        y = _selective_chunks(lib, case, A, inputs)
    elif case.cell == "mLSTM":  # its stabiliser has a closed form, and its normaliser is one more value
        q, k, v, log_f, log_i, o = inputs
        total = xp.cumsum(log_f, 0)
        m = lib.stop_gradient(total + xp.clip(lib.running_max(log_i - total), 0, None))
        decay = log_f + xp.concatenate([0 * m[:1], m[:-1]]) - m
        y = _attention_chunks(lib, case, q, xp.exp(log_i - m) * k, xp.concatenate([v, xp.ones_like(m)], -1), decay)
        y = o * y[..., :-1] / xp.maximum(abs(y[..., -1:]), xp.exp(-m))
    else:
        y = _attention_chunks(lib, case, *inputs)
    return y.reshape(case.steps, case.batch, -1)


def _attention_chunks(lib: Library, case: MatrixCase, *inputs: Tensor) -> Tensor:
    """Within a chunk, masked attention; between chunks, the state. With a gate, the delta rule's WY form."""
    xp = lib.xp
    q, k, v, decay, *gate = (xp.moveaxis(a.reshape(-1, case.chunk, *a.shape[1:]), 1, -2) for a in inputs)
    total, causal = xp.cumsum(decay, -2), xp.tril(xp.ones((case.chunk, case.chunk)))
    between = xp.exp((total - total.mT) * causal) * causal
    faded, late = xp.exp(total), (k * xp.exp(total[..., -1:, :] - total)).mT
    zeros = xp.zeros((*k.shape[1:-2], k.shape[-1], v.shape[-1]))
    if gate:
        lower = xp.tril((gate[0] * k) @ k.mT * between, -1)
        solved = lib.solve(lower, xp.concatenate([gate[0] * v, gate[0] * faded * k], -1))
        v, w = solved[..., : v.shape[-1]], solved[..., v.shape[-1] :]

        def delta(S: Tensor, chunk: Tensors) -> tuple[Tensor, Tensor]:
            fade, keys, values, read, queries, attention = chunk
            values = values - read @ S
            return fade * S + keys @ values, queries @ S + attention @ values

        y = lib.scan(delta, zeros, (faded[..., -1:, :], late, v, w, faded * q, q @ k.mT * between))[1]
    else:
        states = lib.scan(lambda S, chunk: (chunk[0] * S + chunk[1], S), zeros, (faded[..., -1:, :], late @ v))[1]
        y = (faded * q) @ states + (q @ k.mT * between) @ v
    return xp.moveaxis(y, -2, 1).reshape(case.steps, case.batch, case.heads, -1)


def _selective_chunks(lib: Library, case: MatrixCase, A: Tensor, inputs: Tensors) -> Tensor:
    """Every chunk is stepped through at once from zero, and then gains what the chunks before it left."""
    xp = lib.xp
    dt, _, _, C = chunks = tuple(a.reshape(-1, case.chunk, *a.shape[1:]).swapaxes(0, 1) for a in inputs)
    zeros = xp.zeros((case.steps // case.chunk, case.batch, case.units, 16))
    (ends,), within = lib.scan(partial(step, lib, "Mamba", A), (zeros,), chunks)
    faded = xp.exp(xp.cumsum(dt, 0) * A)
    starts = lib.scan(lambda h, chunk: (chunk[0] * h + chunk[1], h), zeros[0], (faded[-1], ends))[1]
    return (within + (faded * starts * C).sum(-1)).swapaxes(0, 1)

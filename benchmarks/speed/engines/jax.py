"""JAX: `lax.scan` under `jit`, time first. Its thread count is set through the process's environment."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..case import GATES, Arrays, Case, MatrixCase
from . import Job, matrix_cells, time_major
from .jax_cells import CELLS, Parameters, States, merged


def _solve(lower: Array, right: Array) -> Array:
    """By repeated squaring, since JAX's triangular solve can hang on few cores."""
    inverse, power = jnp.eye(lower.shape[-1]) - lower, lower
    for _ in range((lower.shape[-1] - 1).bit_length() - 1):
        power = power @ power
        inverse += inverse @ power
    return inverse @ right


LIBRARY = matrix_cells.Library(
    jnp, jax.nn.sigmoid, jax.nn.softplus, jax.lax.stop_gradient, partial(jax.lax.cummax, axis=0), jax.lax.scan, _solve
)


def scan(case: Case, weights: Parameters, prefix: str, x: Array) -> Array:
    """Run one cell over the sequence."""
    p = {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
    build, state_count = CELLS[case.cell]
    step = build(p)

    def body(states: States, wx: Array) -> tuple[States, Array]:
        states = step(wx, *states)
        return states, states[0]

    wx = x @ merged(p, "W", GATES[case.cell])
    if case.cell != "layer-norm LSTM":
        wx += merged(p, "b", GATES[case.cell])
    start = (jnp.zeros((case.batch, case.units)),) * state_count
    return jax.lax.scan(body, start, wx, reverse="backward" in prefix)[1]


def forward(case: Case, weights: Parameters, x: Array) -> Array:
    """The output at every step. Ragged batches are padded and masked."""
    if isinstance(case, MatrixCase):
        return matrix_cells.forward(LIBRARY, case, weights, x)
    if case.vocabulary:
        x = weights["0.E.x"][x]
    for prefixes in case.stack:
        x = jnp.concatenate([scan(case, weights, prefix, x) for prefix in prefixes], -1)
    if case.outputs:
        x = x @ weights[case.head + "W.y"].T + weights[case.head + "b.y"]
    return x * time_major(case.mask()) if case.ragged else x


def loss(case: Case, weights: Parameters, x: Array, y: Array) -> Array:
    """The mean loss over real steps. Targets are zero at padding."""
    output = forward(case, weights, x)
    if case.vocabulary:
        return (jax.nn.logsumexp(output, -1) - jnp.take_along_axis(output, y[..., None], -1)[..., 0]).mean()
    return ((output - y) ** 2).mean() / float(case.mask().mean())


def prepare(case: Case, function: Any, *data: Any) -> Any:
    """A call that runs the compiled function on the case's weights and waits for it."""
    compiled = jax.jit(function)
    arguments = jax.device_put((case.weights(), *map(time_major, data)))
    return lambda: jax.block_until_ready(compiled(*arguments))


def infer(case: Case, threads: int) -> Job:
    """The output at every step."""
    run = prepare(case, partial(forward, case), case.x())
    return Job(run, lambda: {"y": np.asarray(run()).swapaxes(0, 1)})


def train(case: Case, threads: int) -> Job:
    """The loss and the gradient of every weight."""
    y = case.y() * case.mask() if case.ragged else case.y()
    run = prepare(case, jax.value_and_grad(partial(loss, case)), case.x(), y)

    def result() -> Arrays:
        value, gradients = run()
        return {"loss": value, **gradients}

    return Job(run, result)


def stream(case: MatrixCase, threads: int) -> Job:
    """One call for each step of a sequence. The weights are compiled in, and the state is updated in place."""
    step = jax.jit(partial(matrix_cells.one_step, LIBRARY, case, jax.device_put(case.weights())), donate_argnums=0)
    xs = list(time_major(case.x()))

    def run() -> list[Any]:
        state, ys = matrix_cells.start(LIBRARY, case), []
        for x in xs:
            state, y = step(state, x)
            ys.append(np.asarray(y))
        return ys

    return Job(run, lambda: {"y": np.concatenate(run())})

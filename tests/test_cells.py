"""Each cell against its paper's equations, written again in NumPy."""

import numpy as np
import pytest
from oracles import assert_close, assert_matches_reference, randomize

import gatework as gw


def sigmoid(v):
    return 1 / (1 + np.exp(-v))


def standardized(v):
    return (v - v.mean()) / np.sqrt(v.var() + 1e-5)


def drive(p, gate, x, h, extra=0):
    total = p[f"W.{gate}"] @ x + p[f"U.{gate}"] @ h + extra
    return (p[f"gain.{gate}"] * standardized(total) if f"gain.{gate}" in p else total) + p[f"b.{gate}"]


def lstm(p, x, h, c=0):
    i, f = (sigmoid(drive(p, gate, x, h, p.get(f"peep.{gate}", 0) * c)) for gate in "if")
    c = f * c + i * np.tanh(drive(p, "g", x, h))
    o = sigmoid(drive(p, "o", x, h, p.get("peep.o", 0) * c))
    h = o * np.tanh(p["gain.c"] * standardized(c) + p["b.c"] if "gain.c" in p else c)
    return p["W.h"] @ h if "W.h" in p else h, c


def gru(p, x, h):
    r, z = (sigmoid(drive(p, gate, x, h)) for gate in "rz")
    return [h + z * (np.tanh(drive(p, "n", x, r * h)) - h)]


def mgu(p, x, h):
    f = sigmoid(drive(p, "f", x, h))
    return [h + f * (np.tanh(drive(p, "n", x, f * h)) - h)]


def indrnn(p, x, h):
    return [np.maximum(p["W.h"] @ x + p["u.h"] * h + p["b.h"], 0)]


def mingru(p, x, h):
    return [h + sigmoid(p["W.z"] @ x + p["b.z"]) * (p["W.n"] @ x + p["b.n"] - h)]


def slstm(p, x, h, c=0, n=0):
    """With no stabiliser, which must change nothing."""
    i, f = np.exp(drive(p, "i", x, h)), sigmoid(drive(p, "f", x, h))
    c, n = f * c + i * np.tanh(drive(p, "g", x, h)), f * n + i
    return sigmoid(drive(p, "o", x, h)) * c / n, c, n


def reservoir(p, x, h):
    return [0.7 * h + 0.3 * np.tanh(2 * p["W.h"] @ x + 0.8 * p["U.h"] @ h + p["b.h"])]


CASES = [
    (gw.LSTM(6, peepholes=True), lstm, 6, 12 + 3),
    (gw.LSTM(6, projection=4), lstm, 4, 12 + 1),
    (gw.LSTM(6, peepholes=True, projection=4, layer_norm=True), lstm, 4, 12 + 3 + 1 + 6),
    (gw.GRU(6, layer_norm=True), gru, 6, 9 + 3),
    (gw.MGU(6), mgu, 6, 6),
    (gw.IndRNN(6), indrnn, 6, 3),
    (gw.MinGRU(6), mingru, 6, 4),
    (gw.SLSTM(6), slstm, 6, 12),
    (gw.Reservoir(6, spectral_radius=0.8, input_scale=2, leak=0.3), reservoir, 6, 3),
]


@pytest.mark.parametrize(("cell", "step", "width", "parameters"), CASES, ids=[repr(case[0]) for case in CASES])
def test_a_cell_follows_its_paper(cell, step, width, parameters, rng):
    net = randomize(gw.Sequential(3, [cell], seed=0), rng)
    p = {name.removeprefix("0."): np.float64(value) for name, value in net.params.items()}
    x, state, expected = rng.normal(size=(1, 9, 3)), [np.zeros(width)], []
    for x_t in x[0]:
        state = step(p, x_t, *state)
        expected.append(state[0])
    assert len(p) == parameters
    assert_close(net(x)[0], expected)
    assert_matches_reference(net, x, np.array([9]), rng, 1e-4)


def test_slstm_survives_inputs_that_overflow_its_gate(rng):
    assert np.isfinite(gw.Sequential(3, [gw.SLSTM(6)], seed=0)(1e3 * rng.normal(size=(4, 9, 3)))).all()


def test_a_reservoir_is_frozen_and_has_a_unit_spectrum():
    net = gw.Sequential(3, [gw.Reservoir(20), gw.Dense(1)], seed=0)
    assert net.frozen == {"0.W.h", "0.U.h", "0.b.h"}
    assert_close(np.abs(np.linalg.eigvals(net.params["0.U.h"])), np.ones(20))


@pytest.mark.parametrize("cell", [gw.Elman, gw.LSTM, gw.GRU], ids=repr)
def test_recurrent_dropout_hides_the_same_units_at_every_step(cell, rng):
    net = gw.Sequential(3, [cell(32, recurrent_dropout=0.5)], seed=0)
    x, y = rng.normal(size=(1, 20, 3)), rng.normal(size=(1, 20, 32))
    gradients = net.gradients(x, y, seed=1)[1]
    [hidden] = {tuple((g == 0).all(0)) for name, g in gradients.items() if ".U." in name}
    assert 6 < sum(hidden) < 26

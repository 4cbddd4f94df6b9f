import copy
import math
import pickle
import traceback

import numpy as np
import pytest
from oracles import assert_close, randomize

import gatework as gw
from gatework import Biases, Gains, Input, State, Vec, Weights, cell, concat, t, tanh


def shapes(layer, inputs=3):
    return {name: value.shape for name, value in gw.Sequential(inputs, [layer]).params.items()}


def test_widths_are_inferred():
    assert shapes(gw.Jordan(8, y=2)) == {
        "0.W.h": (8, 3),
        "0.U.h": (8, 2),
        "0.b.h": (8,),
        "0.W.y": (2, 8),
        "0.b.y": (2,),
    }

    @cell
    def Joined(x: Input, h: State, W: Weights, g: Gains) -> Vec:
        h[t] = concat(W.a @ concat(x[t], h[t - 1]), g.x * x[t])
        return h[t]

    assert shapes(Joined(8)) == {"0.W.a": (8, 14), "0.g.x": (3,)}
    assert shapes(Joined(8, h=5)) == {"0.W.a": (2, 8), "0.g.x": (3,)}


def test_delays_tied_weights_and_numbers(rng):
    @cell
    def Lags(x: Input, h: State, W: Weights, *, gain: float = 1) -> Vec:
        h[t] = W.a @ x[t] - W.a @ x[t - 1] + np.float32(gain) * h[t - 2] + 2 / (1 + x[t][-1:] ** 2)
        return -h[t]

    net, x = gw.Sequential(3, [Lags(1, gain=0.5)], seed=0), rng.normal(size=(1, 6, 3))
    a, h = net.params["0.W.a"][0], [0, 0]
    for now, before in zip(x[0], [np.zeros(3), *x[0]], strict=False):
        h.append(a @ (now - before) + 0.5 * h[-2] + 2 / (1 + now[-1] ** 2))
    assert_close(net(x).ravel(), -np.array(h[2:]))


def test_cells_call_cells(rng):
    @cell
    def Own(x: Input) -> Vec:
        return gw.Elman(gw.GRU(4)(x))

    @cell
    def Lent(x: Input, h: State, W: Weights, U: Weights, b: Biases) -> Vec:
        return gw.GRU(x, h, W, U, b)

    x = rng.normal(size=(2, 5, 3))
    for ours, plain in (([Own(6)], [gw.GRU(4), gw.Elman(6)]), ([Lent(6)], [gw.GRU(6)])):
        ours, plain = gw.Sequential(3, ours), randomize(gw.Sequential(3, plain), rng)
        ours.params.update(dict(zip(ours.params, plain.params.values(), strict=True)))
        assert_close(ours(x), plain(x))
    assert shapes(Own(6))["0.GRU1.U.r"] == (4, 4)


def test_gains_that_are_left_out_of_two_calls_are_tied_like_the_weights(rng):
    @cell
    def Twice(x: Input, h: State, k: State, W: Weights, U: Weights, b: Biases) -> Vec:
        return gw.GRU(x, h, W, U, b, layer_norm=True) + gw.GRU(-x[t], k, W, U, b, layer_norm=True)

    twice, once = gw.Sequential(3, [Twice(4)]), randomize(gw.Sequential(3, [gw.GRU(4, layer_norm=True)]), rng)
    twice.params, x = once.params, rng.normal(size=(2, 5, 3))
    assert_close(twice(x), once(x) + once(-x))


def test_default_initialisation():
    params = gw.Sequential(30, [gw.LSTM(50), gw.GRU(50)], seed=1).params
    for name in ("0.U.i", "1.U.n"):
        assert_close(params[name] @ params[name].T, np.eye(50))
    assert abs(params["0.W.i"]).max() == pytest.approx((6 / 80) ** 0.5, rel=0.01)
    assert (params["0.b.f"] == 1).all() and not params["0.b.i"].any()
    again, other = (gw.Sequential(30, [gw.LSTM(50), gw.GRU(50)], seed=seed).params for seed in (1, 2))
    assert (again.flat == params.flat).all() and (other.flat != params.flat).any()


def test_common_options(rng):
    net = gw.Sequential(3, [gw.LSTM(2, init={"b.f": 3, "U.*": np.eye(2)}, frozen="W.*", returns=["h", "c"])])
    assert net.params["0.b.f"].tolist() == [3, 3] and net.params["0.U.o"].tolist() == [[1, 0], [0, 1]]
    assert net.frozen == {f"0.W.{gate}" for gate in "ifog"}
    y, state = net.run(rng.normal(size=(1, 4, 3)))
    assert sorted(y[0, -1]) == sorted(state.values[0, :-1])
    assert list(shapes(gw.Elman(2, bias=False))) == ["0.W.h", "0.U.h"]
    with pytest.raises(ValueError, match="matches no parameter"):
        shapes(gw.GRU(2, init={"b.f": 1}))
    with pytest.raises(TypeError, match="reset_after"):
        gw.GRU(2, reset_before=True)
    with pytest.raises(ValueError, match=r"as in GRU\(64\)"):
        shapes(gw.GRU)


def test_a_cell_can_be_pickled_and_copied():
    layer = gw.GRU(4, reset_after=True)
    assert repr(pickle.loads(pickle.dumps(layer))) == repr(copy.deepcopy(layer)) == "GRU(4, reset_after=True)"


def read_early(x, h, W):
    h[t] = h[t] + x[t]  # here


def assigned_twice(x, h, W):
    h[t] = x[t]
    h[t] = x[t]  # here


def never_assigned(x, h, W):
    return W.a @ h[t - 1]  # here


def clash(x, h, W):
    return x[t] + x[t][:2]  # here


def clash_found_later(x, h, W):
    h[t] = concat(W.a @ x[t], x[t]) + x[t][:2]  # here
    return h[t]


def decision(x, h, W):
    if x[t] > 0:  # here
        return x[t]


def overwritten_t(x, h, W):
    for t in range(3):  # noqa: F402
        h[t] = tanh(x[t])  # here


def unknown_slice(x, h, W):
    return (W.a @ x[t])[:2]  # here


def no_step(x, h, W):
    return W.a @ x  # here


def future(x, h, W):
    return x[t + 1]  # here


@pytest.mark.parametrize(
    ("equations", "message"),
    [
        (read_early, r"read before it is assigned.*h\[t - 1\]"),
        (assigned_twice, "assigned twice"),
        (never_assigned, "never assigned"),
        (clash, "widths 3 and 2"),
        (clash_found_later, "cannot add up"),
        (decision, "use maximum"),
        (overwritten_t, "overwritten t"),
        (unknown_slice, "not known yet"),
        (no_step, r"x\[t\]"),
        (future, "Bidirectional"),
    ],
)
def test_a_mistake_raises_at_the_users_line(equations, message):
    @cell
    def Faulty(x: Input, h: State, W: Weights) -> Vec:
        return equations(x, h, W)

    with pytest.raises(gw.CellError, match=message) as caught:
        shapes(Faulty(4))
    frames = [frame for frame in traceback.extract_tb(caught.value.__traceback__) if frame.filename == __file__]
    assert frames[-1].line.endswith("# here")
    assert f"line {frames[-1].lineno})" in str(caught.value)


@pytest.mark.parametrize("function", [np.tanh, math.tanh])
def test_a_function_of_numpy_or_math_is_refused_with_what_to_use(function):
    with pytest.raises(gw.CellError, match="use gatework's own functions"):
        gw.Sequential(2, [gw.Dense(3, function)])


def test_numpy_numbers_scale_a_vec_and_a_number_names_a_parameter():
    @gw.cell
    def Taps(x: Input, W: Weights) -> Vec:
        return np.float32(2) * (W[0] @ x[t]) + (np.int64(1) - W["0"] @ x[t - 1])

    net = gw.Sequential(1, [Taps(1, init={"W.0": 3})])
    assert net(np.array([[[1], [10]]])).ravel().tolist() == [7, 58]


def test_an_option_that_given_roles_would_override_is_refused():
    @gw.cell
    def Wrapped(x: Input, h: State, W: Weights, U: Weights, b: Biases) -> Vec:
        return gw.GRU(x[t], h, W, U, b, bias=False)

    with pytest.raises(gw.CellError, match="bias= cannot act"):
        gw.Sequential(2, [Wrapped(3)])

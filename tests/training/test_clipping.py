import numpy as np
import pytest
from oracles import assert_close
from training.problem import X, Y, network

import gatework as gw


def trained(net, optimizer, x, y, epochs, loss="mse", clip="auto", **options):
    trainer = gw.Trainer(net, loss, optimizer, seed=0, clip=clip)
    trainer.fit(x, y, epochs, progress=False, **options)
    return trainer


def line():
    return gw.Sequential(3, [gw.Dense(1, init={"W.y": 0})])


@pytest.mark.parametrize("optimizer", [gw.SGD(0.05), gw.Adam(0.5)])
def test_calm_training_is_left_alone_however_large_its_gradients(optimizer):
    auto, free = (trained(line(), optimizer, X, 100 + X[..., :1], 400, clip=clip) for clip in ("auto", None))
    assert auto.history.loss[-1] < 1e-3
    assert_close(auto.history.loss, free.history.loss)


@pytest.mark.parametrize("unit", [2.0**-40, 2.0**40])
def test_the_same_problem_in_other_units_takes_the_same_steps(unit):
    y = Y.copy()
    y[7] *= 100
    plain, scaled, free = (
        trained(line(), gw.SGD(0.1), X, y * np.float32(factor), 3, clip=clip, batch_size=2).net.params.flat / factor
        for factor, clip in ((1, "auto"), (unit, "auto"), (1, None))
    )
    assert_close(scaled, plain)
    assert not np.allclose(plain, free, atol=0.01)


@pytest.mark.parametrize("optimizer", [gw.SGD(0.05, 0.9), gw.Adam(0.02)])
def test_one_wild_batch_does_not_derail_training(optimizer):
    trainer = trained(network(), optimizer, X, Y, 10)
    before = trainer.evaluate(X, Y)
    trainer.step(X, 1e6 * Y + 1e6)
    assert trainer.fit(X, Y, 30, progress=False).loss[-1] < before / 2


def test_descent_with_too_high_a_rate_for_the_inputs_still_converges():
    assert trained(line(), gw.SGD(0.01), 100 * X, X[..., :1], 30).history.loss[-1] < 1e-3


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("optimizer", [gw.SGD(0.05, 0.9), gw.Adam(0.003)])
def test_a_network_that_starts_out_exploding_recovers(optimizer, rng):
    x, cell = rng.normal(size=(256, 60, 1)), gw.Elman(32, activation="relu", init={"U.h": gw.normal(0.32)})
    auto, free = (
        trained(gw.Sequential(1, [cell, gw.Dense(1)], seed=0), optimizer, x, x, 40, clip=clip).evaluate(x, x)
        for clip in ("auto", None)
    )
    assert auto < 0.1 and not free < 10


@pytest.mark.parametrize("loss", ["mse", "binary_cross_entropy"])
def test_rare_events_keep_their_weight(loss, rng):
    x, y = np.zeros((2000, 1, 3)), (rng.random((2000, 1, 1)) < 0.02).astype(float)
    output = trained(line(), gw.Adam(0.01), x, y, 3, loss, batch_size=1, schedule="linear").net(x[:1]).item()
    assert (output if loss == "mse" else 1 / (1 + np.exp(-output))) == pytest.approx(y.mean(), rel=0.25)

import numpy as np
import pytest
import torch
from oracles import assert_close
from torch.nn import functional

import gatework as gw
from gatework.graph import Axes, Graph, ops
from gatework.language.model import Model
from gatework.language.signature import Port

THEIRS = {
    "mse": functional.mse_loss,
    "mae": functional.l1_loss,
    "huber": functional.huber_loss,
    "binary_cross_entropy": functional.binary_cross_entropy_with_logits,
    "cross_entropy": functional.cross_entropy,
}


@pytest.mark.parametrize("name", THEIRS)
def test_losses_equal_pytorch_with_missing_targets_and_weights(name, rng):
    y = torch.tensor(rng.normal(size=(3, 5, 19)) * [[[1]], [[3]], [[60]]], requires_grad=True)
    classes = name == "cross_entropy"
    targets = rng.integers(19, size=(3, 5)).astype(float) if classes else rng.random(y.shape)
    real, weights = rng.random(targets.shape) < 0.8, rng.random((3, 5))
    chosen = torch.tensor(targets[real])
    each = THEIRS[name](y[real], chosen.long() if classes else chosen, reduction="none")
    spread = torch.tensor(np.broadcast_to(weights if classes else weights[..., None], real.shape)[real])
    expected = (each * spread).sum() / spread.sum()
    expected.backward()

    net = gw.Sequential(19, [gw.Dropout(0)])
    loss, gradients = net.gradients(
        y.detach(), np.where(real, targets, np.nan), name, sample_weight=weights, inputs=True
    )
    assert_close(loss, expected.item())
    assert_close(gradients["x"], y.grad)


def test_a_loss_as_an_equation_with_its_own_target_width(rng):
    def gaussian(y, target):
        return y[1:] + (y[:1] - target) ** 2 * gw.exp(-y[1:])

    y, targets = rng.normal(size=(2, 4, 2)), rng.normal(size=(2, 4))
    loss, _ = gw.Sequential(2, [gw.Dropout(0)]).gradients(y, targets, gaussian, sample_weight=[1, 0])
    assert_close(loss, (y[..., 1] + (y[..., 0] - targets) ** 2 * np.exp(-y[..., 1]))[0].mean())


@pytest.mark.parametrize("weight", [None, 1e-60, 1e60])
def test_a_mean_loss_and_gradient_that_fit_float32_do_not_overflow_as_sums(weight):
    net = gw.Sequential(1, [gw.Dense(1, init={"W.*": 1})])
    x, y, weights = np.full((64, 100, 1), 1e18), np.zeros((64, 100, 1)), weight and np.full(64, weight)
    loss, gradients = net.gradients(x, y, sample_weight=weights)
    np.testing.assert_allclose([loss, *(g.item() for g in gradients.values())], [1e36, 2e36, 2e18], 1e-4)
    trainer = gw.Trainer(net, "mse", gw.SGD(0.25e-36), clip=None)
    assert trainer.evaluate(x, y, sample_weight=weights) == pytest.approx(1e36, 1e-4)
    trainer.step(x, y, sample_weight=weights)
    assert trainer.evaluate(x, y) == pytest.approx(0.25e36, 1e-3)


@pytest.mark.parametrize("name", ["count", "loss", "next state", "target", "weight", "gradient of x", "x", "y"])
def test_a_parameter_trains_whatever_its_name(name, rng):
    x, w = ops.data("x", Axes.STEP, 2), ops.parameter(name, (1, 2))
    model = Model(Graph({"y": ops.product(w, x)}, {name: (1, 2)}), (Port("x", 2),), ())
    net, x = gw.Network.from_model(model, {name: [[0, 0]]}), rng.normal(size=(8, 5, 2))
    y = x @ [3, -1]
    assert_close(net.gradients(x, y)[1][name][0], -2 * np.mean(x * y[..., None], (0, 1)))
    gw.Trainer(net, "mse", gw.SGD(0.3)).fit(x, y, 40, progress=False)
    assert_close(net.params[name], [[3, -1]], 1e-3)

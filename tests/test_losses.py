import numpy as np
import pytest
import torch
from oracles import assert_close
from torch.nn import functional

import gatework as gw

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

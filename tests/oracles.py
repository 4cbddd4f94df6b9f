"""What native results are held to: the reference interpreter in float64, and finite differences of it."""

import numpy as np

from gatework.backends import reference
from gatework.losses import Objective


def randomize(net, rng, scale=0.3):
    """Move every parameter off its starting value, so that no bias is zero and no gain is one."""
    net.params.update(
        {
            name: value + scale * rng.normal(size=value.shape) / value.shape[-1] ** 0.5
            for name, value in net.params.items()
        }
    )
    return net


def reference_output(net, x, lengths):
    x = x[..., None] if x.ndim == 2 else x
    return reference.evaluate(net.programs.graph(), {**net.params, "x": x}, lengths, x.shape[1])["y"]


def reference_gradients(net, x, targets, lengths, loss="mse", **values):
    """The mean loss and its gradients, named as `Network.gradients` names them. `values` overrides any input."""
    x = x[..., None] if x.ndim == 2 else x
    graph = net.programs.graph(stateful="state" in values)
    inputs = [name for name, node in graph.inputs.items() if not node.type.integer]
    graph = Objective(loss, targets.shape[-1]).graph(graph, [n for n in net.params if n not in net.frozen], inputs)
    values = {"x": x, "target": targets, "weight": np.ones_like(targets[..., :1]), **values}
    sums = reference.evaluate(graph, {**net.params, **values}, lengths, x.shape[1])
    count = sums.pop("count").item() or 1
    loss = sums.pop("loss").item() / count
    return loss, {name.removeprefix("gradient of ").removeprefix("parameter "): g / count for name, g in sums.items()}


def assert_close(actual, expected, tolerance=2e-5, name=""):
    """Equal to within a share of the largest expected value."""
    expected = np.asarray(expected)
    assert np.shape(actual) == expected.shape, name
    assert np.isfinite(expected).all(), name
    np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max(initial=0.01), err_msg=name)


def assert_matches_reference(net, x, lengths, rng, tolerance=2e-5):
    y = net(x, lengths)
    assert_close(y, reference_output(net, x, lengths), tolerance)
    targets = rng.normal(size=y.shape)
    loss, gradients = net.gradients(x, targets, lengths=lengths, inputs=True)
    expected_loss, expected = reference_gradients(net, x, targets, lengths)
    assert_close(loss, expected_loss, tolerance)
    for name, gradient in gradients.items():
        assert_close(gradient, expected[name], tolerance, name)


def assert_matches_finite_differences(net, x, lengths, rng, **values):
    """Along one random direction for each parameter, the input and the state."""
    targets = rng.normal(size=reference_output(net, x, lengths).shape)
    values |= {name: net.params[name] for name in net.params if name not in net.frozen}
    values |= {"x": x} if x.dtype.kind == "f" else {}
    _, gradients = reference_gradients(net, x, targets, lengths, **{k: v for k, v in values.items() if k != "x"})
    for name, value in values.items():
        step = 1e-6 * rng.normal(size=value.shape)
        above, below = (
            reference_gradients(net, **{"x": x, **values, name: value + sign * step}, targets=targets, lengths=lengths)[
                0
            ]
            for sign in (1, -1)
        )
        np.testing.assert_allclose((gradients[name] * step).sum(), (above - below) / 2, 1e-4, 1e-13, err_msg=name)


def assert_matches_pytorch(net, oracle, inputs, rng, tolerance=2e-5):
    """`oracle(parameters, **inputs)` gives or yields one sequence's steps. The parameters are those of layer 0."""
    import torch

    p = {name[2:]: torch.tensor(value, dtype=torch.float64, requires_grad=True) for name, value in net.params.items()}
    given = {name: torch.tensor(value, requires_grad=value.dtype.kind == "f") for name, value in inputs.items()}
    rows = zip(*given.values(), strict=True)
    y = torch.stack([torch.stack(list(oracle(p, **dict(zip(given, row, strict=True))))) for row in rows])
    assert_close(net(inputs), y.detach(), tolerance)
    targets = rng.normal(size=y.shape)
    ((y - torch.tensor(targets)) ** 2).mean().backward()
    for name, gradient in net.gradients(inputs, targets, inputs=True)[1].items():
        expected = (given[name] if name in given else p[name[2:]]).grad
        assert_close(gradient, 0 * gradient if expected is None else expected, tolerance, name)
